/*
 * An executor reports a task's end only once the scheduler has had the `unnest` of each of its
 * clients. So an attempt that ends while it is still a parent has crashed, or has been stopped.
 */
#include "scheduler/core/handlers/nesting.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task.h"

static void check_parent(struct scheduler *scheduler, const struct client *client)
{
    const struct attempt *parent = attempt_by_id(scheduler, client->family.parent);
    if (client->family.parent && !(parent && parent->task))
        family_on_attempt_stopped(scheduler, client->family.parent);
}

/* A client keeps its first family, even if its executor goes on to run another program's tasks. */
static bool may_join_family(const struct client *client)
{
    return client_is_root(client) && !client->has_accounts && !client->family.has_had_members;
}

void nesting_on_nest(struct scheduler *scheduler, struct client *client,
                     const struct msg_nest *nest)
{
    const struct client *submitter = client_by_id(scheduler, nest->client);
    if (submitter && submitter != client && may_join_family(client))
        family_join(client, submitter->family.root);
    if (client->family.has_parent_stopped)
        nesting_cancel_subtasks(scheduler, client);
    family_set_parent(scheduler, client, nest->attempt);
    if (scheduler->phase == PHASE_RUNNING)
        check_parent(scheduler, client);
}

void nesting_on_unnest(struct scheduler *scheduler, struct client *client,
                       const struct msg_unnest *unnest)
{
    if (unnest->has_failed || client->family.has_parent_stopped)
        nesting_cancel_subtasks(scheduler, client);
    family_set_parent(scheduler, client, 0);
}

/* An actor is left to its handles, since the parent may have given it a name. */
void nesting_cancel_subtasks(struct scheduler *scheduler, struct client *client)
{
    if (!client->family.parent)
        return;
    for (struct task *task = list_last(&client->tasks, struct task, client_entry);
         task && task->id > client->family.last_id_before;
         task = list_previous(&client->tasks, task, struct task, client_entry))
        if (!task->instance)
            fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its parent has been stopped");
}

void nesting_resume(struct scheduler *scheduler)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            check_parent(scheduler, client_of_peer(peer));
}
