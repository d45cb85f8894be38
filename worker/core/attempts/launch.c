/* A launch goes to the executor as one `operand` message for each input, followed by `run`. */
#include "worker/core/attempts/launch.h"

#include "worker/core/attempts/host_inputs.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <assert.h>

/* A task may overwrite an input that no other task will read, and that nothing else is using. */
static bool may_overwrite(const struct attempt *attempt, uint32_t index)
{
    const struct replica *input = attempt->inputs[index];
    bool is_pinned = input->storage && input->storage->block_pins > 0;
    return attempt->is_last_use[index] && input->readers == 1 && !is_pinned;
}

static struct msg_operand operand_in(const struct replica *input, const struct block *block)
{
    struct msg_operand operand = {
        .size = input->size, .layout = input->layout, .value = input->value};
    if (block) {
        assert(input->pool_pins > 0 || input->host_pins > 0);
        operand.slab = block->slab;
        operand.offset = block->offset;
    }
    return operand;
}

static struct msg_operand operand_to_come(const struct attempt *attempt,
                                          const struct replica *input)
{
    const struct attempt *producer = input->producer;
    assert(producer && producer->lane == attempt->lane && producer->launch < attempt->launch);
    (void)attempt;
    /* The ids of outputs count up from the task's. */
    return (struct msg_operand){.producer = producer->launch, .output = input->id - producer->task};
}

static bool is_read_on_host(const struct attempt *attempt, const struct replica *input)
{
    return attempt->is_cpu_task ? !replica_is_inline(input) : host_inputs_can_use(attempt, input);
}

static void send_operand(struct bytes *work, const struct attempt *attempt, uint32_t index)
{
    struct replica *input = attempt->inputs[index];
    bool is_last_use = may_overwrite(attempt, index);
    struct msg_operand operand;
    if (is_read_on_host(attempt, input)) {
        replica_note_use_on_host(input);
        operand = operand_in(input, replica_host_block(input));
        if (replica_pool_block(input)) /* which is the block that an output would take over */
            is_last_use = false;
    } else if (input->state == REPLICA_RESIDENT) {
        operand = operand_in(input, replica_pool_block(input));
    } else {
        operand = operand_to_come(attempt, input);
    }

    operand.is_last_use = is_last_use;
    if (is_last_use)
        input->is_donated = true;
    must(message_encode(work, MSG_operand, &operand));
}

static enum launch_role role_of(const struct attempt *attempt)
{
    if (attempt_is_call(attempt))
        return attempt->is_suspended ? ROLE_RESUMED_CALL : ROLE_CALL;
    return attempt->life ? ROLE_CONSTRUCTOR : ROLE_TASK;
}

static struct msg_run run_message_for(const struct attempt *attempt)
{
    struct msg_run run = {
        .function = attempt->function->definition.message.id,
        .output_count = attempt->output_count,
        .args = attempt->is_suspended ? (struct span){0} : attempt->args,
        .lane = lane_of_launch(attempt->launch),
        .moves_inputs = attempt->moves_inputs,
        .attempt = attempt->id,
        .depth = attempt->depth,
        .priority = attempt->priority,
        .role = role_of(attempt),
    };
    if (attempt->reservation) {
        run.slab = attempt->reservation->slab;
        run.offset = attempt->reservation->offset;
        run.size = attempt->reservation->size;
    }
    return run;
}

/* A command gets a rank's variables as it gets its others: in a `command` among its arguments. */
static void send_run_of_rank(struct bytes *work, const struct attempt *attempt, struct msg_run run)
{
    struct decoder decoder = {0};
    struct span encoded = bytes_span(&attempt->rank.met);
    struct message message;
    struct error err;
    must(message_decode(&decoder, &encoded, &message, &err));

    struct bytes args = {0};
    if (attempt->is_command) {
        must(bytes_append(&args, run.args.data, run.args.size));
        must(ENCODE(&args, command, .variables = message.met.variables));
        run.args = bytes_span(&args);
    } else {
        run.variables = message.met.variables;
    }
    must(message_encode(work, MSG_run, &run));
    bytes_free(&args);
    decoder_free(&decoder);
}

static bool finds_gpu_empty(const struct pipeline *pipeline, const struct attempt *attempt)
{
    const struct executor *executor = attempt->lane->executor;
    if (executor->finished_count > 0 || executor->in_flight > 1 || attempt->share < WHOLE_SHARE)
        return false;
    list_each(other, &pipeline->executors->all, struct executor, entry)
        if (other != executor && !other->is_cpu_only)
            return false;
    return pipeline->memory->usage.pool_bytes == 0;
}

void launch_issue(struct pipeline *pipeline, struct lane *lane, struct attempt *attempt)
{
    assert(attempt->blocks.count == 0 && !attempt->has_overwritten);
    list_remove(&attempt->entry);
    lane_push(pipeline->executors, lane, attempt);
    attempt->allocated_bytes = 0;
    attempt->has_trimmed = false;
    attempt->lacks_reservation = false;
    attempt->found_gpu_empty = finds_gpu_empty(pipeline, attempt);
    attempt->started_at = NEVER;
    if (!attempt_is_call(attempt)) /* its life has set the limit */
        executor_limit_memory(pipeline->executors, lane->executor, attempt->host_memory);
    executor_send_function(lane->executor, attempt->function);

    struct bytes *work = &executor_outboxes(lane->executor)->work;
    for (uint32_t i = 0; i < attempt->input_count && !attempt->is_suspended; i++)
        send_operand(work, attempt, i);
    struct msg_run run = run_message_for(attempt);
    if (attempt->is_rank)
        send_run_of_rank(work, attempt, run);
    else
        must(message_encode(work, MSG_run, &run));
}

struct attempt *launch_end_oldest(struct pipeline *pipeline, struct lane *lane)
{
    struct attempt *attempt = lane_pop(pipeline->executors, lane);
    /* A wait for room can time out only while nothing runs, so parked attempts must look again. */
    if (pipeline->executors->busy_share == 0)
        stall_retry_now(&pipeline->memory->stall);
    return attempt;
}
