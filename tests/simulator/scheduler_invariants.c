/* Counts the scheduler's records afresh, and compares that with its running totals. */
#include "tests/simulator/scheduler_invariants.h"

#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/requests/pending_replies.h"
#include "scheduler/core/tasks/placement.h"
#include "tests/simulator/invariants.h"

/* Adds what those attempts keep of the host to `held`. */
static const char *check_aside(const struct worker *worker, struct host_amounts *held)
{
    uint64_t count = 0, waiter_count = 0;
    list_each(attempt, &worker->aside, struct attempt, entry) {
        REQUIRE(attempt->is_aside && list_is_empty(&attempt->movable_entry));
        REQUIRE(!attempt->task || attempt->task->attempt == attempt);
        count++;
        waiter_count += attempt_is_waiting(attempt);
        held->cpus += attempt->held.cpus;
        held->memory += attempt->held.memory;
    }
    REQUIRE(count == worker->aside_count && waiter_count == worker->waiter_count);
    return NULL;
}

/* The only resource in the simulator is a licence. */
static const char *check_attempts(const struct worker *worker)
{
    uint64_t count = 0, time = 0, promised = 0, share = 0, movable = 0, licences = 0;
    uint64_t cpu_count = 0, cpu_promised = 0;
    struct host_amounts held = {0};
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        const struct task *task = attempt->task;
        if (task) {
            REQUIRE(task->attempt == attempt && task->state == TASK_ASSIGNED);
            REQUIRE(attempt->can_start == (task->missing_count == 0));
            REQUIRE(placement_can_run(task, worker));
        }
        count++;
        held.cpus += attempt->held.cpus;
        held.memory += attempt->held.memory;
        if (attempt->is_cpu_task) {
            cpu_count++;
            cpu_promised += attempt->expected_growth;
        } else {
            time += attempt->expected_time;
            promised += attempt->expected_growth;
            share += attempt->can_start ? attempt->share : 0;
        }
        if (!list_is_empty(&attempt->movable_entry))
            movable++;
        if (attempt->task_class)
            vec_each(need, &attempt->task_class->needs.resources.list)
                licences += need->amount;
    }
    RETURN_IF_VIOLATED(check_aside(worker, &held));
    REQUIRE(count == worker->attempt_count && time == worker->queued_time);
    REQUIRE(promised == worker->promised_bytes && share == worker->busy_share);
    REQUIRE(cpu_count == worker->cpu_attempt_count && cpu_promised == worker->cpu_promised_bytes);
    REQUIRE(held.cpus == worker->member.held.cpus && held.memory == worker->member.held.memory);
    REQUIRE(movable == worker->movable_count);
    vec_each(resource, &worker->resources.list)
        REQUIRE(resource->taken == licences && licences <= resource->amount);
    return NULL;
}

static const char *check_replicas(const struct worker *worker)
{
    uint64_t count = 0, stored = 0, incoming = 0, host_objects = 0;
    list_each(replica, &worker->replicas, struct replica, worker_entry) {
        REQUIRE(replica_on(replica->buffer, worker) == replica);
        REQUIRE(replica->is_present || replica->buffer->spread);
        count++;
        host_objects += replica_host_bytes(replica);
        if (replica->is_present)
            stored += buffer_pool_bytes(replica->buffer);
        else
            incoming += buffer_pool_bytes(replica->buffer);
    }
    REQUIRE(count == worker->replica_count && host_objects == worker->host_object_bytes);
    REQUIRE(stored == worker->stored_bytes && incoming == worker->incoming_bytes);
    return NULL;
}

/*
 * No worker may be idle beside a task that it could take, unless it waits for memory to be freed.
 */
static const char *check_idleness(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker->attempt_count > 0 || worker_is_away(worker) || worker->recalled_for ||
        worker->freeing_bytes > 0)
        return NULL;
    /* The gap before a reserved start changes with time, and is looked at only now and then. */
    if (!list_is_empty(&worker->member.reservations) ||
        !list_is_empty(&worker->host->reservations) || worker->host->claimed_count > 0)
        return NULL;
    list_each(queue, &worker->queues, struct queue, entry)
        REQUIRE(!admission_allows(scheduler, queue_first(queue), worker));
    list_each(queue, &scheduler->queues->shared, struct queue, entry)
        REQUIRE(!admission_allows(scheduler, queue_first(queue), worker));
    return NULL;
}

static const char *check_inputs(const struct task *task)
{
    if (task->state == TASK_ENDED)
        return NULL;
    uint32_t missing = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        REQUIRE(task->inputs[i].is_missing || task->inputs[i].buffer->state != BUFFER_PENDING);
        if (task->inputs[i].is_missing)
            missing++;
    }
    REQUIRE(missing == task->missing_count);
    return NULL;
}

/* A ready buffer is neither lost while its client holds it, nor kept when nothing wants it. */
static const char *check_outputs(const struct task *task)
{
    bool is_called = task->actor && task->actor->call_count > 0;
    bool is_any_wanted = false;
    task_each_output(output, task) {
        bool is_wanted = output->is_held || !list_is_empty(&output->consumers) || is_called;
        if (is_wanted)
            is_any_wanted = true;
        if (output->state != BUFFER_READY)
            continue;
        REQUIRE(buffer_is_inline(output) || !list_is_empty(&output->replicas) || !output->is_held);
        REQUIRE(is_wanted || !list_is_empty(&output->aliases) ||
                (buffer_stays_for_lineage(output) && task->references > 1));
    }
    bool has_retained_readers = task->references > task->output_count + 1;
    if (task->cancel_if_unwanted && task->state != TASK_ENDED)
        REQUIRE(is_any_wanted || has_retained_readers);
    return NULL;
}

static const char *check_task(const struct task *task)
{
    REQUIRE((task->state == TASK_QUEUED) == (task->queue != NULL));
    REQUIRE(task->state != TASK_WAITING || task->missing_count > 0 || task->put || task->actor ||
            task->call || task->group);
    RETURN_IF_VIOLATED(check_inputs(task));
    return check_outputs(task);
}

static const char *check_lineage(const struct scheduler *scheduler)
{
    uint64_t size = 0;
    list_each(task, &scheduler->lineage->retained, struct task, entry)
        size += task->lineage_size;
    REQUIRE(size == scheduler->lineage->size && size <= scheduler->options.lineage_limit);
    return NULL;
}

static const char *check_emptiness(const struct scheduler *scheduler)
{
    REQUIRE(scheduler->tasks->record_count == 0 && scheduler->tasks->open_count == 0);
    REQUIRE(scheduler->tasks->buffers.count == 0 && scheduler->attempts->by_id.count == 0);
    REQUIRE(list_is_empty(&scheduler->actors->all) && scheduler->groups->by_id.count == 0);
    REQUIRE(scheduler->groups->waiting_rank_count == 0);
    REQUIRE(scheduler->fair_share->busy_clients == 0 && pending_replies_count(scheduler) == 0);
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        REQUIRE(worker->replica_count == 0 && worker->backlog == 0 && worker->freeing_bytes == 0);

    struct bytes lock_requests = {0};
    locks_write_snapshot(scheduler, &lock_requests);
    REQUIRE(lock_requests.size == 0);
    return NULL;
}

const char *scheduler_invariants_check(const struct scheduler *scheduler, bool should_be_empty)
{
    if (scheduler->phase != PHASE_RUNNING)
        return should_be_empty ? "it has never recovered" : NULL;
    RETURN_IF_VIOLATED(check_lineage(scheduler));
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        RETURN_IF_VIOLATED(check_attempts(worker));
        RETURN_IF_VIOLATED(check_replicas(worker));
        RETURN_IF_VIOLATED(check_idleness(scheduler, worker));
    }
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        const struct client *client = client_of_peer(peer);
        if (client)
            list_each(task, &client->tasks, struct task, client_entry)
                RETURN_IF_VIOLATED(check_task(task));
    }
    return should_be_empty ? check_emptiness(scheduler) : NULL;
}
