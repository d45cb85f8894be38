/*
 * A result is inline, lies in one of the launch's allocations, or has overwritten a donated input.
 * In the last two cases the block passes to the output's replica, so no byte is copied.
 */
#include "worker/core/attempts/results.h"

#include "worker/core/attempts/actors.h"
#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/launch.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

/* ---- Keeping results ---- */

bool results_add(struct executor *executor, const struct msg_result *result, struct error *err)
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

static void clear_results(struct executor *executor)
{
    vec_each(result, &executor->results) {
        span_free(result->layout);
        span_free(result->value);
    }
    executor->results.count = 0;
}

void results_free(struct executor *executor)
{
    clear_results(executor);
    vec_free(&executor->results);
}

/* ---- Filling outputs ---- */

/* Takes the block that a result names, counting from 1, from its owner. NULL if it names none. */
static struct block *take_named_block(struct memory *memory, struct attempt *attempt,
                                      const struct msg_result *result)
{
    if (result->input > 0 && result->input <= attempt->input_count) {
        struct replica *input = attempt->inputs[result->input - 1];
        if (input->is_donated)
            return replica_surrender_block(memory, input);
    }
    if (result->block == 0 || result->block > attempt->blocks.count)
        return NULL;
    struct block *block = attempt->blocks.items[result->block - 1];
    attempt->blocks.items[result->block - 1] = NULL;
    return block;
}

static bool is_inline(const struct msg_result *result)
{
    return result->value.size == result->size;
}

static bool is_valid_result(const struct attempt *attempt, const struct msg_result *result,
                            const struct block *block)
{
    if (result->index >= attempt->output_count)
        return false;
    if (attempt->outputs[result->index]->state != REPLICA_ABSENT)
        return false;
    if (is_inline(result))
        return true;
    return block && result->size <= block->size && result->value.size == 0;
}

static bool fill_output(struct memory *memory, struct attempt *attempt,
                        const struct msg_result *result, struct error *err)
{
    struct block *block = is_inline(result) ? NULL : take_named_block(memory, attempt, result);
    if (!is_valid_result(attempt, result, block)) {
        must(vec_push(&attempt->blocks, block)); /* the executor may still be writing to it */
        return fail(err, TREADLE_PROTOCOL, "its output %lu makes no sense", result->index);
    }
    if (block)
        tiers_free_block(memory, block_split(block, result->size));
    struct replica *output = attempt->outputs[result->index];
    replica_describe(output, result->size, result->layout, result->value);
    replica_fill(memory, output, block);
    return true;
}

static void fill_as_empty(struct memory *memory, struct replica *output)
{
    /* The record may still describe an earlier result, which could not be fetched. */
    if (output->size > 0 || output->layout.size > 0)
        replica_describe(output, 0, (struct span){0}, (struct span){0});
    replica_fill(memory, output, NULL);
}

/* Makes the outputs absent again. The attempt keeps their blocks until its executor has exited. */
static void unfill_outputs(struct memory *memory, struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        struct block *block = replica_surrender_block(memory, attempt->outputs[i]);
        must(vec_push(&attempt->blocks, block));
    }
}

static bool inputs_are_in_memory(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (attempt->inputs[i]->state != REPLICA_RESIDENT &&
            !replica_host_block(attempt->inputs[i]))
            return false;
    return true;
}

/* Even a revoked attempt's outputs are filled, because a later launch may be reading them. */
static bool fill_outputs(struct memory *memory, struct attempt *attempt, struct error *err)
{
    if (!attempt->has_moved_inputs && !inputs_are_in_memory(attempt))
        return fail(err, TREADLE_PROTOCOL, "it has finished a task before its inputs");

    vec_each(result, &attempt->lane->executor->results) {
        if (!fill_output(memory, attempt, result, err)) {
            unfill_outputs(memory, attempt);
            return false;
        }
    }
    for (uint32_t i = 0; i < attempt->output_count; i++)
        if (attempt->outputs[i]->state == REPLICA_ABSENT) /* so it had no result */
            fill_as_empty(memory, attempt->outputs[i]);
    return true;
}

/* ---- Finishing ---- */

static struct span detail_of(const struct msg_finished *finished)
{
    return finished->detail.size <= DETAIL_LIMIT ? finished->detail : (struct span){0};
}

/* A plugin that has failed may have leaked, and its CUDA runtime would report the error again. */
static void on_out_of_memory(struct pipeline *pipeline, struct executor *executor,
                             struct attempt *attempt, const struct msg_finished *finished)
{
    executor->is_spent |= !is_python(&executor->runtime);
    struct error failure;
    error_set(&failure, TREADLE_NO_MEMORY, "%s", finished->message);
    shortages_add(pipeline, attempt, executor, &failure, detail_of(finished),
                  finished->wanted_bytes);
}

static void on_done(struct pipeline *pipeline, struct executor *executor, struct attempt *attempt,
                    const struct attempt_end *end)
{
    if (attempt->is_revoked || !(attempt->is_rank || attempt_is_life(attempt))) {
        ending_conclude(pipeline, attempt, end);
        return;
    }
    ending_settle(pipeline, attempt, end);
    if (attempt_is_life(attempt))
        actors_on_constructed(pipeline, attempt, executor);
}

/* Half an actor, or a rank's broken connections, must not be left to the executor's next task. */
static void note_start(struct executor *executor, struct attempt *attempt,
                       const struct msg_finished *finished)
{
    if (finished->outcome == OUTCOME_SKIPPED || attempt->is_command)
        return;
    attempt->has_started = attempt->is_rank || attempt_is_call(attempt);
    bool has_succeeded = finished->outcome == OUTCOME_DONE && !attempt->is_revoked;
    if (!has_succeeded && (attempt->is_rank || attempt_is_life(attempt)))
        executor->is_spent = true;
}

static void apply_outcome(struct pipeline *pipeline, struct executor *executor,
                          struct attempt *attempt, const struct msg_finished *finished)
{
    struct attempt_end end = {.duration = finished->duration, .ended_at = finished->ended_at};
    note_start(executor, attempt, finished);
    if (finished->outcome == OUTCOME_DONE) {
        on_done(pipeline, executor, attempt, &end);
        return;
    }
    if (finished->outcome == OUTCOME_SUSPENDED) {
        actors_suspend_call(pipeline, attempt);
        return;
    }
    if (finished->outcome == OUTCOME_FAILED && !attempt->lacks_reservation) {
        struct error failure;
        error_set(&failure, message_failure_status(finished->status), "%s", finished->message);
        end.failure = &failure;
        end.detail = detail_of(finished);
        end.oom_peak = finished->oom_peak;
        ending_conclude(pipeline, attempt, &end);
        return;
    }

    if (finished->has_copied_inputs)
        attempt->has_copied_inputs = true;
    if (finished->outcome == OUTCOME_OUT_OF_MEMORY || attempt->lacks_reservation) {
        on_out_of_memory(pipeline, executor, attempt, finished);
        return;
    }
    bool has_starved = finished->outcome == OUTCOME_STARVED && attempt->allocated_bytes > 0;
    ending_rerun(pipeline, attempt, has_starved ? RERUN_STARVED : RERUN_INTERRUPTED);
}

bool results_on_finished(struct pipeline *pipeline, struct executor *executor,
                         const struct msg_finished *finished, struct error *err)
{
    struct lane *lane = finished->lane < LANE_COUNT ? executor->lanes[finished->lane] : NULL;
    if (!lane || lane_in_flight(lane) == 0)
        return fail(err, TREADLE_PROTOCOL, "it has finished more than it was given");

    if (finished->outcome == OUTCOME_OUT_OF_MEMORY &&
        (!executor_uses_pool(executor) || !pipeline->context->options.is_gpu))
        return fail(err, TREADLE_PROTOCOL, "it has run out of a GPU that it does not use");

    struct attempt *attempt = lane_oldest_attempt(lane); /* NULL if it was taken back */
    bool may_suspend =
        attempt && attempt_is_call(attempt) && !attempt->is_suspended && !attempt->has_overwritten;
    if (finished->outcome == OUTCOME_SUSPENDED && !may_suspend)
        return fail(err, TREADLE_PROTOCOL, "it has suspended a launch that is not a new call");
    bool has_outputs = attempt && finished->outcome == OUTCOME_DONE;
    if (has_outputs && !fill_outputs(pipeline->memory, attempt, err))
        return false;
    clear_results(executor);

    executor->finished_count++;
    launch_end_oldest(pipeline, lane);
    struct actor *actor =
        executor->life ? map_get(&pipeline->actors.by_life, executor->life) : NULL;
    if (attempt)
        apply_outcome(pipeline, executor, attempt, finished);
    if (actor) {
        actor->is_exhausted |= finished->status == TREADLE_END;
        actors_on_launch_ended(pipeline, actor);
    }
    return true;
}
