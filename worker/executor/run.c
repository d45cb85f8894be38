/*
 * A lane's tasks are enqueued one after another on its stream, without waiting, so a task can read
 * an earlier one's output before the worker knows where that is. Each is reported when an event
 * behind it has fired.
 */
#include "worker/executor/executor.h"

#include <uv.h>

/* While tasks are being launched, the GPU is asked about them only this often. */
#define QUERY_INTERVAL (100 * MICROSECOND)

void *temporary(struct executor *executor, uint64_t size)
{
    void *memory = aligned_alloc(TREADLE_ALIGNMENT, round_up(max_u64(size, 1), TREADLE_ALIGNMENT));
    if (memory)
        must(vec_push(&executor->temporaries, memory));
    return memory;
}

static struct launch *launch_at(const struct executor *executor, uint64_t number)
{
    return &executor->lanes[lane_of_launch(number)]->launches[number % LAUNCH_WINDOW];
}

static struct lane *lane_at(struct executor *executor, uint64_t index)
{
    struct error err;
    if (!executor->lanes[index]) {
        struct lane *lane = executor->lanes[index] = NEW(struct lane);
        lane->last_started = lane->last_enqueued = lane->last_reported = index << LANE_SHIFT;
        if (!executor->device->ops->stream_create(executor->device, &lane->stream, &err))
            die(executor, &err);
    }
    return executor->lanes[index];
}

static void clear_outputs(struct launch *launch)
{
    vec_each(output, &launch->outputs) {
        span_free(output->layout);
        if (!output->is_in_pool)
            free(output->data);
    }
    launch->outputs.count = 0;
    if (launch->outputs.capacity > 16)
        vec_free(&launch->outputs);
}

/* ---- Reporting ---- */

static void report(struct executor *executor, const struct lane *lane, struct launch *launch)
{
    for (size_t i = 0; i < launch->outputs.count; i++) {
        const struct value *output = &launch->outputs.items[i];
        struct span value = {output->data, output->is_in_pool ? 0 : output->size};
        if (output->size > 0 || output->layout.size > 0)
            TELL_WORKER(executor, result, .index = i, .size = output->size,
                        .layout = output->layout, .value = value, .block = output->block,
                        .input = output->input);
    }
    TELL_WORKER(executor, finished, .outcome = launch->outcome, .duration = launch->duration,
                .status = launch->status, .message = launch->message,
                .lane = lane_of_launch(lane->last_reported), .detail = launch->detail,
                .ended_at = lane->last_end, .has_copied_inputs = launch->has_copied_inputs);
    free(launch->message);
    span_free(launch->detail);
    launch->message = NULL;
    launch->detail = (struct span){0};
}

static bool has_fired(struct executor *executor, void *event)
{
    struct error err;
    enum event_state state = executor->device->ops->event_query(executor->device, event, &err);
    if (state == EVENT_BROKEN)
        die(executor, &err);
    return state == EVENT_DONE;
}

static uint64_t last_ended(struct executor *executor, const struct lane *lane)
{
    uint64_t ended = lane->last_reported;
    for (uint64_t next = ended + 1; next <= lane->last_enqueued; next++) {
        const struct launch *launch = launch_at(executor, next);
        if (launch->mark && !has_fired(executor, launch->mark))
            break;
        if (launch->mark || !launch->uses_stream)
            ended = next;
    }
    return ended;
}

static bool report_lane(struct executor *executor, struct lane *lane)
{
    timing_mark(executor, lane);
    uint64_t ended = last_ended(executor, lane);
    if (ended == lane->last_reported)
        return false;
    struct time_left left = {.until = executor->last_active = uv_hrtime()};
    for (uint64_t number = lane->last_reported + 1; number <= ended; number++)
        timing_measure(executor, launch_at(executor, number), &left);
    for (; lane->last_reported < ended; lane->last_reported++) {
        struct launch *launch = launch_at(executor, lane->last_reported + 1);
        timing_place(executor, lane, launch, &left);
        report(executor, lane, launch);
    }
    return true;
}

bool report_finished(struct executor *executor)
{
    bool had_any = false;
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++)
        had_any |= report_lane(executor, executor->lanes[i]);
    flush_reports(executor);
    return had_any;
}

/*
 * A GPU's event cannot be slept on together with the bell, and a host function would stall the
 * stream and never run after an error. So the event is polled, at a sixteenth of the time that the
 * task has taken so far.
 */
uint64_t time_to_next_poll(const struct executor *executor, uint64_t now)
{
    uint64_t youngest = NEVER;
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++) {
        const struct lane *lane = executor->lanes[i];
        uint64_t started = launch_at(executor, lane->last_reported + 1)->started;
        if (lane->last_reported < lane->last_enqueued)
            youngest = min_u64(youngest, now - max_u64(started, lane->last_end));
    }
    return youngest == NEVER ? NEVER
                             : min_u64(max_u64(youngest / 16, 10 * MICROSECOND), 5 * MILLISECOND);
}

/* ---- Starting ---- */

static struct span keep(struct executor *executor, struct span bytes)
{
    if (bytes.size == 0)
        return bytes;
    void *copy = temporary(executor, bytes.size);
    must(copy != NULL);
    return (struct span){memcpy(copy, bytes.data, bytes.size), bytes.size};
}

static void add_operand(struct executor *executor, struct msg_operand operand)
{
    operand.layout = keep(executor, operand.layout);
    operand.value = keep(executor, operand.value);
    must(vec_push(&executor->operands, operand));
}

/* False if a producer has not made its output. */
static bool resolve_inputs(struct executor *executor)
{
    executor->inputs.count = 0;
    vec_each(operand, &executor->operands) {
        struct value input = {
            .data = (char *)operand->value.data, .size = operand->size, .layout = operand->layout};
        if (operand->producer) {
            const struct launch *producer = launch_at(executor, operand->producer);
            if (producer->outcome != OUTCOME_DONE)
                return false;
            input = producer->outputs.items[operand->output];
        } else if (operand->slab) {
            const struct slab_memory *slab = map_get(&executor->slabs, operand->slab);
            input.data = slab->base + operand->offset;
            input.is_in_pool = true;
        }
        input.is_last_use = operand->is_last_use;
        must(vec_push(&executor->inputs, input));
    }
    return true;
}

/* A CPU function may take long, and nothing can be reported while it runs. */
static void finish_before_cpu_work(struct executor *executor, const struct msg_run *run)
{
    const struct loaded_function *function = map_get(&executor->functions, run->function);
    const struct lane *lane = executor->lanes[run->lane];
    while (lane->last_reported < lane->last_enqueued && function &&
           !function->definition.message.has_cuda)
        if (!report_finished(executor))
            wait_for_news(executor, 0);
}

static void attempt(struct executor *executor, const struct msg_run *run, struct launch *launch)
{
    struct claims *claims = channel_claims(&executor->channel);
    uint64_t number = executor->lanes[run->lane]->last_started;
    finish_before_cpu_work(executor, run);

    /* The claim comes first: the function and inputs of a launch taken back may be gone. */
    if (!claim_launch(claims, number, BY_EXECUTOR) || !resolve_inputs(executor)) {
        launch->outcome = OUTCOME_SKIPPED;
        return;
    }
    atomic_store_explicit(&claims->executing, number, memory_order_relaxed);
    struct loaded_function *function = map_get(&executor->functions, run->function);
    struct error err;
    if (!function_resolve(executor, function, &err)) {
        launch->started = uv_hrtime();
        launch_fail(launch, &err);
        return;
    }
    launch->uses_stream = function->is_cuda;
    timing_begin(executor, executor->lanes[run->lane], launch, function); /* after its loading */
    range_push(function->definition.message.name);
    call_function(executor, function, run, launch);
    range_pop();
    atomic_store_explicit(&claims->executing, 0, memory_order_relaxed);
}

static void start(struct executor *executor, const struct msg_run *run)
{
    struct lane *lane = lane_at(executor, run->lane);
    struct launch *launch = launch_at(executor, ++lane->last_started);
    clear_outputs(launch);
    launch->outcome = OUTCOME_DONE;
    launch->status = TREADLE_OK;
    launch->uses_stream = launch->is_stamped = launch->has_copied_inputs = false;
    attempt(executor, run, launch);
    if (launch->outcome != OUTCOME_DONE)
        clear_outputs(launch);

    /*
     * Even a task that failed may have enqueued work, which must end before its blocks are freed.
     */
    timing_end(executor, lane, launch);
    lane->last_enqueued++;

    vec_each(memory, &executor->temporaries)
        free(*memory);
    executor->temporaries.count = executor->operands.count = 0;

    uint64_t now = launch->uses_stream && executor->device->is_gpu ? uv_hrtime() : NEVER;
    if (now >= executor->next_query) {
        executor->next_query = now == NEVER ? 0 : now + QUERY_INTERVAL;
        report_finished(executor);
    }
}

static bool on_work(void *context, const struct message *message, struct error *err)
{
    if (message->type == MSG_operand)
        add_operand(context, message->operand);
    else if (message->type == MSG_run)
        start(context, &message->run);
    else
        return message_unexpected(message, err);
    return true;
}

bool run_work(struct executor *executor)
{
    /* In this order, every command that was sent before some work is obeyed before it. */
    bool has_work = channel_read(&executor->channel, WORK_PIPE, &executor->work);
    bool had_commands = handle_control(executor);
    if (!has_work)
        return had_commands;

    struct span messages = whole_messages(&executor->work);
    struct error err;
    if (!message_each(&executor->work_decoder, messages, on_work, executor, &err))
        die(executor, &err);
    bytes_consume(&executor->work, messages.size);
    return true;
}
