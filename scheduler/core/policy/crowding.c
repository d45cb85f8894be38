/*
 * Only the waiting tasks of the same family count against a task, and only those that are nested at
 * least as deep. So a recursion can always go on downwards, and it is only kept from spreading.
 */
#include "scheduler/core/policy/crowding.h"

#include "common/base/must.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

/* The delay before each further task grows by this much. */
#define DELAY_STEP SECOND

struct crowding {
    uint64_t wake_at;
};

struct crowding *crowding_create(void)
{
    struct crowding *crowding = NEW(struct crowding);
    crowding->wake_at = NEVER;
    return crowding;
}

void crowding_destroy(struct crowding *crowding)
{
    free(crowding);
}

uint64_t crowding_start_time(const struct task *task, const struct worker *worker)
{
    if (task->depth == 0 && !task->function->has_waited)
        return 0;
    uint64_t count = 0, latest = 0;
    list_each(attempt, &worker->aside, struct attempt, entry) {
        const struct task *other = attempt->task;
        if (!other || !attempt_is_waiting(attempt) || other->depth < task->depth ||
            other->task_class->client != task->task_class->client)
            continue;
        count++;
        latest = max_u64(latest, attempt->aside_since);
    }
    return count < CROWD_SIZE ? 0 : latest + (count - CROWD_SIZE + 1) * DELAY_STEP;
}

void crowding_on_refusal(struct scheduler *scheduler, const struct task *task,
                         const struct worker *worker)
{
    struct crowding *crowding = scheduler->crowding;
    if (!crowding_allows(scheduler, task, worker))
        crowding->wake_at = min_u64(crowding->wake_at, crowding_start_time(task, worker));
}

void crowding_run(struct scheduler *scheduler)
{
    if (scheduler->now < scheduler->crowding->wake_at)
        return;
    scheduler->crowding->wake_at = NEVER;
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (worker->waiter_count >= CROWD_SIZE)
            worker_wake(scheduler, worker);
}

uint64_t crowding_deadline(const struct scheduler *scheduler)
{
    return scheduler->crowding->wake_at;
}
