/*
 * A task that is still in one of the scheduler's queues is simply given to the thief. One that has
 * been assigned is *recalled*, and moves only if its worker confirms that it has not started.
 */
#include "scheduler/core/policy/steal.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

/* How many victims a thief looks at, and how many queues of each. Both take turns. */
enum {
    VICTIM_SAMPLE = 8,
    QUEUE_SAMPLE = 8
};

/* A recall must save this much time, and the same thief asks for no other for this long. */
#define RECALL_COST (2 * QUEUE_TIME)

/* ---- Victims ---- */

struct victims {
    size_t count;
    struct worker *workers[VICTIM_SAMPLE];
};

/* A worker has no more CPU tasks than cores, so neither search goes far. */
static const struct attempt *oldest_on_device(const struct worker *worker)
{
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (!attempt->is_cpu_task)
            return attempt;
    return NULL;
}

static const struct attempt *newest_on_device(const struct worker *worker)
{
    const struct attempt *attempt = list_last(&worker->attempts, struct attempt, entry);
    while (attempt && attempt->is_cpu_task)
        attempt = list_previous(&worker->attempts, attempt, struct attempt, entry);
    return attempt;
}

/* Returns the worker's newest movable attempt if that has to wait there, or else NULL. */
static struct attempt *spare_attempt(const struct worker *worker)
{
    struct attempt *newest = list_last(&worker->movable, struct attempt, movable_entry);
    if (worker_is_stuck(worker))
        return newest;
    return worker->busy_share > WHOLE_SHARE && newest != oldest_on_device(worker) ? newest : NULL;
}

static bool has_task_to_spare(const struct worker *worker)
{
    return !list_is_empty(&worker->loose_queues) || spare_attempt(worker);
}

/*
 * Takes the next few victims, and sends them to the back. Those that have nothing to spare any more
 * leave the list.
 */
static struct victims sample_victims(struct scheduler *scheduler)
{
    struct list *all = &scheduler->workers->victims;
    struct victims sample = {0};
    while (sample.count < VICTIM_SAMPLE && !list_is_empty(all)) {
        struct worker *victim = list_pop(all, struct worker, victim_entry);
        if (has_task_to_spare(victim))
            sample.workers[sample.count++] = victim;
    }
    for (size_t i = 0; i < sample.count; i++)
        worker_mark_as_victim(scheduler, sample.workers[i]);
    return sample;
}

static bool can_take(const struct scheduler *scheduler, const struct task *task,
                     const struct worker *thief)
{
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, thief);
    if (is_cpu_task ? !admission_is_open_to_cpu_tasks(thief) : !admission_is_open(thief))
        return false;
    return !placement_should_avoid(task, thief) && admission_allows(scheduler, task, thief) &&
           admission_has_room(scheduler, task, thief);
}

/* ---- Queued tasks ---- */

struct queue_sample {
    size_t count;
    const struct queue *queues[QUEUE_SAMPLE];
};

/* Takes the next few of the queues from which tasks may be stolen, and sends them to the back. */
static struct queue_sample sample_queues(struct worker *victim)
{
    struct queue_sample sample = {0};
    while (sample.count < QUEUE_SAMPLE) {
        struct queue *queue = list_first(&victim->loose_queues, struct queue, loose_entry);
        if (!queue || queue == sample.queues[0])
            break;
        list_move_back(&victim->loose_queues, &queue->loose_entry);
        sample.queues[sample.count++] = queue;
    }
    return sample;
}

/* A search for the task whose inputs the thief can fetch soonest. */
struct search {
    const struct worker *thief;
    uint64_t thief_wait; /* before the thief could start a task on its device */
    struct task *best;
    uint64_t best_fetch_time;
};

/* How long a queued task will wait if it stays with its worker, behind so many other tasks. */
static uint64_t wait_on_victim(const struct scheduler *scheduler, const struct task *task,
                               size_t tasks_ahead)
{
    const struct worker *victim = task->queue->worker;
    const struct needs *needs = &task->task_class->needs;
    bool is_cpu_task = needs_make_cpu_task(needs, victim);
    size_t running = is_cpu_task ? victim->cpu_attempt_count : worker_device_attempt_count(victim);
    /* An idle worker has passed the task over, and might go on doing so for ever. */
    if (running == 0 || worker_is_away(victim))
        return NEVER;
    uint64_t concurrency = WHOLE_SHARE / needs_share_on(needs, victim);
    uint64_t time_each = estimate_duration(task->function) / concurrency;
    uint64_t first_wait =
        is_cpu_task ? estimate_wait_for_core(scheduler, victim) : estimate_wait(scheduler, victim);
    return first_wait + tasks_ahead * time_each + estimate_fetch_time(scheduler, task, victim);
}

static void consider_theft(const struct scheduler *scheduler, struct search *search,
                           struct task *task, size_t tasks_ahead)
{
    if (!can_take(scheduler, task, search->thief))
        return;
    uint64_t fetch_time = estimate_fetch_time(scheduler, task, search->thief);
    if (fetch_time >= search->best_fetch_time)
        return;
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, search->thief);
    uint64_t thief_wait = is_cpu_task ? 0 : search->thief_wait;
    if (thief_wait + fetch_time < wait_on_victim(scheduler, task, tasks_ahead)) {
        search->best = task;
        search->best_fetch_time = fetch_time;
    }
}

struct task *steal_find_queued(struct scheduler *scheduler, struct worker *thief)
{
    struct search search = {.thief = thief, .best_fetch_time = NEVER};
    /* A busy thief needs a wide margin, or tasks would move with every small change in load. */
    if (thief->busy_share >= WHOLE_SHARE)
        search.thief_wait = 2 * estimate_wait(scheduler, thief) + QUEUE_TIME;

    struct victims victims = sample_victims(scheduler);
    for (size_t i = 0; i < victims.count; i++) {
        struct worker *victim = victims.workers[i];
        if (victim == thief)
            continue;
        struct queue_sample sample = sample_queues(victim);
        for (size_t j = 0; j < sample.count; j++)
            consider_theft(scheduler, &search, queue_spare(sample.queues[j]), victim->backlog - 1);
    }
    return search.best;
}

struct task *steal_find_more_urgent(struct scheduler *scheduler, struct worker *thief,
                                    const struct task *rival)
{
    struct search search = {.thief = thief, .best_fetch_time = NEVER};
    struct victims victims = sample_victims(scheduler);
    for (size_t i = 0; i < victims.count; i++) {
        struct worker *victim = victims.workers[i];
        /* A victim that is awake is about to look at its own queues. */
        if (victim == thief || victim->dispatch.state == DISPATCH_AWAKE)
            continue;
        struct queue_sample sample = sample_queues(victim);
        for (size_t j = 0; j < sample.count; j++) {
            struct task *task = queue_first(sample.queues[j]);
            if (queue_outranks(task, rival))
                consider_theft(scheduler, &search, task, 0);
        }
    }
    return search.best;
}

/* ---- Assigned tasks ---- */

/*
 * Recalls the victim's newest `movable_count` movable attempts. Every attempt that was sent after
 * those is recalled too, since it may be running ahead behind them.
 */
static void send_recall(struct scheduler *scheduler, struct worker *victim,
                        const struct worker *thief, size_t movable_count)
{
    assert(!victim->recalled_for);
    VEC(uint64_t) ids = {0};
    struct attempt *attempt = list_last(&victim->attempts, struct attempt, entry);
    while (attempt && movable_count > 0) {
        if (!list_is_empty(&attempt->movable_entry))
            movable_count--;
        attempt_fix_in_place(attempt);
        attempt->was_recalled = true;
        must(vec_push(&ids, attempt->id));
        attempt = list_previous(&victim->attempts, attempt, struct attempt, entry);
    }
    SEND(scheduler, &victim->peer, recall, .attempts = {ids.items, ids.count});
    vec_free(&ids);
    victim->recalled_for = thief->peer.id;
}

void steal_recall_all(struct scheduler *scheduler, struct worker *worker)
{
    send_recall(scheduler, worker, worker, SIZE_MAX);
}

/* The tasks are then dealt out afresh, among other clients' tasks, by what is known of them now. */
void steal_recall_if_misjudged(struct scheduler *scheduler, struct worker *worker)
{
    size_t attempt_count = worker_device_attempt_count(worker);
    if (attempt_count <= CONCURRENCY_LIMIT + 1 || worker->recalled_for || worker_is_away(worker))
        return;
    const struct attempt *newest = newest_on_device(worker);
    if (!newest->task || newest->was_recalled)
        return;
    uint64_t time_each = estimate_duration(newest->task->function) / (WHOLE_SHARE / newest->share);
    bool was_misjudged = time_each > 4 * newest->expected_time;
    bool is_queue_long = time_each * attempt_count > 8 * QUEUE_TIME;
    if (was_misjudged && is_queue_long)
        steal_recall_all(scheduler, worker);
}

/* Returns how many movable attempts are worth recalling from the victim, which may be none. */
static size_t count_worth_recalling(const struct scheduler *scheduler, const struct worker *victim,
                                    const struct worker *thief)
{
    if (victim == thief || victim->recalled_for || worker_is_away(victim))
        return 0;
    const struct attempt *attempt = spare_attempt(victim);
    if (!attempt || !can_take(scheduler, attempt->task, thief))
        return 0;
    uint64_t fetch_time = estimate_fetch_time(scheduler, attempt->task, thief);
    uint64_t wait = max_u64(victim->queued_time - attempt->expected_time,
                            scheduler->now - victim->last_progress);
    if (fetch_time + RECALL_COST >= wait)
        return 0;
    /* Tasks that cost nothing to move are shared out evenly. */
    return fetch_time > 0 ? 1 : max_u64(victim->movable_count / 2, 1);
}

bool steal_recall_for(struct scheduler *scheduler, struct worker *thief)
{
    if (thief->busy_share >= WHOLE_SHARE || scheduler->now < thief->may_recall_at ||
        worker_is_away(thief))
        return false;
    struct victims victims = sample_victims(scheduler);
    for (size_t i = 0; i < victims.count; i++) {
        size_t count = count_worth_recalling(scheduler, victims.workers[i], thief);
        if (count > 0) {
            send_recall(scheduler, victims.workers[i], thief, count);
            thief->may_recall_at = scheduler->now + RECALL_COST;
            return true;
        }
    }
    return false;
}

static void hand_to_thief(struct scheduler *scheduler, struct task *task, struct worker *thief)
{
    if (!task->queue || task->queue->is_bound || task->task_class->needs.gpus)
        return;
    if (!placement_can_wait_at(task, thief) || placement_should_avoid(task, thief))
        return;
    if (task->recall_count < RECALL_LIMIT)
        task->recall_count++;
    queue_add(scheduler, task, thief, LOCALITY_STRONG, QUEUE_FRONT);
}

bool steal_on_recalled(struct scheduler *scheduler, struct worker *victim,
                       const struct msg_recalled *recalled, struct error *err)
{
    if (!victim->recalled_for)
        return fail(err, TREADLE_PROTOCOL, "no attempt was recalled");
    struct worker *thief = worker_by_id(scheduler, victim->recalled_for);
    victim->recalled_for = 0;
    worker_wake(scheduler, victim);

    for (size_t i = 0; i < recalled->attempts.count; i++) {
        struct attempt *attempt = attempt_find(scheduler, victim, recalled->attempts.items[i], err);
        if (!attempt)
            return false;
        struct task *task = attempts_withdraw(scheduler, attempt);
        if (!task)
            continue;
        placement_consider(scheduler, task, QUEUE_FRONT);
        if (thief && thief != victim)
            hand_to_thief(scheduler, task, thief);
    }
    return true;
}
