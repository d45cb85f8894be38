/*
 * A task whose inputs allow it waits in one of three kinds of queue: a worker's own, if it can run
 * nowhere else; a worker's near queue, if its inputs are mostly there; or a shared one. At the end
 * of each turn, workers with room take from them in that order, the least loaded first.
 *
 * A task may also run ahead: if all its missing inputs are being made on one worker, it is sent
 * there at once, and follows them in stream order without waiting for a round trip.
 */
#include "scheduler/core/state.h"

/* A worker's queue covers a round trip on a busy machine, and little more. */
#define QUEUE_TIME (4 * MILLISECOND)
enum {
    QUEUE_LENGTH = 2048
};

/* What moving data is taken to cost, in deciding whether to move it or to wait. */
enum {
    BYTES_PER_NANOSECOND = 2
};

/* ---- Durations ---- */

uint64_t expected_duration(const struct function *function)
{
    return function->mean_duration ? function->mean_duration : QUEUE_TIME;
}

void learn_duration(struct function *function, uint64_t duration)
{
    duration = min_u64(max_u64(duration, 1), 86400 * SECOND);
    function->mean_duration =
        function->mean_duration ? (3 * function->mean_duration + duration) / 4 : duration;
}

/* ---- Choosing a queue ---- */

static bool can_run(const struct task *task, const struct worker *worker)
{
    return (worker->is_gpu || !task->function->definition.message.needs_gpu) &&
           (!task->only_on || task->only_on == worker->peer.id);
}

/*
 * The worker that is making all of a task's missing inputs, or NULL. Only an input's first consumer
 * follows it, unless it has no choice: the others might run sooner elsewhere.
 */
static struct worker *worker_to_follow(const struct task *task)
{
    struct worker *worker = NULL;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *buffer = task->inputs[i].buffer;
        if (buffer->state != BUFFER_PENDING)
            continue;
        const struct attempt *attempt = buffer->task->attempt;
        bool is_first = list_first(&buffer->consumers, struct edge, entry)->consumer == task;
        if (!attempt || (worker && attempt->worker != worker) || !(is_first || task->only_on))
            return NULL;
        worker = attempt->worker;
    }
    return worker && can_run(task, worker) ? worker : NULL;
}

static uint64_t input_bytes(const struct task *task)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < task->input_count; i++)
        bytes += task->inputs[i].buffer->size;
    return bytes;
}

/* The worker with the most bytes of a task's inputs, or NULL if they are all inline. */
static struct worker *nearest_worker(struct scheduler *scheduler, const struct task *task)
{
    struct worker *nearest = NULL;
    scheduler->weighing++;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *buffer = task->inputs[i].buffer;
        if (buffer_is_inline(buffer))
            continue;
        list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
            struct worker *worker = replica->worker;
            if (!replica->is_present || !can_run(task, worker))
                continue;
            worker->weight =
                buffer->size + (worker->weighed == scheduler->weighing ? worker->weight : 0);
            worker->weighed = scheduler->weighing;
            if (!nearest || worker->weight > nearest->weight)
                nearest = worker;
        }
    }
    return nearest;
}

static void enqueue(struct task *task, struct list *queue)
{
    task->state = TASK_QUEUED;
    list_move_back(queue, &task->queue_entry);
}

void placement_consider(struct scheduler *scheduler, struct task *task)
{
    if (task->state > TASK_QUEUED)
        return;
    struct worker *worker;
    if (task->missing > 0) {
        if (task->unplaced == 0 && (worker = worker_to_follow(task)))
            enqueue(task, &worker->own_queue);
    } else if (task->only_on) {
        worker = worker_by_id(scheduler, task->only_on);
        enqueue(task, worker && can_run(task, worker) ? &worker->own_queue : &scheduler->misfits);
    } else if ((worker = nearest_worker(scheduler, task))) {
        enqueue(task, &worker->near_queue);
    } else {
        enqueue(task, task->function->definition.message.needs_gpu ? &scheduler->gpu_queue
                                                                   : &scheduler->any_queue);
    }
}

/* Failing a task rearranges the graph, so it is not done in the middle of considering one. */
static void fail_misfits(struct scheduler *scheduler)
{
    for (struct task *task; (task = list_pop(&scheduler->misfits, struct task, queue_entry));) {
        const struct worker *worker = worker_by_id(scheduler, task->only_on);
        if (worker)
            task_fail(scheduler, task, worker, TREADLE_UNSUPPORTED,
                      "the function has only a CUDA version, and the worker has no GPU");
        else
            task_fail(scheduler, task, NULL, TREADLE_LOST, "the only worker allowed has left");
    }
}

/* ---- Taking from the queues ---- */

static bool has_room(const struct worker *worker)
{
    return worker->attempt_count == 0 ||
           (worker->queued_time < QUEUE_TIME && worker->attempt_count < QUEUE_LENGTH &&
            worker->incoming_bytes < worker->memory_limit / 4);
}

/* How long a task sent now would wait. A task that is overdue may well run as long again. */
static uint64_t expected_wait(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker->attempt_count == 0)
        return 0;
    return max_u64(worker->queued_time, scheduler->now - worker->last_progress);
}

static struct task *first_of(const struct list *queue)
{
    return list_first(queue, struct task, queue_entry);
}

/* For an idle worker: a task that would wait longer for its nearest worker than for its data. */
static struct task *task_worth_moving(struct scheduler *scheduler, const struct worker *idle)
{
    list_each(busy, &scheduler->workers, struct worker, entry) {
        struct task *task = first_of(&busy->near_queue);
        if (!task || !can_run(task, idle) || (busy->attempt_count == 0 && !is_away(busy)))
            continue;
        uint64_t move_time = input_bytes(task) / BYTES_PER_NANOSECOND;
        if (is_away(busy) || move_time <= expected_wait(scheduler, busy))
            return task;
        scheduler->reconsider_at =
            min_u64(scheduler->reconsider_at, busy->last_progress + move_time);
    }
    return NULL;
}

static struct task *next_task_for(struct scheduler *scheduler, const struct worker *worker)
{
    if (is_away(worker))
        return NULL;

    /* One that has no other choice may always be the next, so that its inputs come meanwhile. */
    struct task *task = first_of(&worker->own_queue);
    if (task && (worker->attempt_count < 2 || has_room(worker)))
        return task;
    if (!has_room(worker) || expected_wait(scheduler, worker) > 4 * QUEUE_TIME)
        return NULL;

    task = first_of(&worker->near_queue);
    if (!task && worker->is_gpu)
        task = first_of(&scheduler->gpu_queue);
    if (!task)
        task = first_of(&scheduler->any_queue);
    if (!task && worker->attempt_count == 0)
        task = task_worth_moving(scheduler, worker);
    return task;
}

static bool assign_one(struct scheduler *scheduler)
{
    struct worker *chosen = NULL;
    struct task *chosen_task = NULL;
    list_each(worker, &scheduler->workers, struct worker, entry) {
        if (chosen && expected_wait(scheduler, worker) >= expected_wait(scheduler, chosen))
            continue;
        struct task *task = next_task_for(scheduler, worker);
        if (task) {
            chosen = worker;
            chosen_task = task;
        }
    }
    if (chosen)
        attempt_start(scheduler, chosen_task, chosen);
    return chosen != NULL;
}

/* ---- Puts ---- */

static double fullness(const struct worker *worker, uint64_t extra)
{
    return (double)(worker->stored_bytes + worker->incoming_bytes + extra) /
           (double)max_u64(worker->memory_limit, 1);
}

static struct worker *emptiest_worker(const struct scheduler *scheduler, uint64_t size)
{
    struct worker *emptiest = NULL;
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (!is_away(worker) && (!emptiest || fullness(worker, size) < fullness(emptiest, size)))
            emptiest = worker;
    return emptiest;
}

static void place_puts(struct scheduler *scheduler)
{
    list_each(put, &scheduler->put_queue, struct task, queue_entry) {
        struct worker *worker = put->only_on ? worker_by_id(scheduler, put->only_on)
                                             : emptiest_worker(scheduler, put->outputs->size);
        if (worker) {
            list_remove(&put->queue_entry);
            put->state = TASK_WAITING;
            replica_add(put->outputs, worker, false);
            SEND(scheduler, &put->client->peer, upload, put->id, worker->peer.id, worker->address);
        } else if (put->only_on) {
            enqueue(put, &scheduler->misfits);
        }
    }
}

void placement_run(struct scheduler *scheduler)
{
    place_puts(scheduler);
    fail_misfits(scheduler);
    do
        scheduler->reconsider_at = NEVER;
    while (assign_one(scheduler));
}
