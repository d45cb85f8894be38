/* Every estimate is a moving average, in which the past has three quarters of the weight. */
#include "scheduler/core/model/estimates.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

/* The speed that is assumed until a transfer has been measured. */
#define FIRST_BYTES_PER_NANOSECOND 2.0

/* What a transfer costs, however small it is. */
#define TRANSFER_LATENCY (50 * MICROSECOND)

/* Smaller transfers say more about latency than about speed, so nothing is learned from them. */
#define SMALLEST_SAMPLE (256 * KIB)

/* Of a task with more inputs than this, only an evenly spaced sample is looked at. */
enum {
    INPUT_SAMPLE = 64
};

struct estimates {
    struct speed speed; /* of all links together */
};

struct estimates *estimates_create(void)
{
    return NEW(struct estimates);
}

void estimates_destroy(struct estimates *estimates)
{
    free(estimates);
}

/* ---- Learning ---- */

static uint64_t moving_average(uint64_t past, uint64_t sample)
{
    return (3 * past + sample) / 4;
}

void estimates_learn_from_task(struct task *task, uint64_t duration)
{
    uint64_t output_bytes = 0, host_bytes = 0;
    task_each_output(output, task) {
        output_bytes += buffer_pool_bytes(output);
        host_bytes += buffer_host_bytes(output);
    }
    duration = max_u64(duration, 1); /* 0 would mean that the function has never run */

    struct function *function = task->function;
    function->makes_host_objects = host_bytes > output_bytes / 2;
    if (function->mean_duration == 0) {
        function->mean_duration = duration;
        function->mean_output = output_bytes;
    } else {
        function->mean_duration = moving_average(function->mean_duration, duration);
        function->mean_output = moving_average(function->mean_output, output_bytes);
    }
}

static void add_sample(struct speed *speed, uint64_t bytes, uint64_t duration)
{
    speed->bytes = speed->bytes * 0.75 + (double)bytes;
    speed->time = speed->time * 0.75 + (double)duration;
}

void estimates_learn_from_fetch(struct scheduler *scheduler, const struct replica *replica,
                                uint64_t duration)
{
    uint64_t size = replica->buffer->size;
    if (size < SMALLEST_SAMPLE || duration == 0 || !worker_by_id(scheduler, replica->source))
        return;
    struct speed *speed = map_get(&replica->worker->speeds, replica->source);
    if (speed) {
        add_sample(speed, size, duration);
        add_sample(&scheduler->estimates->speed, size, duration);
    } else { /* the first transfer includes setting up the link, so it is not a sample */
        must(map_put(&replica->worker->speeds, replica->source, NEW(struct speed)));
    }
}

void estimates_forget_worker(struct scheduler *scheduler, struct worker *worker)
{
    list_each(other, &scheduler->workers->joined, struct worker, entry)
        free(map_remove(&other->speeds, worker->peer.id));
    map_each(speed, &worker->speeds, struct speed)
        free(speed);
    map_free(&worker->speeds);
}

/* ---- Memory ---- */

static uint64_t expected_output(const struct task *task)
{
    return task->memory ? task->memory : task->function->mean_output;
}

uint64_t estimate_size(const struct buffer *buffer)
{
    if (buffer->state == BUFFER_PENDING && buffer->task->function)
        return expected_output(buffer->task) / buffer->task->output_count;
    return buffer_pool_bytes(buffer);
}

static uint32_t sample_stride(const struct task *task)
{
    return task->input_count / INPUT_SAMPLE + 1;
}

int64_t estimate_growth(const struct task *task)
{
    uint32_t stride = sample_stride(task);
    uint64_t freed = 0;
    for (uint32_t i = 0; i < task->input_count; i += stride)
        if (edge_is_last_use(&task->inputs[i]))
            freed += estimate_size(task->inputs[i].buffer);
    return (int64_t)(expected_output(task) - freed * stride);
}

/* ---- Time ---- */

uint64_t estimate_transfer_time(const struct scheduler *scheduler, const struct worker *from,
                                const struct worker *to, uint64_t size)
{
    const struct speed *speed = from ? map_get(&to->speeds, from->peer.id) : NULL;
    if (!speed || speed->bytes == 0)
        speed = &scheduler->estimates->speed;
    double rate = speed->bytes > 0 ? speed->bytes / speed->time : FIRST_BYTES_PER_NANOSECOND;
    if ((double)size >= rate * LONGEST_ESTIMATE)
        return TRANSFER_LATENCY + LONGEST_ESTIMATE;
    return TRANSFER_LATENCY + (uint64_t)((double)size / rate);
}

/* Returns a worker that has the buffer, or else the one that is making it; or NULL. */
static const struct worker *likely_source(const struct buffer *buffer)
{
    const struct replica *replica = list_first(&buffer->replicas, struct replica, buffer_entry);
    if (replica)
        return replica->worker;
    const struct attempt *attempt = buffer->task->attempt;
    return attempt ? attempt->worker : NULL;
}

static uint64_t input_fetch_time(const struct scheduler *scheduler, const struct buffer *input,
                                 const struct worker *worker)
{
    uint64_t size = estimate_size(input);
    if (size == 0 || replica_on(input, worker))
        return 0;
    const struct worker *source = likely_source(input);
    return source == worker ? 0 : estimate_transfer_time(scheduler, source, worker, size);
}

uint64_t estimate_fetch_time(const struct scheduler *scheduler, const struct task *task,
                             const struct worker *worker)
{
    uint32_t stride = sample_stride(task);
    uint64_t time = 0;
    for (uint32_t i = 0; i < task->input_count; i += stride)
        time += input_fetch_time(scheduler, task->inputs[i].buffer, worker);
    return min_u64(time, LONGEST_ESTIMATE) * stride;
}

uint64_t estimate_time_left(const struct attempt *attempt, uint64_t now)
{
    const struct task *task = attempt->task;
    uint64_t age = now - min_u64(attempt->since, now);
    uint64_t mean = task ? task->function->mean_duration : 0;
    uint64_t left = min_u64(mean > age ? mean - age : age, LONGEST_ESTIMATE);
    return task && task->time_limit > age ? min_u64(left, task->time_limit - age) : left;
}

bool estimate_is_known(const struct attempt *attempt, uint64_t now)
{
    const struct task *task = attempt->task;
    return task && task->function->mean_duration > now - min_u64(attempt->since, now);
}

uint64_t estimate_wait_for_core(const struct scheduler *scheduler, const struct worker *worker)
{
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (attempt->is_cpu_task)
            return estimate_time_left(attempt, scheduler->now);
    return 0;
}

uint64_t estimate_wait(const struct scheduler *scheduler, const struct worker *worker)
{
    if (worker_device_attempt_count(worker) == 0)
        return 0;
    /* An attempt that has run for longer than was expected may well run as long again. */
    return max_u64(worker->queued_time, scheduler->now - worker->last_progress);
}
