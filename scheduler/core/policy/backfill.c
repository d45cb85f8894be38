/*
 * The running attempts are taken to end in the order of their estimates, until the reserved task
 * has enough of everything: that is its expected start. A *filler* may go ahead if it is expected
 * to end by then, or if it takes only what will be to spare then. This is known as EASY backfill.
 *
 * Nothing is cached, since estimates change by the moment. Only attempts that hold something are
 * looked at, and a host runs no more of those than its cores, RAM and resources allow.
 */
#include "scheduler/core/policy/backfill.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/policy/claims.h"
#include "scheduler/core/policy/gang_backfill.h"
#include "scheduler/core/tasks/gang_choice.h"

/* ---- Supplies ---- */

/* What a task or an attempt takes, and where. */
struct holding {
    const struct worker *worker;
    struct host_amounts amounts;
    uint64_t share;            /* of the worker's device */
    const struct needs *needs; /* may be NULL for an attempt */
};

/* One thing that the reserved task wants. */
struct supply {
    struct scarcity scarcity;
    bool is_hosts;       /* all the host's workers draw on it, and not only the reserved one */
    uint64_t size, held; /* `held` may be the larger */
    uint64_t wanted;
};

struct supplies {
    const struct worker *worker;
    const struct needs *needs; /* of the reserved task */
    size_t count;
    struct supply items[5 + RESOURCE_LIMIT];
};

static struct holding holding_of_task(const struct task *task, const struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    return (struct holding){
        .worker = worker,
        .amounts = needs_held_on(needs, worker),
        .share = needs_make_cpu_task(needs, worker) ? 0 : needs_share_on(needs, worker),
        .needs = needs,
    };
}

static struct holding holding_of_attempt(const struct attempt *attempt)
{
    return (struct holding){
        .worker = attempt->worker,
        .amounts = attempt->held,
        .share = attempt->can_start && !attempt->is_cpu_task ? attempt->share : 0,
        .needs = attempt->task_class ? &attempt->task_class->needs : NULL,
    };
}

static uint64_t amount_of_resource(const struct needs *needs, const char *name)
{
    const struct resource *resource = needs ? resources_find(&needs->resources, name) : NULL;
    return resource ? resource->amount : 0;
}

/* How much of one of the supplies a holding takes. */
static uint64_t amount_drawn(const struct supplies *supplies, const struct supply *supply,
                             const struct holding *holding)
{
    if (!supply->is_hosts && holding->worker != supplies->worker)
        return 0;
    switch (supply->scarcity.kind) {
    case SCARCE_CORES:
        return holding->amounts.cpus;
    case SCARCE_RAM:
        return holding->amounts.memory;
    case SCARCE_SHARE:
        return holding->share;
    case SCARCE_GPUS: /* see gang_backfill.h */
    case SCARCE_TURN:
        return 0;
    case SCARCE_RESOURCE:
        break;
    }
    return amount_of_resource(holding->needs, supply->scarcity.resource->name);
}

static void add_supply(struct supplies *supplies, const struct holding *reserved,
                       struct supply supply)
{
    supply.wanted = amount_drawn(supplies, &supply, reserved);
    if (supply.wanted > 0)
        supplies->items[supplies->count++] = supply;
}

static void add_host_supplies(struct supplies *supplies, const struct holding *reserved,
                              bool is_hosts, struct host_amounts size, struct host_amounts held)
{
    add_supply(supplies, reserved,
               (struct supply){.scarcity = {.kind = SCARCE_CORES},
                               .is_hosts = is_hosts,
                               .size = size.cpus,
                               .held = held.cpus});
    add_supply(supplies, reserved,
               (struct supply){.scarcity = {.kind = SCARCE_RAM},
                               .is_hosts = is_hosts,
                               .size = size.memory,
                               .held = held.memory});
}

/* A longer queue is of tasks that are brief, so it is about to be worked off. */
static bool has_few_attempts(const struct worker *worker)
{
    return worker_device_attempt_count(worker) <= CONCURRENCY_LIMIT + 1;
}

static void list_supplies(struct supplies *supplies, const struct task *task,
                          const struct worker *worker)
{
    const struct holding reserved = holding_of_task(task, worker);
    const struct host *host = worker->host;
    supplies->worker = worker;
    supplies->needs = &task->task_class->needs;
    supplies->count = 0;
    add_host_supplies(supplies, &reserved, true, host->capacity, host->held);
    add_host_supplies(supplies, &reserved, false, worker->member.offer, worker->member.held);
    if (!supplies->needs->gpus) /* a gang's GPUs are left to gang_backfill.h */
        add_supply(supplies, &reserved,
                   (struct supply){.scarcity = {.kind = SCARCE_SHARE},
                                   .size = WHOLE_SHARE,
                                   .held = has_few_attempts(worker) ? worker->busy_share : 0});
    vec_each(offer, &worker->resources.list)
        add_supply(supplies, &reserved,
                   (struct supply){.scarcity = {SCARCE_RESOURCE, offer},
                                   .size = offer->amount,
                                   .held = offer->taken});
}

static uint64_t unheld(const struct supply *supply)
{
    return supply->size - min_u64(supply->held, supply->size);
}

static bool are_enough(const struct supplies *supplies)
{
    for (size_t i = 0; i < supplies->count; i++)
        if (unheld(&supplies->items[i]) < supplies->items[i].wanted)
            return false;
    return true;
}

/* Whether the filler takes nothing that the reserved task wants. */
static bool is_spare(const struct supplies *supplies, const struct holding *filler)
{
    for (size_t i = 0; i < supplies->count; i++) {
        const struct supply *supply = &supplies->items[i];
        uint64_t drawn = amount_drawn(supplies, supply, filler);
        if (drawn > 0 && saturating_add(drawn, supply->wanted) > unheld(supply))
            return false;
    }
    return !supplies->needs->gpus ||
           gang_backfill_is_spare(supplies->needs, supplies->worker, filler->needs, filler->worker);
}

/* ---- The expected start ---- */

struct ending {
    uint64_t wait;
    bool is_guess;   /* so it is counted on only if the others are not enough */
    bool is_awaited; /* the reserved task cannot start before it */
    const struct attempt *attempt;
};

typedef VEC(struct ending) ending_list;

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;
    if (a->is_guess != b->is_guess)
        return a->is_guess ? 1 : -1;
    if (a->wait != b->wait)
        return a->wait > b->wait ? 1 : -1;
    return a->attempt->id > b->attempt->id ? 1 : -1;
}

static void add_ending(ending_list *endings, const struct attempt *attempt, uint64_t now)
{
    struct ending ending = {.wait = estimate_time_left(attempt, now),
                            .is_guess = !estimate_is_known(attempt, now),
                            .attempt = attempt};
    must(vec_push(endings, ending));
}

/* Lists the attempts that may be in the way of a task on that worker, the soonest to end first. */
static ending_list list_endings(const struct scheduler *scheduler, const struct worker *worker)
{
    ending_list endings = {0};
    list_each(attempt, &worker->host->holders, struct attempt, holder_entry)
        add_ending(&endings, attempt, scheduler->now);
    size_t looks_left = CONCURRENCY_LIMIT + 1;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (!list_is_empty(&attempt->holder_entry))
            continue;
        add_ending(&endings, attempt, scheduler->now);
        if (--looks_left == 0) /* the rest are brief, or they would not have been sent */
            break;
    }
    if (endings.count > 1)
        qsort(endings.items, endings.count, sizeof(struct ending), compare_endings);
    return endings;
}

/* Whether the attempt holds any of a supply of which there is too little. */
static bool is_in_way(const struct supplies *supplies, const struct attempt *attempt)
{
    const struct holding holding = holding_of_attempt(attempt);
    for (size_t i = 0; i < supplies->count; i++) {
        const struct supply *supply = &supplies->items[i];
        if (unheld(supply) < supply->wanted && amount_drawn(supplies, supply, &holding) > 0)
            return true;
    }
    return false;
}

static void give_back(struct supplies *supplies, const struct attempt *attempt)
{
    const struct holding holding = holding_of_attempt(attempt);
    for (size_t i = 0; i < supplies->count; i++) {
        struct supply *supply = &supplies->items[i];
        supply->held -= min_u64(amount_drawn(supplies, supply, &holding), supply->held);
    }
}

/* Leaves `supplies` as they are expected to be at the start. */
static struct backfill_start advance_to_start(const struct scheduler *scheduler,
                                              struct supplies *supplies)
{
    struct backfill_start start = {0};
    if (supplies->needs->gpus)
        start = gang_backfill_start(scheduler, supplies->needs, supplies->worker);
    if (are_enough(supplies))
        return start;
    ending_list endings = list_endings(scheduler, supplies->worker);
    vec_each(ending, &endings) {
        ending->is_awaited = is_in_way(supplies, ending->attempt);
        if (!ending->is_awaited)
            continue;
        give_back(supplies, ending->attempt);
        if (ending->wait >= start.wait)
            start = (struct backfill_start){ending->wait, ending->attempt};
    }
    vec_each(ending, &endings)
        if (!ending->is_awaited && !ending->is_guess && ending->wait <= start.wait)
            give_back(supplies, ending->attempt);
    vec_free(&endings);
    return start;
}

struct backfill_start backfill_expected_start(const struct scheduler *scheduler,
                                              const struct task *task, const struct worker *worker)
{
    struct supplies supplies;
    list_supplies(&supplies, task, worker);
    return advance_to_start(scheduler, &supplies);
}

/* ---- Fillers ---- */

static uint64_t assumed_duration(const struct task *filler, const struct reservation *reservation)
{
    uint64_t duration = filler->function->mean_duration;
    if (filler->time_limit && (duration == 0 || filler->time_limit < duration))
        duration = min_u64(filler->time_limit, LONGEST_ESTIMATE);
    if (duration == 0)
        duration = BACKFILL_UNKNOWN_DURATION;
    return max_u64(duration, reservation->caution);
}

bool backfill_is_in_force(const struct reservation *reservation)
{
    const struct worker *worker = reservation->worker;
    const struct needs *needs = &reservation->task->task_class->needs;
    return !worker_is_away(worker) && !worker_is_stuck(worker) &&
           needs_are_accepted(needs, worker) && needs_are_in_reach(needs, worker) &&
           gang_is_in_reach(needs, worker);
}

/* Of two tasks with reservations the earlier never gives way, so they cannot block each other. */
static bool must_respect(const struct scheduler *scheduler, const struct task *filler,
                         const struct reservation *reservation)
{
    if (filler == reservation->task || queue_outranks(filler, reservation->task))
        return false;
    /* The attempt in the reservation's way may be a rank whose peer waits for this very task. */
    if (filler->depth > 0 && scheduler->groups->waiting_rank_count > 0)
        return false;
    const struct reservation *own = reservation_of(scheduler, filler);
    if (own && own->sequence < reservation->sequence)
        return false;
    /* A group that keeps the reserved task out may in turn be giving way to the filler. */
    return backfill_is_in_force(reservation) &&
           claims_allow(scheduler, reservation->task, reservation->worker);
}

static bool would_delay(const struct scheduler *scheduler, const struct task *filler,
                        const struct worker *worker, const struct reservation *reservation)
{
    if (!must_respect(scheduler, filler, reservation))
        return false;
    const struct holding holding = holding_of_task(filler, worker);
    struct supplies supplies;
    list_supplies(&supplies, reservation->task, reservation->worker);
    if (is_spare(&supplies, &holding))
        return false;

    struct backfill_start start = advance_to_start(scheduler, &supplies);
    uint64_t end = assumed_duration(filler, reservation);
    if (holding.share > 0 && worker->busy_share + holding.share > WHOLE_SHARE)
        end += estimate_wait(scheduler, worker);
    return end > start.wait && !is_spare(&supplies, &holding);
}

const struct reservation *backfill_find_delayed(const struct scheduler *scheduler,
                                                const struct task *task,
                                                const struct worker *worker)
{
    if (worker_is_stuck(worker)) /* its attempts may never end unless this task frees memory */
        return NULL;
    list_each(reservation, &worker->member.reservations, struct reservation, worker_entry)
        if (would_delay(scheduler, task, worker, reservation))
            return reservation;
    bool draws_on_host = needs_draw_on_host(&task->task_class->needs, worker);
    list_each(reservation, &worker->host->reservations, struct reservation, host_entry) {
        bool may_compete = draws_on_host || reservation->task->task_class->needs.gpus;
        if (may_compete && reservation->worker != worker &&
            would_delay(scheduler, task, worker, reservation))
            return reservation;
    }
    return NULL;
}
