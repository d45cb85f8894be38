/*
 * *Headroom* is GPU memory outside the pool, which PyTorch, JAX, cudaMalloc() and commands take
 * without asking. Most tasks find enough of it, and this module costs them nothing. For the others,
 * it reserves the GPU: it takes memory back before the task starts, and keeps the pool from growing
 * while the task runs, which it does alone. That is done for
 *
 *   - an attempt that has run out of such memory, and the next tasks of the same function;
 *   - a command that has the whole GPU, whether that command runs here or on another worker.
 */
#pragma once

#include "worker/core/model/attempt.h"

struct pipeline;

/* A zeroed one is ready for use. */
struct headroom {
    struct attempt *holder;      /* the attempt for which the GPU is reserved, or NULL */
    bool is_ready;               /* the memory for `holder` has been taken back */
    struct headroom_terms terms; /* what `holder` has been given */
    bool was_released;           /* in this turn, so the fetches that were held back need another */

    uint64_t lent_to; /* the attempt of the other worker's command that has the GPU, or 0 */
    bool is_vacating; /* the GPU is not empty for that command yet */
};

static inline bool headroom_is_reserved(const struct headroom *headroom)
{
    return headroom->holder || headroom->lent_to;
}

/* ---- Admission ---- */

/* Whether the GPU must be reserved for the attempt. */
static inline bool headroom_is_needed(const struct attempt *attempt)
{
    return attempt->shortage || attempt->needs_empty_gpu || attempt->function->terms_left > 0;
}

/*
 * Has the attempt's next run get the empty GPU. `pool_bytes` is what the task had allocated from
 * the pool when it last ran out of memory.
 */
void headroom_demand_empty_gpu(struct attempt *attempt, uint64_t pool_bytes);

/*
 * Reserves the GPU for the head of the queue, on a worker where nothing runs. Call it at the end of
 * each turn until it returns true. It may change what the attempt needs of the pool.
 */
bool headroom_reserve(struct pipeline *pipeline, struct attempt *attempt);

/* Ends the reservation of the GPU, if the attempt has it. */
void headroom_release(struct pipeline *pipeline, const struct attempt *attempt);

/* Learns from an attempt that has succeeded. */
void headroom_on_success(struct pipeline *pipeline, struct attempt *attempt);

/* ---- Another worker's command ---- */

void headroom_on_vacate(struct pipeline *pipeline, uint64_t attempt);
void headroom_on_reoccupy(struct pipeline *pipeline);

/* Empties a GPU that has been lent, and then answers `vacate`. Call it at the end of each turn. */
void headroom_run(struct pipeline *pipeline);

/* Whether memory is being taken back at present, which calls would undo by allocating. */
static inline bool headroom_is_reclaiming(const struct headroom *headroom)
{
    return headroom->is_vacating || (headroom->holder && !headroom->is_ready);
}
