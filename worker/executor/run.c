/*
 * Tasks are enqueued one after another on one stream, without waiting, so a task can read an
 * earlier one's output before the worker knows where that is. Each is reported when its event has
 * fired.
 */
#include "worker/executor/executor.h"

#include <uv.h>

void *temporary(struct executor *executor, uint64_t size)
{
    void *memory = aligned_alloc(TREADLE_ALIGNMENT, round_up(max_u64(size, 1), TREADLE_ALIGNMENT));
    if (memory)
        must(vec_push(&executor->temporaries, memory));
    return memory;
}

static struct ticket *ticket_at(struct executor *executor, uint64_t number)
{
    return &executor->tickets[number % TICKET_WINDOW];
}

static void clear_outputs(struct ticket *ticket)
{
    vec_each(output, &ticket->outputs) {
        span_free(output->layout);
        if (!output->is_in_pool)
            free(output->data);
    }
    ticket->outputs.count = 0;
    if (ticket->outputs.capacity > 16)
        vec_free(&ticket->outputs);
}

/* ---- Reporting ---- */

static void report(struct executor *executor, struct ticket *ticket, uint64_t now)
{
    for (size_t i = 0; i < ticket->outputs.count; i++) {
        const struct value *output = &ticket->outputs.items[i];
        struct span value = {output->data, output->is_in_pool ? 0 : output->size};
        if (output->size > 0 || output->layout.size > 0)
            TELL_WORKER(executor, result, i, output->size, output->layout, value, output->block,
                        output->input);
    }
    uint64_t duration = now - max_u64(ticket->started, executor->last_end);
    TELL_WORKER(executor, finished, ticket->outcome, duration, ticket->status, ticket->message);
    free(ticket->message);
    ticket->message = NULL;
}

bool report_finished(struct executor *executor)
{
    uint64_t before = executor->last_reported;
    while (executor->last_reported < executor->last_enqueued) {
        struct ticket *ticket = ticket_at(executor, executor->last_reported + 1);
        struct error err;
        enum event_state state =
            ticket->uses_stream
                ? executor->device->ops->event_query(executor->device, ticket->event, &err)
                : EVENT_DONE;
        if (state == EVENT_BROKEN)
            die(executor, &err);
        if (state == EVENT_PENDING)
            break;

        uint64_t now = uv_hrtime();
        report(executor, ticket, now);
        executor->last_end = executor->last_active = now;
        executor->last_reported++;
    }
    flush_reports(executor);
    return executor->last_reported > before;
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
            const struct ticket *producer = ticket_at(executor, operand->producer);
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

static void attempt(struct executor *executor, const struct msg_run *run, struct ticket *ticket)
{
    /* The claim comes first: the function and inputs of a ticket taken back may be gone. */
    if (!claim_ticket(channel_claims(&executor->channel), executor->last_started, BY_EXECUTOR) ||
        !resolve_inputs(executor)) {
        ticket->outcome = OUTCOME_SKIPPED;
        return;
    }
    struct loaded_function *function = map_get(&executor->functions, run->function);
    struct error err;
    if (!function_resolve(executor, function, &err)) {
        ticket_fail(ticket, &err);
        return;
    }
    ticket->started = executor->last_active = uv_hrtime();
    ticket->uses_stream = function->is_cuda;
    call_function(executor, function, run, ticket);
}

static void start(struct executor *executor, const struct msg_run *run)
{
    struct ticket *ticket = ticket_at(executor, ++executor->last_started);
    clear_outputs(ticket);
    ticket->outcome = OUTCOME_DONE;
    ticket->status = TREADLE_OK;
    ticket->uses_stream = false;
    attempt(executor, run, ticket);
    if (ticket->outcome != OUTCOME_DONE)
        clear_outputs(ticket);

    /* Even a task that failed may have enqueued work, which must end before its blocks are freed.
     */
    struct error err;
    if (ticket->uses_stream && !executor->device->ops->event_record(
                                   executor->device, &ticket->event, executor->stream, &err))
        die(executor, &err);
    executor->last_enqueued++;

    vec_each(memory, &executor->temporaries)
        free(*memory);
    executor->temporaries.count = executor->operands.count = 0;
    report_finished(executor);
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
