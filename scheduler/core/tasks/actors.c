/*
 * A handle is an ordinary inline buffer. So futures, names and the tasks that read it keep its
 * actor alive by the usual rules, and graph/gc.h ends the actor once they have all gone.
 */
#include "scheduler/core/tasks/actors.h"

#include "proto/codec/handle.h"
#include "scheduler/core/data/announce.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"

/* ---- Handles ---- */

void actors_add(struct scheduler *scheduler, struct client *client,
                const struct msg_start_actor *message)
{
    struct task *handle = task_create(scheduler, client, message->actor, 1);
    handle->cancel_if_unwanted = true;
    buffer_describe(handle->outputs, message->handle.size, message->layout, message->handle);
    actor_create(scheduler, handle, message);
}

bool actors_on_start_actor(struct scheduler *scheduler, struct client *client,
                           const struct msg_start_actor *message, struct error *err)
{
    if (!handle_is_well_formed(message->handle) || message->layout.size > LAYOUT_LIMIT ||
        message->concurrency > ACTOR_CONCURRENCY_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "an actor breaks a limit");
    if (!client_use_ids(client, message->actor, 1, err))
        return false;
    actors_add(scheduler, client, message);
    return true;
}

/*
 * A handle's bytes are given out only once it is ready. But it is pending again after a restart, if
 * the journal lacks the end of its constructor.
 */
static bool is_live_handle(const struct buffer *buffer, struct span handle)
{
    return buffer->task->actor && !buffer->failure && buffer->state != BUFFER_COLLECTED &&
           span_equal(buffer->value, handle);
}

/* If there is no such actor, the client gets a failed buffer, on which its calls then fail. */
bool actors_on_attach(struct scheduler *scheduler, struct client *client,
                      const struct msg_attach *request, struct error *err)
{
    if (!handle_is_well_formed(request->handle))
        return fail(err, TREADLE_PROTOCOL, "an actor's handle is malformed");
    if (!client_use_ids(client, request->request, 1, err))
        return false;

    struct buffer *buffer = buffer_by_id(scheduler, handle_actor(request->handle));
    if (buffer && is_live_handle(buffer, request->handle)) {
        alias_create_for_client(buffer, client, request->request);
        if (buffer->state == BUFFER_READY && scheduler->phase == PHASE_RUNNING)
            announce_ready(scheduler, buffer, &client->peer, request->request);
        return true;
    }
    struct span name = handle_name(request->handle);
    fail_task(scheduler, task_create(scheduler, client, request->request, 1), NULL,
              TREADLE_CANCELLED, "the actor %.*s has ended, or is another cluster's",
              (int)name.size, (const char *)name.data);
    return true;
}

void actors_cancel(struct scheduler *scheduler, struct actor *actor)
{
    struct failure *failure =
        failure_from_message(&(struct msg_failed){.status = TREADLE_CANCELLED,
                                                  .task = actor->handle->id,
                                                  .function = actor->name,
                                                  .worker = "",
                                                  .message = "the actor has been cancelled"});
    fail_actor_with(scheduler, actor, failure);
    failure_release(failure);
}

/* ---- Keepers ---- */

void actors_on_keep_actor(struct scheduler *scheduler, struct client *client,
                          const struct msg_keep_actor *message)
{
    const struct buffer *buffer = alias_resolve(scheduler, client, message->actor);
    struct actor *actor = buffer ? buffer->task->actor : NULL;
    if (!actor)
        return;
    struct client *keeper = client->family.root->peer.has_session ? client->family.root : client;
    vec_each(id, &actor->keepers)
        if (*id == keeper->peer.id)
            return;
    must(vec_push(&actor->keepers, keeper->peer.id));
    keeper->family.keeps_actors = true;
}

void actors_forget_keeper(struct scheduler *scheduler, const struct client *client)
{
    if (!client->family.keeps_actors)
        return;
    list_each(actor, &scheduler->actors->all, struct actor, entry) {
        size_t count = 0;
        vec_each(id, &actor->keepers)
            if (*id != client->peer.id)
                actor->keepers.items[count++] = *id;
        actor->keepers.count = count;
        gc_check_buffer(scheduler, actor->handle->outputs);
    }
}

/* ---- Lives and calls ---- */

/* Returns false, having failed the task, if the actor cannot take it. */
static bool check_actor(struct scheduler *scheduler, struct task *task, const struct task *handle)
{
    const struct actor *actor = handle->actor;
    const struct function *function = task->function;
    struct failure *death = actor ? actor->failure : handle->outputs->failure;
    if (death)
        fail_task_with(scheduler, task, death);
    else if (!actor)
        fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its actor has ended, or is not one");
    else if (function->is_command || is_python(&function->definition.message) != actor->is_python)
        fail_task(scheduler, task, NULL, TREADLE_INVALID, "the actor %s can run only %s functions",
                  actor->name, actor->is_python ? "Python" : "C");
    return task->state != TASK_ENDED;
}

void actors_add_task(struct scheduler *scheduler, struct task *task, const struct task *handle,
                     const struct msg_submit *submit)
{
    if (handle && !check_actor(scheduler, task, handle))
        return;
    if (!handle || submit->is_life) {
        instance_create(task, handle ? handle->actor : NULL, submit->home);
    } else if (task->client->has_missed_recovery) {
        fail_task(scheduler, task, NULL, TREADLE_LOST,
                  "the scheduler has restarted, and gone on without its client, so the call may "
                  "have run");
    } else {
        task->is_unrepeatable = true;
        task->retries_left = 0;
        call_create(task, handle->actor, submit->parent);
    }
}
