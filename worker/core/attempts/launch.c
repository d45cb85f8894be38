/* A launch goes to the executor as one `operand` message for each input, followed by `run`. */
#include "worker/core/attempts/launch.h"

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

static struct msg_operand operand_for(const struct attempt *attempt, uint32_t index)
{
    const struct replica *input = attempt->inputs[index];
    struct msg_operand operand = {.is_last_use = may_overwrite(attempt, index)};
    if (input->state != REPLICA_RESIDENT) {
        const struct attempt *producer = input->producer;
        assert(producer && producer->lane == attempt->lane && producer->launch < attempt->launch);
        operand.producer = producer->launch;
        operand.output = input->id - producer->task; /* the ids of outputs count up from the task */
        return operand;
    }

    operand.size = input->size;
    operand.layout = input->layout;
    operand.value = input->value;
    const struct block *block = replica_pool_block(input);
    if (block) {
        assert(input->pool_pins > 0);
        operand.slab = block->slab;
        operand.offset = block->offset;
    }
    return operand;
}

static struct msg_run run_message_for(const struct attempt *attempt)
{
    struct msg_run run = {
        .function = attempt->function->definition.message.id,
        .output_count = attempt->output_count,
        .args = attempt->args,
        .lane = lane_of_launch(attempt->launch),
        .moves_inputs = attempt->moves_inputs,
    };
    if (attempt->reservation) {
        run.slab = attempt->reservation->slab;
        run.offset = attempt->reservation->offset;
        run.size = attempt->reservation->size;
    }
    return run;
}

void launch_issue(struct pipeline *pipeline, struct lane *lane, struct attempt *attempt)
{
    assert(attempt->blocks.count == 0 && !attempt->has_overwritten);
    list_remove(&attempt->entry);
    lane_push(pipeline->executors, lane, attempt);
    attempt->allocated_bytes = 0;
    attempt->started_at = NEVER;
    executor_send_function(lane->executor, &attempt->function->definition);

    struct bytes *work = &lane->executor->outboxes.work;
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        struct msg_operand operand = operand_for(attempt, i);
        if (operand.is_last_use)
            attempt->inputs[i]->is_donated = true;
        must(message_encode(work, MSG_operand, &operand));
    }
    struct msg_run run = run_message_for(attempt);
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
