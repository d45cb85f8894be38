/* As in explain.c, the reasons are worked out on request. */
#include "scheduler/core/requests/explain_actors.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/demands.h"
#include "scheduler/core/tasks/group_choice.h"

/* Returns a life of the actor if none has been constructed, and otherwise NULL. */
static const struct task *awaited_life(const struct actor *actor)
{
    const struct task *life = NULL;
    list_each(instance, &actor->instances, struct instance, entry) {
        if (instance->is_constructed)
            return NULL;
        life = instance->life;
    }
    return life;
}

static const struct task *next_call_of_caller(const struct task *task)
{
    const struct caller *caller = call_find_caller(task->call);
    return list_first(&caller->calls, struct call, entry)->task;
}

const struct task *explain_awaited_peer(const struct task *task)
{
    if (task->state != TASK_WAITING)
        return NULL;
    if (task->actor)
        return awaited_life(task->actor);
    if (task->call && next_call_of_caller(task)->missing_count > 0)
        return next_call_of_caller(task);
    if (task->call)
        return awaited_life(task->call->actor);
    if (task->group)
        group_each_rank(rank, task->group)
            if (rank->missing_count > 0)
                return rank;
    return NULL;
}

void explain_unsent_call(FILE *out, const struct task *task)
{
    const struct actor *actor = task->call->actor;
    if (next_call_of_caller(task)->missing_count > 0)
        fprintf(out, "waits behind an earlier call to the actor %s", actor->name);
    else if (awaited_life(actor))
        fprintf(out, "waits for the actor %s to be constructed", actor->name);
    else
        fprintf(out, "waits its turn: the actor %s has %zu calls to run", actor->name,
                actor->call_count);
}

void explain_unstarted_rank(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    const struct group *group = task->group;
    const struct needs *needs = &task->task_class->needs;
    if (!group->line) {
        fprintf(out, "waits for the other ranks of its group to %s",
                explain_awaited_peer(task) ? "have their inputs" : "stop");
        return;
    }
    if (demands_explain_lack(out, scheduler, needs))
        return;
    size_t size =
        group_choose(scheduler, &(struct group_search){.needs = needs, .scope = GANG_SOON}, NULL);
    if (size < group->size) {
        demands_explain_group(out, needs, size);
    } else if (group->claim.workers.count == 0) {
        fprintf(out, "waits its turn behind another group");
    } else {
        fprintf(out, "waits for the workers that its group has claimed to come free:");
        vec_each(worker, &group->claim.workers)
            fprintf(out, " %s", (*worker)->peer.name);
    }
}
