/*
 * An attempt holds two kinds of things. Its allocations, and the inputs that were donated to it,
 * belong to one run. Its admission and its references to replicas last from run to run.
 */
#include "worker/core/attempts/ending.h"

#include "common/text/units.h"
#include "worker/core/attempts/admission.h"
#include "worker/core/attempts/footprint.h"
#include "worker/core/attempts/home.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/attempts/readiness.h"

#include <assert.h>

/* ---- Freeing ---- */

static void free_allocations(struct memory *memory, struct attempt *attempt)
{
    vec_each(block, &attempt->blocks)
        tiers_free_block(memory, *block);
    vec_free(&attempt->blocks);
}

/* The attempt has not written to its donated inputs, so peers may read them again. */
static void take_back_donations(const struct attempt *attempt)
{
    assert(!attempt->has_overwritten);
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (attempt->is_last_use[i])
            attempt->inputs[i]->is_donated = false;
}

/*
 * The attempt may have overwritten any input that was donated to it. The scheduler must know,
 * because it still wants those inputs if it does not accept the attempt's result.
 */
static void report_overwritten_inputs(struct memory *memory, const struct attempt *attempt)
{
    const char *why = attempt->has_starved || attempt->shortage
                          ? "it was overwritten by a task that has run out of memory"
                          : "it was overwritten by a task that did not finish";
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        struct replica *input = attempt->inputs[i];
        if (input->producer) /* its producer is running again, and will make it afresh */
            input->is_donated = false;
        if (attempt->is_last_use[i] && input->is_donated) {
            replica_detach(&memory->replicas, input);
            replica_report_loss(memory, input, why);
        }
    }
}

/* Frees all that the attempt holds, apart from its outputs. */
static void release_inputs_and_room(struct pipeline *pipeline, struct attempt *attempt)
{
    struct memory *memory = pipeline->memory;
    free_allocations(memory, attempt);
    if (attempt->has_overwritten)
        report_overwritten_inputs(memory, attempt);
    else
        take_back_donations(attempt);
    admission_withdraw(pipeline, attempt);
    list_remove(&attempt->entry);

    for (uint32_t i = 0; i < attempt->input_count; i++) {
        replica_remove_reader(memory, attempt->inputs[i]);
        fetch_reconsider(memory, attempt->inputs[i]);
        replica_release(memory, attempt->inputs[i]);
    }
    attempt->input_count = 0;
}

void ending_discard(struct pipeline *pipeline, struct attempt *attempt)
{
    release_inputs_and_room(pipeline, attempt);
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        assert(attempt->outputs[i]->producer == attempt);
        attempt->outputs[i]->producer = NULL;
        replica_release(pipeline->memory, attempt->outputs[i]);
    }
    if (attempt_is_call(attempt))
        calls_on_left_pipeline(pipeline, attempt);
    attempt_table_remove(pipeline->attempts, attempt);
}

/* ---- Reporting ---- */

/* Registers and reports the outputs. The scheduler takes one that is not reported to be empty. */
static void publish_outputs(struct worker_context *context, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        struct replica *output = attempt->outputs[i];
        assert(replica_has_bytes(output));
        replica_register(output);
        if (output->size > 0 || output->layout.size > 0)
            SEND_TO_SCHEDULER(context, output, .attempt = attempt->id, .index = i,
                              .size = output->size, .layout = output->layout,
                              .value = output->value);
    }
}

/* Returns false if the task has kept within what it asked for, so that others are to blame. */
static bool explain_oom_kill(const struct attempt *attempt, uint64_t peak, struct error *why)
{
    uint64_t asked = attempt->host_memory;
    if (asked == 0)
        error_set(why, TREADLE_NO_MEMORY,
                  "it was killed for lack of RAM, at a peak of %s; ask for what it needs with "
                  "host_memory",
                  format_size(peak).text);
    else
        error_set(why, TREADLE_NO_MEMORY, "it was killed for lack of RAM, at a peak of %s, %s %s",
                  format_size(peak).text,
                  peak < asked ? "because others had taken some of its host_memory of"
                               : "and needs more than its host_memory of",
                  format_size(asked).text);
    return peak >= asked;
}

void ending_conclude(struct pipeline *pipeline, struct attempt *attempt,
                     const struct attempt_end *end)
{
    struct worker_context *context = pipeline->context;
    struct msg_ended ended = {
        .attempt = attempt->id,
        .task = attempt->task,
        .duration = end->duration,
        .ended_at = end->ended_at ? end->ended_at : context->now,
        .footprint = end->footprint,
        .is_unproven = end->is_unproven,
        .is_returned = end->is_returned,
        .life = attempt->life,
    };
    struct error why;
    if (attempt->is_revoked || end->is_returned) {
        ended.status = TREADLE_CANCELLED;
    } else if (!end->failure) {
        ended.status = TREADLE_OK;
        publish_outputs(context, attempt);
        if (!attempt->is_cpu_task)
            attempt->function->allocated_bytes = attempt->allocated_bytes;
        headroom_on_success(pipeline, attempt);
    } else if (attempt->is_overdue) {
        error_set(&why, TREADLE_FAILED, "it ran past its time limit of %s",
                  format_duration(attempt->time_limit).text);
        ended.status = why.status;
        ended.message = why.message;
        ended.duration = context->now - attempt->started_at;
    } else if (end->oom_peak > 0) {
        ended.is_final = explain_oom_kill(attempt, end->oom_peak, &why);
        ended.status = why.status;
        ended.message = why.message;
    } else {
        ended.status = end->failure->status;
        ended.message = end->failure->message;
        ended.detail = end->detail;
    }
    must(message_encode(&context->outbox, MSG_ended, &ended));

    if (attempt->state == ATTEMPT_ADMITTED)
        stall_note_progress(&pipeline->memory->stall);
    ending_discard(pipeline, attempt);
}

void ending_settle(struct pipeline *pipeline, struct attempt *attempt,
                   const struct attempt_end *end)
{
    struct worker_context *context = pipeline->context;
    attempt->is_settled = true;
    attempt->rank.duration = end->duration;
    attempt->rank.ended_at = end->ended_at ? end->ended_at : context->now;
    SEND_TO_SCHEDULER(context, attempt_settled, .attempt = attempt->id, .duration = end->duration,
                      .ended_at = attempt->rank.ended_at);
    headroom_on_success(pipeline, attempt);
    stall_note_progress(&pipeline->memory->stall);
    release_inputs_and_room(pipeline, attempt);
}

/* ---- Running again ---- */

bool ending_may_be_reassigned(const struct attempt *attempt)
{
    return !attempt_is_call(attempt) && !(attempt->is_rank && attempt->is_suspect);
}

/*
 * An input that has been overwritten must be made again, so the scheduler gets the task back. For
 * an attempt that is revoked or overdue, ending_conclude() replaces the reason given here.
 */
static void refuse_rerun(struct pipeline *pipeline, struct attempt *attempt, enum rerun_cause cause)
{
    bool has_starved = cause == RERUN_STARVED;
    if (has_starved && !attempt->is_revoked && !attempt->is_overdue &&
        ending_may_be_reassigned(attempt)) {
        footprint_raise_need(attempt, home_limit(pipeline->memory, attempt));
        attempt->has_starved = true;
        /* Without both, it could lack pool memory and other memory by turns, for ever. */
        struct overwriting_task record = {.pool_bytes = attempt->needed_bytes,
                                          .needs_empty_gpu = attempt->needs_empty_gpu};
        task_function_note_overwriting(attempt->function, attempt->task, record);
    }
    struct error why;
    error_set(&why, has_starved ? TREADLE_NO_MEMORY : TREADLE_LOST, "%s when %s",
              attempt_is_spent(attempt) ? "it is never run again by itself, and had started"
                                        : "it cannot run again, since it had taken over an input",
              has_starved ? "the pool's memory ran out" : "its executor ended");
    struct attempt_end end = {
        .failure = &why, .is_unproven = !attempt->is_overdue && ending_may_be_reassigned(attempt)};
    ending_conclude(pipeline, attempt, &end);
}

void ending_undo_run(struct pipeline *pipeline, struct attempt *attempt)
{
    free_allocations(pipeline->memory, attempt);
    take_back_donations(attempt);
}

void ending_rerun(struct pipeline *pipeline, struct attempt *attempt, enum rerun_cause cause)
{
    assert(attempt->state == ATTEMPT_ADMITTED && !attempt->lane);
    if (attempt->is_revoked || attempt->is_overdue || attempt->has_overwritten ||
        attempt_is_spent(attempt)) {
        refuse_rerun(pipeline, attempt, cause);
        return;
    }

    ending_undo_run(pipeline, attempt);
    if (cause == RERUN_STARVED) {
        attempt->has_starved = true;
        footprint_raise_need(attempt, home_limit(pipeline->memory, attempt));
    }
    /* The run has used up the reservation, so an attempt that needs one must be admitted again. */
    if (attempt->needed_bytes > 0)
        readiness_restart(pipeline, attempt);
    else
        attempt_table_wake(pipeline->attempts, attempt);
}
