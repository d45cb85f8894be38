/* Counts the scheduler's records afresh, and compares that with its running totals. */
#include "scheduler/core/internal.h"
#include "tests/simulator/books.h"

static const char *attempts_flaw(const struct worker *worker)
{
    uint64_t count = 0, time = 0, promised = 0, share = 0, movable = 0, licences = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        const struct task *task = attempt->task;
        INSIST(!task || (task->attempt == attempt && task->state == TASK_ASSIGNED));
        INSIST(!task || (attempt->can_start == (task->missing == 0) && can_run(task, worker)));
        count++;
        time += attempt->expected_time;
        promised += attempt->expected_growth;
        share += attempt->can_start ? attempt->share : 0;
        movable += !list_is_empty(&attempt->movable_entry);
        licences += attempt->kind ? attempt->kind->resources.list.count : 0;
    }
    INSIST(count == worker->attempt_count && time == worker->queued_time);
    INSIST(promised == worker->promised_bytes && share == worker->busy_share);
    INSIST(movable == worker->movable_count);
    vec_each(resource, &worker->resources.list)
        INSIST(resource->taken == licences && licences <= resource->amount);
    return NULL;
}

static const char *replicas_flaw(const struct worker *worker)
{
    uint64_t count = 0, stored = 0, incoming = 0;
    list_each(replica, &worker->replicas, struct replica, worker_entry) {
        INSIST(replica_on(replica->buffer, worker) == replica);
        INSIST(replica->is_present || replica->buffer->spread);
        count++;
        *(replica->is_present ? &stored : &incoming) += pool_bytes_of(replica->buffer);
    }
    INSIST(count == worker->replica_count);
    INSIST(stored == worker->stored_bytes && incoming == worker->incoming_bytes);
    return NULL;
}

static const char *task_flaw(const struct task *task)
{
    uint32_t missing = 0;
    for (uint32_t i = 0; task->state != TASK_ENDED && i < task->input_count; i++) {
        INSIST(task->inputs[i].is_missing || task->inputs[i].buffer->state != BUFFER_PENDING);
        missing += task->inputs[i].is_missing;
    }
    INSIST(task->state == TASK_ENDED || missing == task->missing);
    INSIST((task->state == TASK_QUEUED) == (task->queue != NULL));
    INSIST(task->state != TASK_WAITING || task->missing > 0 || !task->function);
    bool is_wanted = false;
    for (uint32_t i = 0; i < task->output_count; i++) {
        const struct buffer *buffer = &task->outputs[i];
        INSIST(buffer->state != BUFFER_READY || buffer_is_inline(buffer) ||
               !list_is_empty(&buffer->replicas) || !buffer->is_held);
        INSIST(buffer->state != BUFFER_READY || buffer->is_held ||
               !list_is_empty(&buffer->consumers) || !list_is_empty(&buffer->aliases) ||
               (stays_for_lineage(buffer) && task->references > 1));
        is_wanted |= buffer->is_held || !list_is_empty(&buffer->consumers);
    }
    INSIST(is_wanted || !task->cancel_if_unwanted || task->state == TASK_ENDED ||
           task->references > task->output_count + 1);
    return NULL;
}

/* No worker may be idle beside a task that it could take, unless it waits for memory to drain. */
static const char *idleness_flaw(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker->attempt_count > 0 || is_away(worker) || worker->recalled_for ||
        worker->draining > 0)
        return NULL;
    list_each(queue, &worker->queues, struct queue, entry)
        INSIST(!is_admissible(scheduler, queue_first(queue), worker));
    list_each(queue, &scheduler->shared, struct queue, entry)
        INSIST(!is_admissible(scheduler, queue_first(queue), worker));
    return NULL;
}

const char *scheduler_flaw(const struct scheduler *scheduler, bool should_be_empty)
{
    const char *flaw;
    if (scheduler->phase != PHASE_RUNNING)
        return should_be_empty ? "it has never recovered" : NULL;
    uint64_t lineage_size = 0;
    list_each(task, &scheduler->lineage.retained, struct task, queue_entry)
        lineage_size += task->lineage_size;
    INSIST(lineage_size == scheduler->lineage.size &&
           lineage_size <= scheduler->options.lineage_limit);
    INSIST(!should_be_empty || scheduler->record_count + scheduler->recorder.promises.count == 0);
    INSIST(!should_be_empty || (!scheduler->locks && list_is_empty(&scheduler->demands.kinds)));
    list_each(worker, &scheduler->workers, struct worker, entry) {
        if ((flaw = attempts_flaw(worker)) || (flaw = replicas_flaw(worker)) ||
            (flaw = idleness_flaw(scheduler, worker)))
            return flaw;
        INSIST(!should_be_empty || worker->replica_count + worker->backlog + worker->draining == 0);
    }
    map_each(peer, &scheduler->peers, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            list_each(task, &CONTAINER_OF(peer, struct client, peer)->tasks, struct task,
                      client_entry)
                if ((flaw = task_flaw(task)))
                    return flaw;
    INSIST(!should_be_empty || scheduler->buffers.count + scheduler->attempts.count +
                                       scheduler->unfinished_count + scheduler->busy_clients ==
                                   0);
    return NULL;
}
