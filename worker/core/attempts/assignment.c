/*
 * An attempt refers to a replica for each of its inputs and outputs, whether or not the bytes exist
 * yet. A consumer finds its producer through the replica that they share.
 */
#include "worker/core/attempts/assignment.h"

#include "worker/core/attempts/actors.h"
#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <assert.h>

/* ---- Assigning ---- */

static bool is_within_limits(const struct msg_assign *assign)
{
    if (assign->inputs.count > INPUT_LIMIT || assign->output_count > OUTPUT_LIMIT)
        return false;
    if (assign->memory > ALLOCATION_LIMIT || assign->share > WHOLE_SHARE)
        return false;
    for (size_t i = 0; i < assign->last_uses.count; i++)
        if (assign->last_uses.items[i] >= assign->inputs.count)
            return false;
    return true;
}

/* Whether an attempt here has the same id, or is making one of the same outputs. */
static bool is_duplicate(const struct pipeline *pipeline, const struct msg_assign *assign)
{
    if (attempt_table_get(pipeline->attempts, assign->attempt))
        return true;
    for (size_t i = 0; i < assign->output_count; i++) {
        const struct replica *output = replicas_get(&pipeline->memory->replicas, assign->task + i);
        if (output && output->producer)
            return true;
    }
    return false;
}

static void apply_earlier_need(struct attempt *attempt)
{
    struct overwriting_task *record =
        map_remove(&attempt->function->overwriting_tasks, attempt->task);
    if (!record)
        return;
    if (record->needs_empty_gpu)
        headroom_demand_empty_gpu(attempt, record->pool_bytes);
    else
        attempt->needed_bytes = max_u64(attempt->needed_bytes, record->pool_bytes);
    free(record);
}

static bool reads_from_waiter(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++)
        if (attempt->inputs[i]->producer && attempt->inputs[i]->producer->is_waiting)
            return true;
    return false;
}

bool assignment_accept(struct pipeline *pipeline, const struct msg_assign *assign,
                       struct error *err)
{
    struct memory *memory = pipeline->memory;
    struct task_function *function = definitions_get(pipeline->definitions, assign->function);
    bool is_gpu = pipeline->context->options.is_gpu;
    if (!function || !is_within_limits(assign) || (assign->is_cpu_task && !is_gpu) ||
        (assign->life && is_command(&function->definition.message)) ||
        is_duplicate(pipeline, assign))
        return fail(err, TREADLE_PROTOCOL, "the attempt %lu makes no sense", assign->attempt);

    struct attempt *attempt = attempt_table_add(pipeline->attempts, assign, function);
    if (is_gpu && !attempt->is_cpu_task) {
        attempt->host_reading = function->host_reading;
        attempt->needs_empty_gpu = attempt->is_command && attempt->share == WHOLE_SHARE;
    }
    apply_earlier_need(attempt);
    if (attempt->is_rank && attempt->is_suspect && is_gpu && attempt->share > 0 &&
        !attempt->is_command)
        headroom_demand_empty_gpu(attempt, attempt->needed_bytes); /* some rank has lacked memory */
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        attempt->inputs[i] = replica_acquire(memory, assign->inputs.items[i]);
        replica_add_reader(memory, attempt->inputs[i]);
        fetch_reconsider(memory, attempt->inputs[i]);
    }
    for (uint32_t i = 0; i < attempt->output_count; i++) {
        replica_discard(memory, assign->task + i); /* an earlier attempt may have left one */
        attempt->outputs[i] = replica_acquire(memory, assign->task + i);
        assert(attempt->outputs[i]->state == REPLICA_ABSENT && !attempt->outputs[i]->producer);
        attempt->outputs[i]->producer = attempt;
    }
    if (attempt_is_call(attempt))
        actors_accept_call(pipeline, attempt);
    else if (reads_from_waiter(attempt))
        ending_conclude(pipeline, attempt, &(struct attempt_end){.is_returned = true});
    return true;
}

/* ---- Taking away ---- */

/* Makes sure that the attempt will not start. Returns false if it has already started. */
static bool prevent_start(struct attempt *attempt)
{
    if (attempt->is_suspended)
        return false;
    if (!attempt->lane)
        return true;
    return lane_take_back(attempt);
}

void assignment_revoke(struct pipeline *pipeline, uint64_t id)
{
    struct attempt *attempt = attempt_table_get(pipeline->attempts, id);
    if (!attempt || attempt->is_revoked)
        return;
    attempt->is_revoked = true;
    /* The task may be assigned again before this attempt has ended. */
    for (uint32_t i = 0; i < attempt->output_count; i++)
        replica_detach(&pipeline->memory->replicas, attempt->outputs[i]);

    if (attempt->is_settled && attempt_is_life(attempt))
        actors_stop(pipeline, calls_find_actor(pipeline, attempt));
    else if (prevent_start(attempt))
        ending_conclude(pipeline, attempt,
                        &(struct attempt_end){.is_returned = attempt_is_call(attempt) &&
                                                             !attempt->has_started});
    else if (attempt->lane)
        lane_note_revoked(attempt);
}

void assignment_revoke_all(struct pipeline *pipeline)
{
    assert(list_is_empty(&pipeline->executors->all));
    const struct id_map *attempts = &pipeline->attempts->by_id;
    size_t cursor = 0;
    while (attempts->count > 0) {
        const struct attempt *attempt = id_map_any(attempts, &cursor);
        assignment_revoke(pipeline, attempt->id);
    }
}

static bool has_consumers(const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->output_count; i++)
        if (attempt->outputs[i]->readers > 0)
            return true;
    return false;
}

void assignment_return_consumers(struct pipeline *pipeline, const struct attempt *waiter)
{
    if (!has_consumers(waiter))
        return;
    VEC(struct attempt *) consumers = {0};
    id_map_each(attempt, &pipeline->attempts->by_id, struct attempt)
        if (!attempt_is_call(attempt) && reads_from_waiter(attempt) && prevent_start(attempt))
            must(vec_push(&consumers, attempt));
    vec_each(consumer, &consumers)
        ending_conclude(pipeline, *consumer, &(struct attempt_end){.is_returned = true});
    vec_free(&consumers);
}

void assignment_recall(struct pipeline *pipeline, struct numbers ids)
{
    VEC(uint64_t) recalled = {0};
    for (size_t i = 0; i < ids.count; i++) {
        struct attempt *attempt = attempt_table_get(pipeline->attempts, ids.items[i]);
        if (!attempt || attempt->life || attempt->is_rank || has_consumers(attempt))
            continue;
        if (prevent_start(attempt)) {
            must(vec_push(&recalled, attempt->id));
            ending_discard(pipeline, attempt);
        }
    }
    SEND_TO_SCHEDULER(pipeline->context, recalled, .attempts = {recalled.items, recalled.count});
    vec_free(&recalled);
}
