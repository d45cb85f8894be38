/* Every task passes through conclude_task() here, once for each time that it is opened. */
#include "scheduler/core/tasks/completion.h"

#include "scheduler/core/data/announce.h"
#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/prefetch.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/monitor/client_stats.h"
#include "scheduler/core/steps/steps.h"
#include "scheduler/core/tasks/consumers.h"
#include "scheduler/core/tasks/demands.h"

#include <assert.h>

enum {
    PREFETCHED_INPUTS = 4
};

static void disconnect_input(struct scheduler *scheduler, struct edge *edge)
{
    struct buffer *input = edge->buffer;
    bool was_next_reader = input->consumers.next == &edge->entry;
    consumers_remove_edge(scheduler, edge);
    if (was_next_reader && (input->is_held || !list_is_empty(&input->consumers)))
        updates_forecast_to_holders(scheduler, input);
    gc_check_buffer(scheduler, input);
}

void completion_drop_inputs(struct scheduler *scheduler, struct task *life)
{
    for (uint32_t i = 0; i < life->input_count; i++)
        disconnect_input(scheduler, &life->inputs[i]);
    free(life->inputs);
    life->inputs = NULL;
    life->input_count = life->missing_count = life->unplaced_count = 0;
}

static void leave_actor(struct scheduler *scheduler, struct task *task)
{
    if (task->instance) {
        struct client *root = task->task_class->client;
        if (root && root->family.is_lingering)
            family_review_soon(scheduler, root);
        instance_destroy(task->instance);
        return;
    }
    struct actor *actor = task->call->actor;
    call_destroy(scheduler, task->call);
    if (actor->call_count == 0)
        gc_check_buffer(scheduler, actor->handle->outputs);
}

/* Lets go of all that an ended task no longer needs. It may free the task. */
static void conclude_task(struct scheduler *scheduler, struct task *task)
{
    assert(task->state == TASK_ENDED && !task->attempt && !task->queue);
    steps_on_concluded(scheduler, task);
    client_stats_on_concluded(scheduler, task);
    if (task->instance || task->call)
        leave_actor(scheduler, task);
    if (task->task_class)
        demands_remove(scheduler, task->task_class);
    if (task->group)
        group_remove_rank(scheduler, task);

    for (uint32_t i = 0; i < min_u64(task->input_count, PREFETCHED_INPUTS); i++)
        prefetch(task->inputs[i].buffer, sizeof(struct buffer));
    bool has_entered_lineage = lineage_retain(scheduler, task);
    for (uint32_t i = 0; i < task->input_count; i++)
        disconnect_input(scheduler, &task->inputs[i]);
    if (!has_entered_lineage)
        task_strip(task);

    task_each_output(output, task)
        gc_check_buffer(scheduler, output);
    task_close(scheduler, task);
    gc_unreference_task(scheduler, task);
}

void completion_succeed(struct scheduler *scheduler, struct task *task)
{
    assert(task->state != TASK_ENDED && !task->attempt);
    RECORD(scheduler, succeeded, .task = task->id);
    queue_remove(scheduler, task);
    task->state = TASK_ENDED;
    task_each_output(output, task) {
        assert(output->state == BUFFER_PENDING);
        output->state = BUFFER_READY;
        replication_publish(scheduler, output);
        if (!list_is_empty(&output->consumers))
            updates_forecast_to_holders(scheduler, output);
    }

    /* In reverse, so that the consumers of the first output end up in front. */
    for (uint32_t i = task->output_count; i-- > 0;)
        consumers_notify(scheduler, &task->outputs[i]);
    conclude_task(scheduler, task);
}

static void fail_buffer(struct scheduler *scheduler, struct buffer *buffer)
{
    assert(buffer->failure);
    buffer->state = BUFFER_FAILED;
    client_copies_discard(scheduler, buffer->task);
    consumers_notify(scheduler, buffer);
    replicas_drop_all(scheduler, buffer);
    announce_outcome(scheduler, buffer);
}

void completion_lose_buffer(struct scheduler *scheduler, struct buffer *buffer,
                            struct failure *failure)
{
    assert(buffer->state == BUFFER_READY);
    buffer->failure = failure_retain(failure);
    journal_log_failure(scheduler, buffer);
    lineage_forget(scheduler, buffer->task);
    fail_buffer(scheduler, buffer);
}

void completion_spread_failures(struct scheduler *scheduler, size_t budget)
{
    for (; budget > 0 && failing_has_tasks(scheduler); budget--) {
        struct task *task = failing_pop(scheduler);
        task_each_output(output, task)
            fail_buffer(scheduler, output);
        conclude_task(scheduler, task);
    }
}
