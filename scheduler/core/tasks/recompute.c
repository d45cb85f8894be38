/*
 * Before anything is revived, a walk goes up the lineage from the lost buffer, to check that every
 * path ends at data that still exists. The walk has its own stack, since a lineage may be very
 * deep. A task that has passed the check is marked, so one loss of many buffers checks each task
 * once.
 */
#include "scheduler/core/tasks/recompute.h"

#include "proto/messages/ids.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/put.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/revive.h"

#include <assert.h>

/* A buffer that must be made again, and how many inputs of its task have been checked. */
struct frame {
    struct buffer *buffer;
    uint32_t checked_inputs;
};

/* From the lost buffer, at the bottom, to the buffer that is being checked. */
typedef VEC(struct frame) walk_path;

/* ---- Walking ---- */

static bool can_run_again(const struct task *task)
{
    const struct put *put = task->put;
    return task->is_retained || (put && (put->has_copy || put->is_in_call));
}

static bool has_passed(const struct scheduler *scheduler, const struct task *task)
{
    return can_run_again(task) && task->checked_in_walk == scheduler->lineage->walk;
}

static bool is_obstacle(const struct buffer *buffer)
{
    const struct task *task = buffer->task;
    return buffer->failure || !can_run_again(task) || task->client->peer.has_left;
}

/* Returns true if `lost` can be made again. Otherwise the top of `path` is a buffer that cannot. */
static bool walk_lineage(struct scheduler *scheduler, struct buffer *lost, walk_path *path)
{
    path->count = 0;
    must(vec_push(path, (struct frame){.buffer = lost}));
    while (path->count > 0) {
        struct frame *top = &path->items[path->count - 1];
        struct task *task = top->buffer->task;
        if (is_obstacle(top->buffer))
            return false;
        if (has_passed(scheduler, task) || top->checked_inputs == task->input_count) {
            task->checked_in_walk = scheduler->lineage->walk;
            path->count--;
            continue;
        }
        struct buffer *input = task->inputs[top->checked_inputs++].buffer;
        if (input->failure || (revive_is_needed_for(input) && !has_passed(scheduler, input->task)))
            must(vec_push(path, (struct frame){.buffer = input}));
    }
    return true;
}

/* ---- Giving up ---- */

/* Says why a buffer cannot be made again. */
static struct failure *create_reason(const struct buffer *obstacle)
{
    const struct task *task = obstacle->task;
    uint64_t number = local_part_of_id(buffer_id(obstacle));
    struct error why;
    if (!task->client || task->client->peer.has_left)
        error_set(&why, TREADLE_LOST, "the client that made #%lu has left", number);
    else if (task->is_unrepeatable)
        error_set(&why, TREADLE_LOST,
                  "#%lu comes of an actor or a group, which is never run again for its results",
                  number);
    else if (!task->put)
        error_set(&why, TREADLE_LOST,
                  "the task that made #%lu is no longer kept (see lineage-limit)", number);
    else if (task->put->lacks_copy)
        error_set(
            &why, TREADLE_LOST,
            "it comes of put #%lu, of which its client had no room for a copy (see copy-limit)",
            number);
    else if (obstacle->state == BUFFER_READY && !revive_may_be_overwritten(obstacle))
        error_set(&why, TREADLE_LOST, "it comes of put #%lu, which is lost too", number);
    else
        error_set(&why, TREADLE_LOST, "it comes of put #%lu, which had been released", number);

    struct failure *reason = failure_create(task, NULL, &why);
    reason->is_only_a_reason = true;
    return reason;
}

/*
 * Returns the failure that is known to stand in the way, or NULL. A task is forgotten once one of
 * its outputs has met an earlier task's failure, so that failure is the cause for its others too.
 */
static struct failure *known_reason(const struct buffer *obstacle)
{
    if (obstacle->failure)
        return obstacle->failure;
    task_each_output(output, obstacle->task)
        if (output->failure && output->failure->status != TREADLE_LOST)
            return output->failure;
    return NULL;
}

/* Returns NULL if the buffer is not published. */
static const char *published_name(const struct buffer *buffer)
{
    list_each(alias, &buffer->aliases, struct alias, entry)
        if (*alias->name)
            return alias->name;
    return NULL;
}

static struct failure *create_loss(const struct buffer *lost, const struct failure *reason,
                                   const struct worker *worker, const char *how)
{
    struct error why;
    if (lost->task->put && lost->task->client)
        error_set(&why, TREADLE_LOST, "%s", how);
    else
        error_set(&why, TREADLE_LOST, "%s, and it cannot be made again: %s", how, reason->message);
    const char *name = published_name(lost);
    if (name)
        error_add_context(&why, "'%s'", name);
    return failure_create(lost->task, worker, &why);
}

static void give_up(struct scheduler *scheduler, const walk_path *path, const struct worker *worker,
                    const char *how)
{
    struct buffer *lost = path->items[0].buffer;
    const struct buffer *obstacle = path->items[path->count - 1].buffer;
    struct failure *known = known_reason(obstacle);
    struct failure *reason = known ? failure_retain(known) : create_reason(obstacle);

    /* The collected buffers on the way keep the reason, so that a later walk ends at them. */
    for (size_t i = 1; i < path->count; i++) {
        struct buffer *buffer = path->items[i].buffer;
        if (buffer->state == BUFFER_COLLECTED && !buffer->failure) {
            buffer->failure = failure_retain(reason);
            lineage_forget(scheduler, buffer->task);
        }
    }

    struct failure *failure =
        reason->is_only_a_reason ? create_loss(lost, reason, worker, how) : failure_retain(reason);
    completion_lose_buffer(scheduler, lost, failure);
    failure_release(failure);
    failure_release(reason);
}

/* ---- Deciding ---- */

/* A buffer that only failed tasks read is not wanted. It is collected when they are concluded. */
static bool is_wanted(const struct buffer *buffer)
{
    list_each(edge, &buffer->consumers, struct edge, entry)
        if (edge->consumer->state != TASK_ENDED)
            return true;
    return buffer->is_held || !list_is_empty(&buffer->aliases);
}

/* Collects a put that had kept its replicas only for the sake of the lineage. */
static void stop_keeping_for_lineage(struct scheduler *scheduler, struct buffer *lost)
{
    if (!buffer_stays_for_lineage(lost))
        return;
    lost->task->put->replica_count = 0;
    gc_check_buffer(scheduler, lost);
}

void recompute_lost(struct scheduler *scheduler, struct numbers buffer_ids,
                    const struct worker *worker, const char *how)
{
    if (scheduler->phase == PHASE_REPLAYING)
        return;
    walk_path path = {0};
    scheduler->lineage->walk++;
    for (size_t i = 0; i < buffer_ids.count; i++) {
        struct buffer *lost = buffer_by_id(scheduler, buffer_ids.items[i]);
        assert(lost);
        if (lost->state != BUFFER_READY) /* it has been dealt with along with an earlier one */
            continue;
        if (!is_wanted(lost)) {
            stop_keeping_for_lineage(scheduler, lost);
        } else if (walk_lineage(scheduler, lost, &path)) {
            revive_task(scheduler, lost->task);
        } else {
            give_up(scheduler, &path, worker, how);

            /* The tasks that have passed this walk may depend on what has just failed. */
            scheduler->lineage->walk++;
        }
    }
    vec_free(&path);
}
