/*
 * Most buffers only ever have one replica, on the worker that made them. That one is the buffer's
 * `origin`, and needs no entry in its worker's map.
 */
#include "scheduler/core/data/replicas.h"

#include "scheduler/core/data/announce.h"
#include "scheduler/core/data/spread.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

static struct replica *create_replica(struct buffer *buffer, struct worker *worker,
                                      bool is_made_on_host)
{
    assert(!replica_on(buffer, worker));
    struct replica *replica = NEW(struct replica);
    *replica =
        (struct replica){.buffer = buffer, .worker = worker, .is_made_on_host = is_made_on_host};
    if (buffer->state == BUFFER_PENDING)
        buffer->origin = replica;
    else
        must(map_put(&worker->copies, buffer_id(buffer), replica));
    list_push_back(&worker->replicas, &replica->worker_entry);
    worker->replica_count++;
    worker->host_object_bytes += replica_host_bytes(replica);
    return replica;
}

static void count_as_present(struct replica *replica)
{
    replica->is_present = true;
    replica->worker->stored_bytes += buffer_pool_bytes(replica->buffer);
    list_push_front(&replica->buffer->replicas, &replica->buffer_entry);
}

static void stop_counting_as_incoming(struct scheduler *scheduler, struct replica *replica)
{
    assert(!replica->is_present && replica->worker->incoming_bytes >= replica->buffer->size);
    replica->worker->incoming_bytes -= replica->buffer->size;
    spread_leave(scheduler, replica);
}

/* ---- Adding ---- */

void replicas_add_present(struct buffer *buffer, struct worker *worker)
{
    count_as_present(create_replica(buffer, worker, /* is_made_on_host */ false));
}

void replicas_add_outputs(struct task *task, struct worker *worker)
{
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, worker);
    task_each_output(output, task)
        count_as_present(create_replica(output, worker, is_cpu_task));
}

struct replica *replicas_add_incoming(struct buffer *buffer, struct worker *worker)
{
    struct replica *replica = create_replica(buffer, worker, /* is_made_on_host */ false);
    worker->incoming_bytes += buffer->size;
    spread_join(replica);
    return replica;
}

void replicas_mark_present(struct scheduler *scheduler, struct replica *replica)
{
    stop_counting_as_incoming(scheduler, replica);
    count_as_present(replica);
    worker_wake(scheduler, replica->worker);
}

void replicas_provide(struct scheduler *scheduler, struct buffer *buffer, struct worker *worker)
{
    assert(buffer->state == BUFFER_READY);
    if (replica_on(buffer, worker))
        return;
    updates_flush(worker); /* the drop of an earlier replica must come first */
    if (buffer_is_inline(buffer)) {
        replicas_add_present(buffer, worker);
        announce_ready(scheduler, buffer, &worker->peer, buffer_id(buffer));
    } else {
        replicas_add_incoming(buffer, worker);
        spread_advance(scheduler, buffer);
    }
}

/* ---- Removing ---- */

/* Whether the memory that a replica takes may be what keeps its worker from taking a task. */
static bool may_hold_up_worker(const struct replica *replica)
{
    const struct worker *worker = replica->worker;
    if (buffer_is_inline(replica->buffer))
        return false;
    return worker->dispatch.has_refused || worker->attempt_count == 0 || !replica->is_present;
}

void replicas_remove(struct scheduler *scheduler, struct replica *replica)
{
    struct worker *worker = replica->worker;
    struct buffer *buffer = replica->buffer;
    if (replica->is_present) {
        assert(worker->stored_bytes >= buffer_pool_bytes(buffer));
        worker->stored_bytes -= buffer_pool_bytes(buffer);
        list_remove(&replica->buffer_entry);
    } else {
        stop_counting_as_incoming(scheduler, replica);
    }
    if (buffer->origin == replica)
        buffer->origin = NULL;
    else
        map_remove(&worker->copies, buffer_id(buffer));
    if (may_hold_up_worker(replica))
        worker_wake(scheduler, worker);
    worker->replica_count--;
    worker->host_object_bytes -= replica_host_bytes(replica);
    list_remove(&replica->worker_entry);
    free(replica);
}

void replicas_drop(struct scheduler *scheduler, struct replica *replica)
{
    updates_drop(scheduler, replica->worker, buffer_id(replica->buffer));
    replicas_remove(scheduler, replica);
}

static void drop_list(struct scheduler *scheduler, struct list *replicas)
{
    list_each(replica, replicas, struct replica, buffer_entry)
        replicas_drop(scheduler, replica);
}

void replicas_drop_all(struct scheduler *scheduler, struct buffer *buffer)
{
    if (buffer->spread)
        drop_list(scheduler, &buffer->spread->waiting);
    if (buffer->spread) /* it is freed with its last replica */
        drop_list(scheduler, &buffer->spread->fetching);
    drop_list(scheduler, &buffer->replicas);
    assert(!buffer->spread && !buffer->origin);
}
