/*
 * Buffers are checked whenever something stops wanting them, and tasks are reference counted. The
 * graph has no cycles, so nothing else is needed.
 */
#include "scheduler/core/graph/gc.h"

#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/data/replicas.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/family.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

#include <assert.h>

/* ---- Cancelling ---- */

static bool is_referred_to(const struct buffer *buffer)
{
    const struct actor *actor = buffer->task->actor;
    if (actor && (actor->call_count > 0 || actor->keepers.count > 0))
        return true;
    return buffer->is_held || !list_is_empty(&buffer->consumers) ||
           !list_is_empty(&buffer->aliases);
}

/*
 * Moves `wanted_output` on to an output that is wanted, or returns false if none is. The search
 * starts where the last one stopped, so releasing all the outputs takes linear time.
 */
static bool find_wanted_output(struct task *task)
{
    for (uint32_t i = 0; i < task->output_count; i++) {
        if (is_referred_to(&task->outputs[task->wanted_output]))
            return true;
        task->wanted_output = (task->wanted_output + 1) % task->output_count;
    }
    return false;
}

/* ---- Actors ---- */

static bool has_rank_with_handle(const struct group *group)
{
    group_each_rank(rank, group)
        if (rank->instance && rank->instance->actor)
            return true;
    return false;
}

/* The actors of a group cannot end one by one, so each waits for the last handle. */
static void end_actor(struct scheduler *scheduler, struct actor *actor)
{
    list_each(instance, &actor->instances, struct instance, entry) {
        struct task *life = instance->life;
        instance_detach(instance);
        if (!life->group || !has_rank_with_handle(life->group))
            fail_task(scheduler, life, NULL, TREADLE_CANCELLED, "its actor has no handle any more");
    }
    actor_destroy(actor);
}

/* A family whose program has ended may have been staying for the reference that has just gone. */
static void review_family_of(struct scheduler *scheduler, const struct actor *actor)
{
    const struct instance *instance = list_first(&actor->instances, struct instance, entry);
    struct client *root = instance ? instance->life->task_class->client : NULL;
    if (root && root->family.is_lingering)
        family_review_soon(scheduler, root);
}

/* ---- Collecting ---- */

static void cancel_if_unwanted(struct scheduler *scheduler, struct task *task)
{
    if (!task->cancel_if_unwanted)
        return;
    /* If a revived task failed, the retained tasks that have read it could not be run again. */
    bool has_retained_readers = task->references > task->output_count + 1;
    if (has_retained_readers || find_wanted_output(task))
        return;
    if (task->actor) /* first, since the failure of a handle would be its whole group's */
        end_actor(scheduler, task->actor);
    fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "nothing wants its outputs");
}

void gc_check_buffer(struct scheduler *scheduler, struct buffer *buffer)
{
    struct task *task = buffer->task;
    if (task->actor)
        review_family_of(scheduler, task->actor);
    if (buffer->state == BUFFER_COLLECTED || is_referred_to(buffer))
        return;
    if (buffer->state == BUFFER_PENDING) {
        cancel_if_unwanted(scheduler, task);
        return;
    }
    bool is_task_needed = task->references > 1;
    if (is_task_needed && buffer->state == BUFFER_READY && buffer_stays_for_lineage(buffer))
        return;

    if (task->actor)
        end_actor(scheduler, task->actor);
    replicas_drop_all(scheduler, buffer);
    id_map_remove(&scheduler->tasks->buffers, buffer_id(buffer));
    buffer->state = BUFFER_COLLECTED;
    if (is_task_needed)
        client_copies_demote(scheduler, task);
    gc_unreference_task(scheduler, task);
}

void gc_unreference_task(struct scheduler *scheduler, struct task *task)
{
    assert(task->references > 0);
    task->references--;
    if (task->state != TASK_ENDED) {
        cancel_if_unwanted(scheduler, task);
    } else if (task->references == 1 && buffer_stays_for_lineage(task->outputs)) {
        gc_check_buffer(scheduler, task->outputs); /* the put's last reader has left the lineage */
    } else if (task->references == 0 && task->is_retained) {
        lineage_forget(scheduler, task);
    } else if (task->references == 0) {
        client_copies_discard(scheduler, task);
        task_destroy(scheduler, task);
    }
}

void gc_unreference_inputs(struct scheduler *scheduler, const struct task *task)
{
    for (uint32_t i = 0; i < task->input_count; i++)
        gc_unreference_task(scheduler, task->inputs[i].buffer->task);
}

void gc_clear_forgotten(struct scheduler *scheduler, size_t budget)
{
    struct list *forgotten = &scheduler->lineage->forgotten;
    for (; budget > 0 && !list_is_empty(forgotten); budget--) {
        struct task *task = list_pop(forgotten, struct task, entry);
        gc_unreference_inputs(scheduler, task);
        task_strip(task);
        gc_unreference_task(scheduler, task);
    }
}

/* ---- Letting go ---- */

void gc_remove_alias(struct scheduler *scheduler, struct alias *alias)
{
    list_remove(&alias->entry);
    gc_check_buffer(scheduler, alias->buffer);
    free(alias);
}

void gc_release_buffer(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct alias *alias = map_remove(&client->aliases, id);
    if (alias) {
        gc_remove_alias(scheduler, alias);
        return;
    }
    struct buffer *buffer = alias_resolve(scheduler, client, id);
    if (buffer) {
        buffer->is_held = false;
        gc_check_buffer(scheduler, buffer);
    }
}

void gc_abandon_task(struct scheduler *scheduler, struct task *task)
{
    fail_task(scheduler, task, NULL, TREADLE_CANCELLED, "its client has left");
    lineage_forget(scheduler, task);
    client_copies_discard(scheduler, task);
    if (task->put)
        task->put->is_in_call = false;
    task_leave_client(scheduler, task);

    task->references++; /* so that collecting an output does not free the task under this loop */
    task_each_output(output, task) {
        output->is_held = false;
        gc_check_buffer(scheduler, output);
    }
    gc_unreference_task(scheduler, task);
}
