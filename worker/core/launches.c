/*
 * A duty's time in an executor's ring. The executor reports on launches in order, and says only how
 * much it has taken from its lease, never where: whatever a task has done to it, the books stay
 * right.
 */
#include "worker/core/internal.h"

/* ---- Issuing ---- */

static void teach(struct executor *executor, const struct definition *function)
{
    if (map_get(&executor->functions, function->message.id))
        return;
    const struct code *code = function->code;
    bool has_code = false;
    vec_each(hash, &executor->codes)
        has_code |= memcmp(hash, &code->hash, sizeof *hash) == 0;
    if (!has_code) {
        must(code_encode(&executor->outboxes.control, &code->hash, bytes_span(&code->contents)));
        must(vec_push(&executor->codes, code->hash));
    }
    must(message_encode(&executor->outboxes.control, MSG_function, &function->message));
    must(map_put(&executor->functions, function->message.id, executor));
}

static struct msg_operand operand_for(const struct duty *duty, uint32_t index)
{
    const struct copy *input = duty->inputs[index];
    bool is_lent = input->storage && input->storage->lends > 0;
    struct msg_operand operand = {.is_last_use =
                                      duty->is_last_use[index] && input->readers == 1 && !is_lent};
    if (input->state != COPY_RESIDENT) {
        operand.producer = input->producer->launch;
        operand.output = input->id - input->producer->outputs[0]->id;
        return operand;
    }
    operand.size = input->size;
    operand.layout = input->layout;
    operand.value = input->value;
    if (block_of(input)) {
        operand.slab = block_of(input)->slab;
        operand.offset = block_of(input)->offset;
    }
    return operand;
}

void launch_issue(struct worker_core *core, struct lane *lane, struct duty *duty)
{
    struct bytes *work = &lane->executor->outboxes.work;
    lane_push(core, lane, duty);
    duty->appetite = 0;
    duty->started_at = NEVER;
    teach(lane->executor, &duty->function->definition);
    for (uint32_t i = 0; i < duty->input_count; i++) {
        struct msg_operand operand = operand_for(duty, i);
        duty->inputs[i]->is_promised |= operand.is_last_use;
        must(message_encode(work, MSG_operand, &operand));
    }
    struct block reserved = duty->reservation ? *duty->reservation : (struct block){0};
    must(ENCODE(work, run, .function = duty->function->definition.message.id,
                .output_count = duty->output_count, .args = duty->args,
                .lane = lane_of_launch(duty->launch), .slab = reserved.slab,
                .offset = reserved.offset, .size = reserved.size,
                .moves_inputs = duty->moves_inputs));
}

bool launch_take_back(struct duty *duty)
{
    if (!claim_launch(duty->lane->executor->claims, duty->launch, BY_WORKER))
        return false;
    duty->lane->launches[duty->launch % LAUNCH_WINDOW] = NULL;
    duty->lane = NULL;
    return true;
}

static struct duty *duty_of(const struct executor *executor, uint64_t launch, struct error *err)
{
    struct duty *duty = duty_with_launch(executor, launch);
    if (!duty)
        error_set(err, TREADLE_PROTOCOL, "it has no launch %lu", launch);
    return duty;
}

/* ---- Leases ---- */

void lease_end(struct worker_core *core, struct executor *executor)
{
    pool_free(&core->pool, executor->lease);
    executor->lease = NULL;
    executor->is_ending_lease = false;
}

static void on_room(struct worker_core *core, struct request *request, struct block *block)
{
    (void)core;
    struct executor *executor = CONTAINER_OF(request, struct executor, request);
    executor->lease = block;
    if (executor->state != EXECUTOR_KILLED) /* which is no longer given slabs */
        COMMAND(executor, lease, .slab = block->slab, .offset = block->offset, .size = block->size);
}

static void on_no_room(struct worker_core *core, struct request *request, const struct error *why)
{
    (void)core, (void)why;
    struct executor *executor = CONTAINER_OF(request, struct executor, request);
    struct duty *duty = duty_with_launch(executor, executor->needy_launch);
    if (duty)
        duty->appetite += request->size;
    COMMAND(executor, lease, .size = 0);
}

static bool on_need(struct worker_core *core, struct executor *executor,
                    const struct msg_need_lease *need, struct error *err)
{
    struct duty *duty = duty_of(executor, need->launch, err);
    if (!duty)
        return false;
    if (need->size == 0 || need->size > ALLOCATION_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "it asks for %lu bytes", need->size);

    lease_end(core, executor);
    executor->needy_launch = need->launch;
    executor->request.size = need->size;
    executor->request.is_lease = true;
    executor->request.granted = on_room;
    executor->request.refused = on_no_room;
    memory_request(core, &executor->request);
    return true;
}

static bool on_allocated(struct executor *executor, const struct msg_allocated *allocated,
                         struct error *err)
{
    struct duty *duty = duty_of(executor, allocated->launch, err);
    if (!duty)
        return false;
    struct block **source = allocated->is_reserved ? &duty->reservation : &executor->lease;
    struct block *block = *source;
    if (!block || allocated->size == 0 || allocated->size > block->size)
        return fail(err, TREADLE_PROTOCOL, "it has allocated beyond its lease");
    *source = block_split(block, allocated->size);
    duty->appetite += block->size;
    must(vec_push(&duty->blocks, block));
    return true;
}

/* ---- The late reservation of a duty that moves its inputs ---- */

/* `block` is NULL if there is no room. */
static void on_reserved(struct worker_core *core, struct request *request, struct block *block)
{
    struct executor *executor = CONTAINER_OF(request, struct executor, request);
    struct duty *duty = duty_with_launch(executor, executor->needy_launch);
    if (!duty) {
        pool_free(&core->pool, block);
        return;
    }
    duty->awaits_reservation = false;
    duty->reservation = block;
    struct block room = block ? *block : (struct block){0};
    if (executor->state != EXECUTOR_KILLED)
        COMMAND(executor, lease, .slab = room.slab, .offset = room.offset, .size = room.size);
}

static void on_not_reserved(struct worker_core *core, struct request *request,
                            const struct error *why)
{
    (void)why;
    on_reserved(core, request, NULL);
}

static bool on_inputs_moved(struct worker_core *core, struct executor *executor, uint64_t launch,
                            struct error *err)
{
    struct duty *duty = duty_of(executor, launch, err);
    if (!duty || !admission_on_inputs_moved(core, duty, err))
        return false;
    lease_end(core, executor);
    executor->needy_launch = launch;
    executor->request.size = duty->need;
    executor->request.is_lease = false;
    executor->request.granted = on_reserved;
    executor->request.refused = on_not_reserved;
    memory_request(core, &executor->request);
    return true;
}

/* ---- Finishing ---- */

void launch_forget_results(struct executor *executor)
{
    vec_each(result, &executor->results) {
        span_free(result->layout);
        span_free(result->value);
    }
    executor->results.count = 0;
}

static bool on_result(struct executor *executor, const struct msg_result *result, struct error *err)
{
    if (executor->results.count == OUTPUT_LIMIT || result->layout.size > LAYOUT_LIMIT ||
        result->value.size > INLINE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a result breaks a limit");
    struct msg_result kept = *result;
    kept.layout = must_copy(result->layout);
    kept.value = must_copy(result->value);
    must(vec_push(&executor->results, kept));
    return true;
}

/* Takes the block that a result names from its present owner. NULL if it names none. */
static struct block *take_block(struct worker_core *core, struct duty *duty,
                                const struct msg_result *result)
{
    if (result->input > 0 && result->input <= duty->input_count &&
        duty->inputs[result->input - 1]->is_promised)
        return copy_take_block(core, duty->inputs[result->input - 1], COPY_ABSENT);
    if (result->block == 0 || result->block > duty->blocks.count)
        return NULL;
    struct block *block = duty->blocks.items[result->block - 1];
    duty->blocks.items[result->block - 1] = NULL;
    return block;
}

static bool fill_output(struct worker_core *core, struct duty *duty,
                        const struct msg_result *result, struct error *err)
{
    bool is_inline = result->value.size == result->size;
    struct block *block = is_inline ? NULL : take_block(core, duty, result);
    if (result->index >= duty->output_count || duty->outputs[result->index]->state != COPY_ABSENT ||
        !(is_inline || (block && result->size <= block->size && result->value.size == 0))) {
        must(vec_push(&duty->blocks, block));
        return fail(err, TREADLE_PROTOCOL, "its output %lu makes no sense", result->index);
    }
    if (block)
        pool_free(&core->pool, block_split(block, result->size));
    copy_describe(duty->outputs[result->index], result->size, result->layout, result->value);
    copy_fill(core, duty->outputs[result->index], block);
    return true;
}

/* Even a revoked duty's outputs are filled: a later launch may be reading them. */
static bool fill_outputs(struct worker_core *core, struct duty *duty, struct error *err)
{
    for (uint32_t i = 0; i < duty->input_count && !duty->has_moved_inputs; i++)
        if (duty->inputs[i]->state != COPY_RESIDENT)
            return fail(err, TREADLE_PROTOCOL, "it has finished a task before its inputs");
    vec_each(result, &duty->lane->executor->results) {
        if (!fill_output(core, duty, result, err)) {
            for (uint32_t i = 0; i < duty->output_count; i++)
                must(vec_push(&duty->blocks, copy_take_block(core, duty->outputs[i], COPY_ABSENT)));
            return false;
        }
    }
    for (uint32_t i = 0; i < duty->output_count; i++)
        if (duty->outputs[i]->state == COPY_ABSENT)
            copy_fill(core, duty->outputs[i], NULL);
    return true;
}

static void conclude(struct worker_core *core, struct duty *duty,
                     const struct msg_finished *finished)
{
    duty->ended_at = finished->outcome <= OUTCOME_FAILED ? finished->ended_at : 0;
    if (finished->outcome == OUTCOME_DONE) {
        duty_end(core, duty, finished->duration, NULL);
    } else if (finished->outcome == OUTCOME_FAILED) {
        struct error failure;
        error_set(&failure, failure_status(finished->status), "%s", finished->message);
        if (finished->detail.size <= DETAIL_LIMIT)
            duty->detail = finished->detail;
        duty_end(core, duty, finished->duration, &failure);
    } else {
        duty->has_copied_inputs |= finished->has_copied_inputs;
        duty_rerun(core, duty, finished->outcome == OUTCOME_STARVED && duty->appetite > 0);
    }
}

static bool on_finished(struct worker_core *core, struct executor *executor,
                        const struct msg_finished *finished, struct error *err)
{
    struct lane *lane = finished->lane < LANE_COUNT ? executor->lanes[finished->lane] : NULL;
    if (!lane || in_flight(lane) == 0)
        return fail(err, TREADLE_PROTOCOL, "it has finished more than it was given");
    struct duty *duty = duty_with_launch(executor, lane->last_finished + 1);
    if (duty && finished->outcome == OUTCOME_DONE && !fill_outputs(core, duty, err))
        return false;

    launch_forget_results(executor);
    executor->has_worked = true;
    lane_pop(core, lane);
    if (duty)
        conclude(core, duty, finished);
    return true;
}

bool launch_on_report(struct worker_core *core, struct executor *executor,
                      const struct message *message, struct error *err)
{
    struct duty *duty;
    switch (message->type) {
    case MSG_allocated:
        return on_allocated(executor, &message->allocated, err);
    case MSG_need_lease:
        return on_need(core, executor, &message->need_lease, err);
    case MSG_end_lease:
        lease_end(core, executor);
        return true;
    case MSG_unmap_slab:
        map_remove(&executor->slabs, message->unmap_slab.slab);
        return true;
    case MSG_overwriting:
        if ((duty = duty_of(executor, message->overwriting.launch, err)))
            duty->has_overwritten = true;
        return duty != NULL;
    case MSG_inputs_moved:
        return on_inputs_moved(core, executor, message->inputs_moved.launch, err);
    case MSG_retain_block:
        return (duty = duty_of(executor, message->retain_block.launch, err)) &&
               keepsake_add(core, duty, &message->retain_block, err);
    case MSG_release_block:
        return keepsake_drop(core, executor, message->release_block.id, err);
    case MSG_result:
        return on_result(executor, &message->result, err);
    case MSG_finished:
        return on_finished(core, executor, &message->finished, err);
    case MSG_executor_failed:
        error_set(&executor->last_words, failure_status(message->executor_failed.status), "%s",
                  message->executor_failed.message);
        return true;
    default:
        return command_on_report(core, executor, message, err);
    }
}
