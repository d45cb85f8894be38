/*
 * A claim gives way to the tasks that go before its group anyway, which a fair share cannot let
 * them do for long. It also lets in those that are known to end before the group was first expected
 * to start. That time never moves, so wrong estimates cannot starve the group.
 */
#include "scheduler/core/policy/claims.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

bool claims_goes_before(const struct task *a, const struct task *b, enum processor processor)
{
    const struct client *a_root = a->task_class->client, *b_root = b->task_class->client;
    if (a_root == b_root)
        return a->priority != b->priority ? a->priority > b->priority : a->sequence < b->sequence;
    struct tree_key a_rank = client_rank(a_root, processor, a->sequence);
    struct tree_key b_rank = client_rank(b_root, processor, b->sequence);
    return tree_key_precedes(&a_rank, &b_rank);
}

/* A running rank may be waiting for a peer, which in turn waits for the task that is kept out. */
static bool may_close_circle(const struct scheduler *scheduler, const struct group *group)
{
    if (scheduler->groups->waiting_rank_count == 0)
        return false;
    vec_each(worker, &group->claim.workers)
        if ((*worker)->rank_count > 0)
            return true;
    return false;
}

/* Whether the task, on `worker`, would take anything that a rank needs on `claimed`. */
static bool competes(const struct needs *needs, const struct worker *worker,
                     const struct needs *rank_needs, const struct worker *claimed)
{
    if (needs_draw_on_host(needs, worker) &&
        (needs->gpus || !host_amounts_are_zero(needs_held_on(rank_needs, claimed))))
        return true;
    if (worker != claimed)
        return false;
    bool are_both_on_device =
        !needs_make_cpu_task(needs, worker) && !needs_make_cpu_task(rank_needs, worker);
    return are_both_on_device ||
           (needs->resources.list.count > 0 && rank_needs->resources.list.count > 0);
}

static bool would_delay(const struct scheduler *scheduler, const struct task *task,
                        const struct worker *worker, const struct worker *claimed)
{
    const struct group *group = claimed->claimed_by;
    if (!group)
        return false;
    const struct task *rank = group->ranks[0];
    const struct needs *rank_needs = &rank->task_class->needs;
    if (!competes(&task->task_class->needs, worker, rank_needs, claimed) ||
        claims_goes_before(task, rank, needs_processor_on(rank_needs, claimed)))
        return false;
    uint64_t duration = task->instance ? 0 : task->function->mean_duration;
    bool ends_in_time =
        duration > 0 && scheduler->now + worker->queued_time + duration <= group->claim.start_by;
    return !ends_in_time && !may_close_circle(scheduler, group);
}

const struct group *claims_find_delayed(const struct scheduler *scheduler, const struct task *task,
                                        const struct worker *worker)
{
    if (worker_is_stuck(worker)) /* its attempts may never end unless this task frees memory */
        return NULL;
    if (!needs_draw_on_host(&task->task_class->needs, worker))
        return would_delay(scheduler, task, worker, worker) ? worker->claimed_by : NULL;
    list_each(claimed, &worker->host->members, struct worker, member.entry)
        if (would_delay(scheduler, task, worker, claimed))
            return claimed->claimed_by;
    return NULL;
}
