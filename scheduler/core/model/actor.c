/* A caller's record exists for just as long as it has calls that have not been sent. */
#include "scheduler/core/model/actor.h"

#include "common/base/must.h"
#include "proto/codec/handle.h"
#include "proto/messages/ids.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/scheduler.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct actor_table *actor_table_create(void)
{
    struct actor_table *actors = NEW(struct actor_table);
    list_init(&actors->all);
    list_init(&actors->offers);
    return actors;
}

void actor_table_destroy(struct actor_table *actors)
{
    assert(list_is_empty(&actors->all));
    free(actors);
}

/* ---- Actors ---- */

struct actor *actor_create(struct scheduler *scheduler, struct task *handle,
                           const struct msg_start_actor *message)
{
    struct span name = handle_name(message->handle);
    struct actor *actor = NEW(struct actor);
    *actor = (struct actor){
        .handle = handle,
        .name = must_format("%.*s", (int)name.size, (const char *)name.data),
        .concurrency = max_u64(message->concurrency, 1),
        .is_generator = message->is_generator,
        .is_python = message->is_python,
        .is_cpu_task = message->is_cpu_task,
    };
    list_init(&actor->instances);
    list_init(&actor->ready_callers);
    list_init(&actor->sent_calls);
    list_init(&actor->offer_entry);
    list_push_back(&scheduler->actors->all, &actor->entry);
    handle->actor = actor;
    return actor;
}

void actor_destroy(struct actor *actor)
{
    assert(list_is_empty(&actor->instances) && actor->call_count == 0);
    actor->handle->actor = NULL;
    list_remove(&actor->entry);
    list_remove(&actor->offer_entry);
    map_free(&actor->callers);
    vec_free(&actor->keepers);
    failure_release(actor->failure);
    free(actor->name);
    free(actor);
}

void actor_offer(struct scheduler *scheduler, struct actor *actor)
{
    if (actor && list_is_empty(&actor->offer_entry))
        list_push_back(&scheduler->actors->offers, &actor->offer_entry);
}

/* ---- Instances ---- */

void instance_create(struct task *life, struct actor *actor, const char *home)
{
    struct instance *instance = NEW(struct instance);
    *instance = (struct instance){
        .actor = actor, .life = life, .home = *home ? must_copy_text(home) : NULL};
    list_init(&instance->entry);
    if (actor)
        list_push_back(&actor->instances, &instance->entry);
    life->instance = instance;
}

void instance_detach(struct instance *instance)
{
    list_remove(&instance->entry);
    instance->actor = NULL;
}

void instance_destroy(struct instance *instance)
{
    assert(!instance->actor);
    instance->life->instance = NULL;
    free(instance->home);
    free(instance);
}

struct instance *instance_by_id(const struct scheduler *scheduler, uint64_t life)
{
    const struct buffer *output = buffer_by_id(scheduler, life);
    return output ? output->task->instance : NULL;
}

bool instance_is_at_home(const struct instance *instance, const struct worker *worker)
{
    return instance->home && strcmp(instance->home, worker->peer.name) == 0;
}

/* ---- Calls ---- */

static uint64_t caller_key(const struct call *call)
{
    return call->parent ? call->parent : owner_of_id(call->task->id);
}

struct caller *call_find_caller(const struct call *call)
{
    return map_get(&call->actor->callers, caller_key(call));
}

static struct caller *find_or_create_caller(const struct call *call)
{
    struct caller *caller = call_find_caller(call);
    if (caller)
        return caller;
    caller = NEW(struct caller);
    caller->client = owner_of_id(call->task->id);
    list_init(&caller->calls);
    list_init(&caller->ready_entry);
    must(map_put(&call->actor->callers, caller_key(call), caller));
    return caller;
}

void call_create(struct task *task, struct actor *actor, uint64_t parent)
{
    struct call *call = NEW(struct call);
    *call = (struct call){.actor = actor, .task = task, .parent = parent};
    list_push_back(&find_or_create_caller(call)->calls, &call->entry);
    actor->call_count++;
    task->call = call;
}

static void offer_caller(struct scheduler *scheduler, struct actor *actor, struct caller *caller)
{
    if (list_is_empty(&caller->ready_entry))
        list_push_back(&actor->ready_callers, &caller->ready_entry);
    actor_offer(scheduler, actor);
}

void call_offer(struct scheduler *scheduler, const struct call *call)
{
    struct caller *caller = call_find_caller(call);
    if (caller)
        offer_caller(scheduler, call->actor, caller);
}

/* Takes a call out of the list that it is in. */
static void unlist_call(struct scheduler *scheduler, struct call *call)
{
    struct caller *caller = call_find_caller(call);
    list_remove(&call->entry);
    if (!caller)
        return;
    if (list_is_empty(&caller->calls)) {
        list_remove(&caller->ready_entry);
        free(map_remove(&call->actor->callers, caller_key(call)));
    } else {
        offer_caller(scheduler, call->actor, caller);
    }
}

void call_mark_sent(struct scheduler *scheduler, struct call *call)
{
    list_remove(&call_find_caller(call)->ready_entry); /* its next turn comes after the others' */
    unlist_call(scheduler, call);
    list_push_back(&call->actor->sent_calls, &call->entry);
}

/* Only calls that have come back can be ahead of it, so the search is short. */
void call_mark_unsent(struct scheduler *scheduler, struct call *call)
{
    list_remove(&call->entry);
    struct caller *caller = find_or_create_caller(call);
    struct list *successor = &caller->calls;
    list_each(other, &caller->calls, struct call, entry) {
        if (other->task->id > call->task->id) {
            successor = &other->entry;
            break;
        }
    }
    list_push_back(successor, &call->entry);
    offer_caller(scheduler, call->actor, caller);
}

void call_destroy(struct scheduler *scheduler, struct call *call)
{
    unlist_call(scheduler, call);
    call->actor->call_count--;
    call->task->call = NULL;
    free(call);
}
