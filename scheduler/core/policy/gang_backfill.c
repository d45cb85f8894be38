/*
 * A busy GPU is never to spare, however late it is expected to come free. The estimate may be
 * wrong, and a task that is queued there would then keep the gang from taking it.
 */
#include "scheduler/core/policy/gang_backfill.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/gang_choice.h"

/* When the worker's GPU is expected to be idle. A long queue is of tasks that are brief. */
static struct backfill_start time_until_idle(const struct worker *worker, uint64_t now)
{
    if (worker->reserved_for && worker->reserved_for->worker != worker)
        worker = worker->reserved_for->worker;
    struct backfill_start idle = {0};
    size_t count = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (attempt->is_cpu_task)
            continue;
        uint64_t left = estimate_time_left(attempt, now);
        if (left >= idle.wait)
            idle = (struct backfill_start){.wait = left, .last_in_way = attempt};
        if (++count > CONCURRENCY_LIMIT)
            break;
    }
    return idle;
}

/* The GPUs that come free first, in that order. */
struct soonest {
    size_t count;
    struct {
        const char *device_id;
        struct backfill_start idle;
    } gpus[GANG_LIMIT + 1];
};

static void add_gpu(struct soonest *soonest, size_t limit, const char *device_id,
                    struct backfill_start idle)
{
    for (size_t i = 0; i < soonest->count; i++)
        if (strcmp(soonest->gpus[i].device_id, device_id) == 0)
            return;
    size_t place = soonest->count;
    for (; place > 0 && soonest->gpus[place - 1].idle.wait > idle.wait; place--)
        soonest->gpus[place] = soonest->gpus[place - 1];
    soonest->gpus[place].device_id = device_id;
    soonest->gpus[place].idle = idle;
    soonest->count = min_u64(soonest->count + 1, limit);
}

struct backfill_start gang_backfill_start(const struct scheduler *scheduler,
                                          const struct needs *needs, const struct worker *leader)
{
    struct soonest soonest = {0};
    struct backfill_start first_leader = {.wait = LONGEST_ESTIMATE};
    list_each(worker, &leader->host->members, struct worker, member.entry) {
        if (!gang_admits(needs, leader, worker, GANG_SOON))
            continue;
        struct backfill_start idle = time_until_idle(worker, scheduler->now);
        add_gpu(&soonest, needs->gpus, worker->device_id, idle);
        if (idle.wait < first_leader.wait && needs_can_be_met(needs, worker))
            first_leader = idle;
    }
    if (soonest.count < needs->gpus)
        return (struct backfill_start){.wait = LONGEST_ESTIMATE};
    struct backfill_start last_member = soonest.gpus[needs->gpus - 1].idle;
    return first_leader.wait > last_member.wait ? first_leader : last_member;
}

bool gang_backfill_is_spare(const struct needs *needs, const struct worker *leader,
                            const struct needs *filler, const struct worker *worker)
{
    if (needs_make_cpu_task(filler, worker))
        return true;
    if (filler->gpus) /* its members are not known yet */
        return strcmp(worker->device, leader->device) != 0 && filler->workers.count == 0 &&
               needs->workers.count == 0;
    if (!gang_admits(needs, leader, worker, GANG_SOON))
        return true;

    /* The gang may be waiting for something else, with more GPUs idle than it needs. */
    return worker != leader && gang_admits(needs, leader, worker, GANG_NOW) &&
           gang_size(needs, leader, GANG_NOW) > needs->gpus;
}
