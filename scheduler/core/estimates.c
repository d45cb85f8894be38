#include "scheduler/core/internal.h"

/* What a transfer is taken to cost before any has been measured, and however small it is. */
#define FIRST_BYTES_PER_NANOSECOND 2.0
#define TRANSFER_LATENCY (50 * MICROSECOND)

/* Smaller transfers say more about latency than about speed. */
#define SMALLEST_SAMPLE (256 * KIB)

/* Of a task with more inputs than this, only a sample is looked at. */
enum {
    INPUT_SAMPLE = 64
};

/* ---- Learning ---- */

void learn_from_task(struct task *task, uint64_t duration)
{
    uint64_t output = 0;
    for (uint32_t i = 0; i < task->output_count; i++)
        output += pool_bytes_of(&task->outputs[i]);

    struct function *function = task->function;
    uint64_t past = function->mean_duration ? 3 : 0;
    function->mean_duration = (past * function->mean_duration + max_u64(duration, 1)) / (past + 1);
    function->mean_output = (past * function->mean_output + output) / (past + 1);
}

static void add_sample(struct speed *speed, uint64_t bytes, uint64_t duration)
{
    speed->bytes = speed->bytes * 0.75 + (double)bytes;
    speed->time = speed->time * 0.75 + (double)duration;
}

void learn_from_fetch(struct scheduler *scheduler, const struct replica *replica, uint64_t duration)
{
    uint64_t size = replica->buffer->size;
    if (size < SMALLEST_SAMPLE || duration == 0 || !worker_by_id(scheduler, replica->source))
        return;
    struct speed *speed = map_get(&replica->worker->speeds, replica->source);
    if (speed) {
        add_sample(speed, size, duration);
        add_sample(&scheduler->speed, size, duration);
    } else { /* the first pays for setting the link up */
        must(map_put(&replica->worker->speeds, replica->source, NEW(struct speed)));
    }
}

/* ---- Expecting ---- */

uint64_t expected_duration(const struct function *function)
{
    return function->mean_duration ? function->mean_duration : QUEUE_TIME;
}

static uint64_t expected_output(const struct task *task)
{
    return task->memory ? task->memory : task->function->mean_output;
}

uint64_t expected_size(const struct buffer *buffer)
{
    if (buffer->state == BUFFER_PENDING && buffer->task->function)
        return expected_output(buffer->task) / buffer->task->output_count;
    return pool_bytes_of(buffer);
}

static uint32_t stride_for(const struct task *task)
{
    return task->input_count / INPUT_SAMPLE + 1;
}

int64_t expected_growth(const struct task *task)
{
    uint64_t freed = 0;
    for (uint32_t i = 0; i < task->input_count; i += stride_for(task))
        if (is_last_use(&task->inputs[i]))
            freed += expected_size(task->inputs[i].buffer);
    return (int64_t)(expected_output(task) - freed * stride_for(task));
}

uint64_t transfer_time(const struct scheduler *scheduler, const struct worker *from,
                       const struct worker *to, uint64_t size)
{
    const struct speed *speed = from ? map_get(&to->speeds, from->peer.id) : NULL;
    if (!speed || speed->bytes == 0)
        speed = &scheduler->speed;
    double rate = speed->bytes > 0 ? speed->bytes / speed->time : FIRST_BYTES_PER_NANOSECOND;
    double longest = 86400.0 * SECOND;
    return TRANSFER_LATENCY +
           (uint64_t)((double)size < rate * longest ? (double)size / rate : longest);
}

static uint64_t input_time(const struct scheduler *scheduler, const struct buffer *input,
                           const struct worker *worker)
{
    uint64_t size = expected_size(input);
    if (size == 0 || replica_on(input, worker))
        return 0;
    const struct replica *source = list_first(&input->replicas, struct replica, buffer_entry);
    const struct attempt *attempt = input->task->attempt;
    const struct worker *from = source ? source->worker : attempt ? attempt->worker : NULL;
    return from == worker ? 0 : transfer_time(scheduler, from, worker, size);
}

uint64_t move_time(const struct scheduler *scheduler, const struct task *task,
                   const struct worker *worker)
{
    uint64_t time = 0;
    for (uint32_t i = 0; i < task->input_count; i += stride_for(task))
        time += input_time(scheduler, task->inputs[i].buffer, worker);
    return min_u64(time, 86400 * SECOND) * stride_for(task);
}

/* A task that is overdue may well run as long again. */
uint64_t expected_wait(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker->attempt_count == 0)
        return 0;
    return max_u64(worker->queued_time, scheduler->now - worker->last_progress);
}
