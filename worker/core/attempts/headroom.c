/*
 * An attempt that has run out is given a number of free bytes, which shortages.c chooses. If it
 * then succeeds, its function learns the terms that this came to. Meeting those again takes no
 * measuring, and no work at all unless another executor has run or the pool has grown.
 *
 * Nothing shows whether a function has come to need less, since its tasks simply succeed. So the
 * terms lapse after a number of tasks, which rises each time that they have to be learned again.
 */
#include "worker/core/attempts/headroom.h"

#include "worker/core/attempts/footprint.h"
#include "worker/core/attempts/pipeline.h"

enum {
    FIRST_TERMS_SPAN = 100,
    TERMS_SPAN_FACTOR = 4,
};

static const struct headroom_terms empty_gpu = {.pool_bytes = 0, .retires_executors = true};

/* ---- Taking memory back. Each function returns true once that is done, and sets `terms`. ---- */

static bool meet_terms(struct pipeline *pipeline, struct headroom_terms terms,
                       const struct task_function *spared)
{
    pipeline->headroom.terms = terms;
    return reclaim_to_terms(pipeline->memory, terms, spared);
}

/* One block for all that the attempt needs of the pool takes one slab, with the least to spare. */
static bool empty_gpu_for(struct pipeline *pipeline, struct attempt *attempt)
{
    attempt->needs_one_block = true;
    return meet_terms(pipeline, empty_gpu, NULL);
}

static bool meet_goal(struct pipeline *pipeline, struct attempt *attempt)
{
    struct memory *memory = pipeline->memory;
    struct shortage *shortage = attempt->shortage;
    uint64_t growth = footprint_of_missing_inputs(attempt) + attempt->needed_bytes;
    uint64_t wanted = shortage->goal_bytes + growth;
    enum reclaim_result result =
        reclaim_free_bytes(memory, &wanted, shortage->least_bytes + growth, attempt->function);
    shortage->goal_bytes = wanted - growth;
    if (result == RECLAIM_SHORT) {
        headroom_demand_empty_gpu(attempt, shortage->pool_bytes);
        return empty_gpu_for(pipeline, attempt);
    }
    if (result == RECLAIM_PENDING)
        return false;

    pipeline->headroom.terms = (struct headroom_terms){
        .pool_bytes = memory->usage.pool_bytes + memory->reclaim.free_bytes - shortage->goal_bytes,
        .retires_executors = memory->reclaim.has_retiring_helped,
    };
    return true;
}

static bool take_back_for(struct pipeline *pipeline, struct attempt *attempt)
{
    if (attempt->needs_empty_gpu)
        return empty_gpu_for(pipeline, attempt);
    if (attempt->shortage)
        return meet_goal(pipeline, attempt);
    return meet_terms(pipeline, attempt->function->terms, attempt->function);
}

/* ---- Admission ---- */

/*
 * Any more of a reservation would take the room that the task has been lacking, perhaps for a
 * result that it can allocate later. The originals of the inputs that a Python task copies are
 * among what it can do without, too.
 */
void headroom_demand_empty_gpu(struct attempt *attempt, uint64_t pool_bytes)
{
    attempt->needs_empty_gpu = true;
    if (attempt->has_copied_inputs && pool_bytes > 0)
        attempt->moves_inputs = true;
    /* A task that moves its inputs waits for a reservation, so that cannot be empty. */
    attempt->needed_bytes = max_u64(pool_bytes, attempt->moves_inputs ? TREADLE_ALIGNMENT : 0);
}

bool headroom_reserve(struct pipeline *pipeline, struct attempt *attempt)
{
    struct headroom *headroom = &pipeline->headroom;
    if (headroom->holder != attempt) {
        headroom->holder = attempt;
        headroom->is_ready = false;
        reclaim_begin(pipeline->memory);
    }
    if (headroom->is_ready)
        return true;
    if (!take_back_for(pipeline, attempt))
        return false;

    headroom->is_ready = true;
    pipeline->memory->slabs.ceiling = headroom->terms.pool_bytes;
    attempt->reservation_size = RESERVATION_NOT_CHOSEN;
    return true;
}

void headroom_release(struct pipeline *pipeline, const struct attempt *attempt)
{
    struct headroom *headroom = &pipeline->headroom;
    if (headroom->holder != attempt)
        return;
    headroom->holder = NULL;
    pipeline->memory->slabs.ceiling = NO_CEILING;
    headroom->was_released = true;
}

void headroom_on_success(struct pipeline *pipeline, struct attempt *attempt)
{
    struct task_function *function = attempt->function;
    if (pipeline->headroom.holder != attempt || attempt->is_command)
        return;
    if (!attempt->shortage && !attempt->needs_empty_gpu) {
        function->terms_left -= min_u64(function->terms_left, 1);
        return;
    }

    /* The task may have made the pool pass its ceiling, and has evidently had room for that. */
    function->terms = pipeline->headroom.terms;
    if (!attempt->has_trimmed)
        function->terms.pool_bytes =
            max_u64(function->terms.pool_bytes, pipeline->memory->usage.pool_bytes);
    if (function->terms_left == 0)
        function->terms_span = max_u64(function->terms_span * TERMS_SPAN_FACTOR, FIRST_TERMS_SPAN);
    function->terms_left = function->terms_span;
}

/* ---- Another worker's command ---- */

void headroom_on_vacate(struct pipeline *pipeline, uint64_t attempt)
{
    pipeline->headroom.lent_to = attempt;
    pipeline->headroom.is_vacating = true;
    reclaim_begin(pipeline->memory);
}

void headroom_on_reoccupy(struct pipeline *pipeline)
{
    pipeline->headroom.lent_to = 0;
    pipeline->headroom.is_vacating = false;
}

static bool has_attempt_on_turn(const struct attempt_table *attempts)
{
    id_map_each(attempt, &attempts->by_id, struct attempt)
        if (attempt->share > 0 && !attempt->is_aside && !attempt->is_settled)
            return true;
    return false;
}

/* Returns true once the GPU is as empty as it can be made. */
static bool vacate(struct pipeline *pipeline)
{
    if (!pipeline->context->options.is_gpu)
        return true;
    bool is_idle = !has_attempt_on_turn(pipeline->attempts) && pipeline->executors->busy_share == 0;
    return is_idle && reclaim_to_terms(pipeline->memory, empty_gpu, NULL);
}

void headroom_run(struct pipeline *pipeline)
{
    struct headroom *headroom = &pipeline->headroom;
    struct worker_context *context = pipeline->context;
    if (headroom->is_vacating && vacate(pipeline)) {
        headroom->is_vacating = false;
        SEND_TO_SCHEDULER(context, vacate, .attempt = headroom->lent_to);
    }
    if (headroom->was_released && !list_is_empty(&pipeline->memory->room.requests))
        context_wake_at(context, context->now);
    headroom->was_released = false;
}
