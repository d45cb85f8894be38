/*
 * The best task that a worker passes over, for want of something that other tasks hold, reserves
 * that. Each such thing has one reservation at a time for GPU tasks, and one for CPU tasks. That
 * yields only to a higher priority, or to a client that has had less time.
 *
 * Estimates may be wrong, and two rules keep a task from starving even then.
 *
 * - If the attempt that it waits for has started since the reservation, then backfill has delayed
 *   it. Later fillers are then taken to last twice as long as that one.
 * - It moves to a worker that promises a much sooner start, but stays longer after each move.
 */
#include "scheduler/core/policy/reservations.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/backfill.h"
#include "scheduler/core/tasks/gang_choice.h"

/* A reservation is reviewed whenever it has become a quarter older, but no more often than this. */
#define SHORTEST_INTERVAL (20 * MILLISECOND)

/* Every task that holds cores or RAM is checked against all its host's reservations. */
enum {
    HOST_RESERVATION_LIMIT = 8
};

/* Whether the worker would start the task, if no other task were in the way. */
static bool could_serve(const struct worker *worker, const struct task *task)
{
    return admission_is_suited(task, worker) && gang_is_in_reach(&task->task_class->needs, worker);
}

static void await_host(struct worker *worker, const struct needs *needs)
{
    struct host_amounts wanted = needs_held_on(needs, worker);
    if (!host_amounts_are_zero(wanted))
        waiters_add(worker, wanted);
    if (needs->gpus)
        waiters_add_for_gpus(worker);
}

/* ---- Reviewing ---- */

static uint64_t age_of(const struct scheduler *scheduler, const struct reservation *reservation)
{
    return scheduler->now - reservation->made_at;
}

static void plan_review(struct scheduler *scheduler, struct reservation *reservation)
{
    uint64_t interval = max_u64(age_of(scheduler, reservation) / 4, SHORTEST_INTERVAL);
    must(heap_set(&scheduler->reservations->reviews, &reservation->review_node,
                  scheduler->now + interval, reservation->sequence));
}

/* An attempt that is overdue promises a longer gap as time passes, and no event marks that. */
static void review(struct scheduler *scheduler, struct reservation *reservation)
{
    if (!backfill_is_in_force(reservation)) {
        reservation_end(scheduler, reservation);
        return;
    }
    const struct attempt *in_way =
        backfill_expected_start(scheduler, reservation->task, reservation->worker).last_in_way;
    if (in_way && in_way->id > reservation->last_attempt) {
        uint64_t age = scheduler->now - in_way->since;
        uint64_t duration = age + estimate_time_left(in_way, scheduler->now);
        reservation->caution = max_u64(reservation->caution, 2 * duration);
    }
    reservation_wake_workers(scheduler, reservation);
    plan_review(scheduler, reservation);
}

uint64_t reservations_deadline(const struct scheduler *scheduler)
{
    const struct heap_entry *first = heap_top(&scheduler->reservations->reviews);
    return first ? first->key : NEVER;
}

void reservations_run(struct scheduler *scheduler)
{
    const struct heap *reviews = &scheduler->reservations->reviews;
    for (const struct heap_entry *due = heap_top(reviews); due && due->key <= scheduler->now;
         due = heap_top(reviews))
        review(scheduler, CONTAINER_OF(due->node, struct reservation, review_node));
}

/* ---- Reserving ---- */

static enum processor processor_of(const struct task *task, const struct worker *worker)
{
    return needs_processor_on(&task->task_class->needs, worker);
}

static bool is_hosts(struct scarcity scarcity)
{
    return scarcity.kind <= SCARCE_GPUS;
}

static bool asks_for_cpu(const struct task *task)
{
    return task->task_class->needs.device == TREADLE_CPU_WORKER;
}

/* CPU tasks and GPU tasks have no order between them, so neither may keep the other out. */
static bool is_rival(const struct reservation *reservation, const struct task *task,
                     const struct worker *worker, struct scarcity scarcity)
{
    if (reservation->scarcity.kind != scarcity.kind ||
        reservation->scarcity.resource != scarcity.resource)
        return false;
    if (scarcity.kind == SCARCE_GPUS)
        return strcmp(reservation->worker->device, worker->device) == 0;
    return asks_for_cpu(reservation->task) == asks_for_cpu(task);
}

/* Returns the reservation that has the place which the task would want, or NULL. */
static struct reservation *find_rival(const struct task *task, const struct worker *worker,
                                      struct scarcity scarcity)
{
    if (is_hosts(scarcity)) {
        list_each(reservation, &worker->host->reservations, struct reservation, host_entry)
            if (is_rival(reservation, task, worker, scarcity))
                return reservation;
        return NULL;
    }
    list_each(reservation, &worker->member.reservations, struct reservation, worker_entry)
        if (is_rival(reservation, task, worker, scarcity))
            return reservation;
    return NULL;
}

static bool has_too_many(const struct host *host)
{
    size_t count = 0;
    list_each(reservation, &host->reservations, struct reservation, host_entry)
        count++;
    return count >= HOST_RESERVATION_LIMIT;
}

/* A task may have a reservation for one processor, and yet be run and charged on the other. */
static bool has_had_less(const struct client *client, const struct client *other,
                         enum processor processor)
{
    if (client->usage[processor] == other->usage[processor])
        processor = processor == PROCESSOR_GPU ? PROCESSOR_CPU : PROCESSOR_GPU;
    return client->usage[processor] < other->usage[processor];
}

/*
 * A client that waits falls behind the others in usage, so it is not displaced for long. Workers
 * look for tasks in no particular order, so a reservation may also be challenged in the turn in
 * which it is made. But these orders can go round in a circle, so a place changes hands by them
 * only once in a turn.
 */
static bool displaces(const struct scheduler *scheduler, const struct task *task,
                      const struct worker *worker, const struct reservation *rival)
{
    if (queue_outranks(task, rival->task))
        return true;
    enum processor processor = processor_of(task, worker);
    if (rival->won_at == scheduler->now || processor != processor_of(rival->task, rival->worker))
        return false;
    if (rival->made_at == scheduler->now)
        return queue_goes_before(task, rival->task, processor);
    const struct client *client = task->task_class->client,
                        *other = rival->task->task_class->client;
    return client->priority == other->priority && has_had_less(client, other, processor);
}

static bool is_worth_moving(const struct scheduler *scheduler,
                            const struct reservation *reservation, const struct worker *worker)
{
    if (worker == reservation->worker || scheduler->now < reservation->may_move_at)
        return false;
    const struct task *task = reservation->task;
    return backfill_expected_start(scheduler, task, worker).wait <
           backfill_expected_start(scheduler, task, reservation->worker).wait / 2;
}

static void reserve(struct scheduler *scheduler, struct task *task, struct worker *worker,
                    struct scarcity scarcity)
{
    struct reservation *own = reservation_of(scheduler, task);
    struct reservation *rival = find_rival(task, worker, scarcity);
    bool has_rival = rival && rival != own;
    if (has_rival && !displaces(scheduler, task, worker, rival))
        return;
    bool is_on_host = needs_draw_on_host(&task->task_class->needs, worker);
    if (!rival && is_on_host && !is_hosts(scarcity) && has_too_many(worker->host))
        return;
    if (own && !is_worth_moving(scheduler, own, worker))
        return;

    if (has_rival)
        reservation_end(scheduler, rival);
    if (own) {
        reservation_move(scheduler, own, worker, scarcity);
        own->may_move_at = scheduler->now + max_u64(age_of(scheduler, own), SHORTEST_INTERVAL);
    } else {
        own = reservation_create(scheduler, task, worker, scarcity);
        plan_review(scheduler, own);
    }
    if (has_rival)
        own->won_at = scheduler->now;
    own->last_attempt = attempt_last_id(scheduler);
}

/* Whether the task could start there but for what other tasks hold. */
static bool may_reserve(const struct task *task, const struct worker *worker)
{
    return task->missing_count == 0 && !worker_is_stuck(worker) && could_serve(worker, task);
}

/* Returns false if the worker has all that the task needs, or never will. */
static bool find_scarcity(const struct needs *needs, const struct worker *worker,
                          struct scarcity *scarcity)
{
    const struct resource *need = NULL;
    enum obstacle obstacle = needs_obstacle(needs, worker, &need);
    if (obstacle == OBSTACLE_RESOURCE_IN_USE)
        *scarcity =
            (struct scarcity){SCARCE_RESOURCE, resources_find(&worker->resources, need->name)};
    else if (obstacle == OBSTACLE_RAM_IN_USE)
        *scarcity = (struct scarcity){.kind = SCARCE_RAM};
    else if (obstacle == OBSTACLE_CORES_IN_USE)
        *scarcity = (struct scarcity){.kind = SCARCE_CORES};
    else if (obstacle == OBSTACLE_NONE && needs->gpus && !gang_can_form(needs, worker))
        *scarcity = (struct scarcity){.kind = SCARCE_GPUS};
    else
        return false;
    return true;
}

/*
 * A task that lacks nothing may be kept out by one reservation after another. Once those are for
 * tasks that were submitted after it, it takes its place in the line.
 */
static bool is_overtaken(const struct scheduler *scheduler, const struct task *task,
                         const struct worker *worker, struct scarcity *scarcity)
{
    const struct needs *needs = &task->task_class->needs;
    if (scheduler->reservations->by_task.count == 0 || !needs_are_met_now(needs, worker))
        return false;
    const struct reservation *delayed = backfill_find_delayed(scheduler, task, worker);
    *scarcity = (struct scarcity){.kind = SCARCE_TURN};
    return delayed && delayed->task->sequence > task->sequence &&
           !queue_outranks(delayed->task, task);
}

void reservations_on_refusal(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    await_host(worker, needs);
    struct scarcity scarcity;
    bool has_claim =
        find_scarcity(needs, worker, &scarcity) || is_overtaken(scheduler, task, worker, &scarcity);
    if (has_claim && may_reserve(task, worker))
        reserve(scheduler, task, worker, scarcity);
}

bool reservations_on_lack_of_room(struct scheduler *scheduler, struct task *task,
                                  struct worker *worker)
{
    if (worker->busy_share >= WHOLE_SHARE || admission_could_start(task, worker) ||
        !may_reserve(task, worker))
        return false;
    reserve(scheduler, task, worker, (struct scarcity){.kind = SCARCE_SHARE});
    const struct reservation *own = reservation_of(scheduler, task);
    return own && own->worker == worker;
}

/* ---- Starting ---- */

/* A gang starts on whichever GPUs come free first, and so perhaps without the one it reserved. */
static struct task *find_due_gang(const struct scheduler *scheduler, const struct worker *worker)
{
    list_each(reservation, &worker->host->reservations, struct reservation, host_entry) {
        struct task *task = reservation->task;
        if (task->task_class->needs.gpus && admission_allows(scheduler, task, worker))
            return task;
    }
    return NULL;
}

/*
 * The task may no longer be among those that the worker finds by itself. If the worker has ceased
 * to suit it, the reservation would only keep other tasks out.
 */
struct task *reservations_find_due(struct scheduler *scheduler, struct worker *worker,
                                   enum processor processor)
{
    list_each(reservation, &worker->member.reservations, struct reservation, worker_entry) {
        struct task *task = reservation->task;
        const struct needs *needs = &task->task_class->needs;
        if (needs_processor_on(needs, worker) != processor)
            continue;
        if (admission_allows(scheduler, task, worker))
            return task;
        worker->dispatch.has_refused = true;
        if (could_serve(worker, task))
            await_host(worker, needs);
        else
            reservation_end(scheduler, reservation);
    }
    return processor == PROCESSOR_GPU ? find_due_gang(scheduler, worker) : NULL;
}
