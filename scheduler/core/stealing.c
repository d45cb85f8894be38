/*
 * A worker with nothing to do takes a task that it would finish sooner, inputs and all, than the
 * worker that has it. Tasks that the scheduler still holds are simply moved. Those that have been
 * assigned are recalled, and move only if the worker confirms that they have not started.
 */
#include "scheduler/core/internal.h"

/* How many victims a thief looks at. They take turns. */
enum {
    VICTIM_SAMPLE = 8
};

/* A recall must gain this much, and is not repeated by the same thief for this long. */
#define RECALL_COST (2 * QUEUE_TIME)

void victim_add(struct scheduler *scheduler, struct worker *worker)
{
    if (list_is_empty(&worker->victim_entry))
        list_push_back(&scheduler->victims, &worker->victim_entry);
}

/* The newest attempt that waits behind others and could run elsewhere, or NULL. */
static struct attempt *spare_attempt(const struct worker *worker)
{
    struct attempt *attempt = list_last(&worker->movable, struct attempt, movable_entry);
    bool is_oldest = attempt == list_first(&worker->attempts, struct attempt, entry);
    return is_stuck(worker) || (worker->busy_share > WHOLE_SHARE && !is_oldest) ? attempt : NULL;
}

static bool has_anything_to_spare(const struct worker *worker)
{
    list_each(queue, &worker->queues, struct queue, entry)
        if (!queue->is_pinned)
            return true;
    return spare_attempt(worker) != NULL;
}

static size_t sample_victims(struct scheduler *scheduler, struct worker *sample[VICTIM_SAMPLE])
{
    size_t count = 0;
    struct worker *victim;
    while (count < VICTIM_SAMPLE &&
           (victim = list_pop(&scheduler->victims, struct worker, victim_entry)))
        if (has_anything_to_spare(victim))
            sample[count++] = victim;
    for (size_t i = 0; i < count; i++)
        victim_add(scheduler, sample[i]);
    return count;
}

/* ---- Queued tasks ---- */

/* A task that its own worker has passed over while idle might wait there for ever. */
static uint64_t wait_behind(const struct scheduler *scheduler, const struct task *task,
                            const struct worker *victim, size_t tasks_ahead)
{
    if (victim->attempt_count == 0 || is_away(victim))
        return NEVER;
    uint64_t each =
        expected_duration(task->function) / (WHOLE_SHARE / share_on(task->kind, victim));
    return expected_wait(scheduler, victim) + tasks_ahead * each +
           move_time(scheduler, task, victim);
}

struct task *steal_queued(struct scheduler *scheduler, struct worker *thief,
                          const struct task *rival)
{
    /* A thief that is busy asks for a margin, or tasks would move on every ripple. */
    bool is_free = thief->busy_share < WHOLE_SHARE || rival;
    uint64_t own_wait = is_free ? 0 : 2 * expected_wait(scheduler, thief) + QUEUE_TIME;

    struct worker *victims[VICTIM_SAMPLE];
    struct task *best = NULL;
    uint64_t best_move = NEVER;
    for (size_t i = 0, count = sample_victims(scheduler, victims); i < count; i++) {
        list_each(queue, &victims[i]->queues, struct queue, entry) {
            struct task *task = rival ? queue_first(queue) : queue_spare(queue);
            if (queue->is_pinned || victims[i] == thief || shuns(task, thief) ||
                (rival && (task->client != rival->client || task->priority <= rival->priority ||
                           victims[i]->heap == &scheduler->awake)) ||
                !is_admissible(scheduler, task, thief) || !has_room_for(scheduler, task, thief))
                continue;
            uint64_t move = move_time(scheduler, task, thief);
            size_t tasks_ahead = rival ? 0 : victims[i]->backlog - 1;
            if (move < best_move &&
                own_wait + move < wait_behind(scheduler, task, victims[i], tasks_ahead)) {
                best = task;
                best_move = move;
            }
        }
    }
    return best;
}

/* ---- Assigned tasks ---- */

/* With them goes whatever was sent after them, which may be following them. */
static void recall(struct scheduler *scheduler, struct worker *victim, const struct worker *thief,
                   size_t movable_count)
{
    scheduler->scratch.count = 0;
    for (struct attempt *attempt = list_last(&victim->attempts, struct attempt, entry);
         attempt && movable_count > 0;
         attempt = list_previous(&victim->attempts, attempt, struct attempt, entry)) {
        movable_count -= !list_is_empty(&attempt->movable_entry);
        attempt_settle(attempt);
        attempt->was_recalled = true;
        must(vec_push(&scheduler->scratch, attempt->id));
    }
    SEND(scheduler, &victim->peer, recall,
         .attempts = {scheduler->scratch.items, scheduler->scratch.count});
    victim->recalled_for = thief->peer.id;
}

void recall_all(struct scheduler *scheduler, struct worker *worker)
{
    recall(scheduler, worker, worker, SIZE_MAX);
}

/* Its tasks are then dealt out afresh, with others' and by what is known now. */
void steal_misjudged(struct scheduler *scheduler, struct worker *worker)
{
    const struct attempt *newest = list_last(&worker->attempts, struct attempt, entry);
    if (worker->attempt_count <= CONCURRENCY_LIMIT + 1 || worker->recalled_for || is_away(worker) ||
        !newest->task || newest->was_recalled)
        return;
    uint64_t each = expected_duration(newest->task->function) / (WHOLE_SHARE / newest->share);
    if (each > 4 * newest->expected_time && each * worker->attempt_count > 8 * QUEUE_TIME)
        recall_all(scheduler, worker);
}

bool steal_assigned(struct scheduler *scheduler, struct worker *thief)
{
    if (thief->busy_share >= WHOLE_SHARE || scheduler->now < thief->may_recall_at || is_away(thief))
        return false;
    struct worker *victims[VICTIM_SAMPLE];
    for (size_t i = 0, count = sample_victims(scheduler, victims); i < count; i++) {
        struct worker *victim = victims[i];
        const struct attempt *attempt = spare_attempt(victim);
        if (!attempt || victim == thief || victim->recalled_for || is_away(victim) ||
            shuns(attempt->task, thief) || !is_admissible(scheduler, attempt->task, thief) ||
            !has_room_for(scheduler, attempt->task, thief))
            continue;
        uint64_t move = move_time(scheduler, attempt->task, thief);
        uint64_t wait = max_u64(victim->queued_time - attempt->expected_time,
                                scheduler->now - victim->last_progress);
        if (move + RECALL_COST >= wait)
            continue;
        recall(scheduler, victim, thief, move > 0 ? 1 : max_u64(victim->movable_count / 2, 1));
        thief->may_recall_at = scheduler->now + RECALL_COST;
        return true;
    }
    return false;
}

bool steal_on_recalled(struct scheduler *scheduler, struct worker *victim, struct numbers attempts,
                       struct error *err)
{
    if (!victim->recalled_for)
        return fail(err, TREADLE_PROTOCOL, "no attempt was recalled");
    struct worker *thief = worker_by_id(scheduler, victim->recalled_for);
    victim->recalled_for = 0;
    worker_wake(scheduler, victim);

    for (size_t i = 0; i < attempts.count; i++) {
        struct attempt *attempt = attempt_of(scheduler, victim, attempts.items[i], err);
        if (!attempt)
            return false;
        struct task *task = attempt_withdraw(scheduler, attempt);
        if (!task)
            continue;
        placement_consider(scheduler, task, FRONT);
        if (thief && thief != victim && task->queue && !task->queue->is_pinned &&
            can_wait_at(task, thief) && !shuns(task, thief) && !task->kind->gpus) {
            task->recalls += task->recalls < RECALL_LIMIT;
            enqueue(scheduler, task, thief, TIER_NEAR, FRONT);
        }
    }
    return true;
}
