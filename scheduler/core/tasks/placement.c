/*
 * A task waits at the worker that has most of its inputs. It leaves only if another worker would
 * finish it sooner, which policy/steal.h decides. A task with no inputs in any worker's memory
 * waits in a shared queue.
 *
 * A task may also *run ahead*. If all its missing inputs are being made on one worker, it is queued
 * there at once, and follows them in stream order without waiting for a round trip. A CPU task
 * on a GPU worker has no stream, so it neither runs ahead nor is followed.
 *
 * The order is depth first: a task that a result has enabled goes to the front of its queue. That
 * frees each result soon after it is made.
 */
#include "scheduler/core/tasks/placement.h"

#include "common/text/units.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/worker.h"

/* A buffer with more holders than this is about as near to one worker as to another. */
enum {
    HOLDER_SAMPLE = 4
};

struct placement {
    uint64_t round; /* numbers the counts in workers' `input_bytes`, so none has to be reset */
};

struct placement *placement_create(void)
{
    return NEW(struct placement);
}

void placement_destroy(struct placement *placement)
{
    free(placement);
}

/* ---- Finding where a task's inputs are ---- */

/* The workers that are worth comparing for one task. Any of them may be NULL. */
struct candidates {
    struct worker *most, *second_most; /* by the bytes that they hold of the task's inputs */
    struct worker *most_idle;          /* the same, among those that have nothing to do */
    struct worker *sampled; /* the least busy that has been seen to hold a widely spread input */
};

static bool holds_more(const struct worker *worker, const struct worker *other)
{
    return !other || worker->input_bytes > other->input_bytes;
}

static void count_input(const struct scheduler *scheduler, struct candidates *candidates,
                        struct worker *worker, uint64_t bytes)
{
    if (worker->input_bytes_round != scheduler->placement->round) {
        worker->input_bytes_round = scheduler->placement->round;
        worker->input_bytes = 0;
    }
    worker->input_bytes += bytes;

    if (holds_more(worker, candidates->most)) {
        candidates->second_most = candidates->most;
        candidates->most = worker;
    } else if (worker != candidates->most && holds_more(worker, candidates->second_most)) {
        candidates->second_most = worker;
    }
    bool is_idle = worker_device_attempt_count(worker) == 0 && worker->backlog == 0;
    if (is_idle && holds_more(worker, candidates->most_idle))
        candidates->most_idle = worker;
}

static void count_holders(const struct scheduler *scheduler, struct candidates *candidates,
                          const struct task *task, const struct buffer *input)
{
    struct worker *holders[HOLDER_SAMPLE + 1];
    size_t count = 0;
    list_each(replica, &input->replicas, struct replica, buffer_entry) {
        holders[count++] = replica->worker;
        if (count == COUNT_OF(holders))
            break;
    }
    for (size_t i = 0; i < count; i++) {
        struct worker *holder = holders[i];
        if (!placement_can_wait_at(task, holder) || worker_is_away(holder))
            continue;
        if (count <= HOLDER_SAMPLE)
            count_input(scheduler, candidates, holder, input->size);
        else if (!candidates->sampled || holder->backlog < candidates->sampled->backlog)
            candidates->sampled = holder;
    }
}

static struct candidates find_candidates(struct scheduler *scheduler, const struct task *task)
{
    struct candidates candidates = {0};
    scheduler->placement->round++;
    for (uint32_t i = 0; i < task->input_count; i++)
        if (!buffer_is_inline(task->inputs[i].buffer))
            count_holders(scheduler, &candidates, task, task->inputs[i].buffer);
    return candidates;
}

/*
 * Returns the worker on which the task's inputs take least time to gather, or NULL if there is no
 * candidate. `favourite` wins a tie, and may be NULL.
 */
static struct worker *nearest_candidate(const struct scheduler *scheduler, const struct task *task,
                                        const struct candidates *candidates,
                                        struct worker *favourite)
{
    struct worker *nearest = favourite;
    struct worker *others[] = {candidates->most, candidates->second_most, candidates->sampled};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct worker *other = others[i];
        if (!other || other == nearest)
            continue;
        if (!nearest || estimate_fetch_time(scheduler, task, other) <
                            estimate_fetch_time(scheduler, task, nearest))
            nearest = other;
    }
    return nearest;
}

/* ---- Choosing a worker ---- */

static uint64_t wait_in_queue(const struct scheduler *scheduler, const struct task *task,
                              const struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    uint64_t backlog_time = worker->backlog * estimate_duration(task->function);
    if (!needs_make_cpu_task(needs, worker))
        return estimate_wait(scheduler, worker) + backlog_time;
    uint64_t first_wait =
        needs_are_met_now(needs, worker) ? 0 : estimate_wait_for_core(scheduler, worker);
    return first_wait + share_of_time(backlog_time, needs_share_on(needs, worker));
}

/* Returns the holder of the task's inputs that could start it soonest, or NULL. */
static struct worker *soonest_holder(struct scheduler *scheduler, const struct task *task)
{
    struct candidates candidates = find_candidates(scheduler, task);
    struct worker *nearest = nearest_candidate(scheduler, task, &candidates, NULL);
    struct worker *idle = candidates.most_idle;
    if (!idle || idle == nearest)
        return nearest;
    uint64_t start_on_idle = estimate_fetch_time(scheduler, task, idle);
    uint64_t start_on_nearest =
        estimate_fetch_time(scheduler, task, nearest) + wait_in_queue(scheduler, task, nearest);
    return start_on_idle < start_on_nearest ? idle : nearest;
}

/* A task behind one that waits or has settled would take up the worker that it has left free. */
static bool can_be_followed(const struct attempt *maker)
{
    return !maker->is_cpu_task && !maker->is_aside && !maker->is_rank &&
           !maker->task->function->has_waited;
}

/*
 * Returns the one worker that is making all the task's missing inputs, or NULL. Only an input's
 * first consumer follows it, since the others might run sooner elsewhere. A task that is bound to a
 * worker has no such choice.
 */
static struct worker *maker_of_missing_inputs(const struct task *task)
{
    bool is_bound = needs_are_bound(&task->task_class->needs);
    struct worker *worker = NULL;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        if (input->state != BUFFER_PENDING)
            continue;
        const struct attempt *maker = input->task->attempt;
        if (!maker || !can_be_followed(maker) || (worker && maker->worker != worker))
            return NULL;
        bool is_first_consumer =
            list_first(&input->consumers, struct edge, entry)->consumer == task;
        if (!is_first_consumer && !is_bound)
            return NULL;
        worker = maker->worker;
    }
    return worker;
}

/* Returns the worker on which a task with missing inputs should run ahead, or NULL. */
static struct worker *worker_to_run_ahead_on(struct scheduler *scheduler, const struct task *task)
{
    const struct needs *needs = &task->task_class->needs;
    struct worker *worker = maker_of_missing_inputs(task);
    if (!worker || !placement_can_wait_at(task, worker) || needs->gpus || task->instance ||
        needs_make_cpu_task(needs, worker))
        return NULL;
    bool has_ready_inputs = task->missing_count < task->input_count;
    if (needs_are_bound(needs) || !has_ready_inputs)
        return worker;
    struct candidates candidates = find_candidates(scheduler, task);
    return nearest_candidate(scheduler, task, &candidates, worker) == worker ? worker : NULL;
}

/* Returns NULL while no worker has the one name that the needs allow. */
static struct worker *find_bound_worker(const struct scheduler *scheduler, struct needs *needs)
{
    struct worker *worker = worker_by_id(scheduler, needs->bound_worker);
    if (!worker)
        worker = worker_by_name(scheduler, needs->workers.items[0]);
    needs->bound_worker = worker ? worker->peer.id : 0;
    return worker;
}

/* Returns the least busy worker apart from the one on which the task has failed, or NULL. */
static struct worker *worker_for_retry(const struct scheduler *scheduler, const struct task *task)
{
    struct worker *best = NULL;
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (worker->peer.id == task->failed_on || !placement_can_wait_at(task, worker) ||
            worker_is_away(worker))
            continue;
        if (!best || wait_in_queue(scheduler, task, worker) < wait_in_queue(scheduler, task, best))
            best = worker;
    }
    return best;
}

/* Actors are spread, since each keeps its memory. Those that are queued show in the backlog. */
static struct worker *worker_for_actor(const struct scheduler *scheduler, const struct task *life)
{
    struct worker *best = NULL;
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (!placement_can_wait_at(life, worker) || worker_is_away(worker))
            continue;
        if (instance_is_at_home(life->instance, worker))
            return worker;
        if (!best || worker->life_count + worker->backlog < best->life_count + best->backlog)
            best = worker;
    }
    return best;
}

static bool has_inputs_in_memory(const struct task *task)
{
    return task->footprint > task->memory;
}

/* Returns where a task that has all its inputs should wait, or NULL for a shared queue. */
static struct worker *preferred_worker(struct scheduler *scheduler, const struct task *task)
{
    struct needs *needs = &task->task_class->needs;
    if (needs->gpus)
        return NULL;
    if (needs_are_bound(needs))
        return find_bound_worker(scheduler, needs);
    if (task->instance)
        return worker_for_actor(scheduler, task);
    if (task->failed_on)
        return worker_for_retry(scheduler, task);
    if (has_inputs_in_memory(task))
        return soonest_holder(scheduler, task);
    return NULL;
}

/* ---- Size ---- */

/* How much of an input the task could read from a GPU worker's host memory. */
static uint64_t host_bytes_of_input(const struct task *task, const struct buffer *input)
{
    if (task->function->host_reading == READS_ALL_ON_HOST)
        return buffer_pool_bytes(input);
    return task->function->host_reading == READS_NONE_ON_HOST ? 0 : buffer_host_bytes(input);
}

/* A task's edges to one buffer are neighbours among that buffer's consumers, and count once. */
static void add_inputs_to_footprint(struct task *task)
{
    uint64_t bytes = task->memory, host_bytes = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct edge *edge = &task->inputs[i];
        const struct edge *previous =
            list_previous(&edge->buffer->consumers, edge, struct edge, entry);
        bool is_repeat = previous && previous->consumer == task;
        if (is_repeat)
            continue;
        bytes = saturating_add(bytes, buffer_pool_bytes(edge->buffer));
        host_bytes = saturating_add(host_bytes, host_bytes_of_input(task, edge->buffer));
    }
    task->footprint = max_u64(task->footprint, bytes);
    task->host_footprint = max_u64(task->host_footprint, host_bytes);
}

void placement_raise_footprint(struct task *task, const struct worker *worker, uint64_t pool_bytes)
{
    uint64_t outside_pool = task->footprint - placement_pool_need(task, worker);
    task->footprint = saturating_add(pool_bytes, outside_pool);
}

bool placement_check_size(struct scheduler *scheduler, struct task *task)
{
    if (task->footprint <= scheduler->workers->smallest_limit || scheduler->phase != PHASE_RUNNING)
        return true;
    const struct worker *largest = NULL;
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (!needs_can_be_met(&task->task_class->needs, worker))
            continue;
        if (placement_fits(task, worker))
            return true;
        if (!largest || placement_limit(task, worker) > placement_limit(task, largest))
            largest = worker;
    }
    if (!largest) /* the task waits for a suitable worker, which may be large enough */
        return true;
    fail_task(scheduler, task, NULL, TREADLE_NO_MEMORY,
              "it needs %s of memory, but the largest worker that could run it has a limit of %s",
              format_size(placement_pool_need(task, largest)).text,
              format_size(placement_limit(task, largest)).text);
    return false;
}

/* ---- Queueing ---- */

/* A life has been spared the failure of an input for as long as its actor existed. */
static void fail_for_failed_input(struct scheduler *scheduler, struct task *life)
{
    for (uint32_t i = 0; i < life->input_count; i++)
        if (life->inputs[i].buffer->state == BUFFER_FAILED)
            fail_task_with(scheduler, life, life->inputs[i].buffer->failure);
}

void placement_consider(struct scheduler *scheduler, struct task *task, enum queue_end end)
{
    if (task->instance && task->state == TASK_WAITING && !task->instance->is_constructed)
        fail_for_failed_input(scheduler, task);
    bool is_placeable = task->state == TASK_WAITING || task->state == TASK_QUEUED;
    if (!is_placeable || task->unplaced_count > 0 || scheduler->phase != PHASE_RUNNING)
        return;
    add_inputs_to_footprint(task);
    if (task->call) {
        call_offer(scheduler, task->call);
        return;
    }
    if (task->group) {
        group_review_soon(scheduler, task->group);
        return;
    }
    if (task->missing_count > 0) {
        struct worker *worker = worker_to_run_ahead_on(scheduler, task);
        if (worker)
            queue_add(scheduler, task, worker, LOCALITY_STRONG, end);
        return;
    }

    if (!placement_check_size(scheduler, task))
        return;
    queue_remove(scheduler, task); /* so that it does not count in its own worker's backlog */
    struct worker *worker = preferred_worker(scheduler, task);
    if (!worker || !placement_can_wait_at(task, worker))
        queue_add(scheduler, task, NULL, LOCALITY_NONE, end);
    else if (has_inputs_in_memory(task))
        queue_add(scheduler, task, worker, LOCALITY_STRONG, end);
    else
        queue_add(scheduler, task, worker, LOCALITY_WEAK, end);
}

void placement_empty_queues(struct scheduler *scheduler, struct worker *worker, struct list *tasks)
{
    while (!list_is_empty(&worker->queues)) {
        struct task *task = queue_first(list_first(&worker->queues, struct queue, entry));
        queue_remove(scheduler, task);
        list_push_front(tasks, &task->entry);
    }
}

void placement_consider_all(struct scheduler *scheduler, struct list *tasks)
{
    while (!list_is_empty(tasks))
        placement_consider(scheduler, list_pop(tasks, struct task, entry), QUEUE_FRONT);
}
