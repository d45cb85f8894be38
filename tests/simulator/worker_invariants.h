/* Checks a worker's core from the inside. */
#pragma once

#include "worker/core/core.h"

/*
 * Returns the first violation that it finds, or NULL. Call it between turns. With
 * `should_be_empty`, any attempt or replica that is left is a violation too.
 */
const char *worker_invariants_check(const struct worker_core *core, bool should_be_empty);

/* The most memory that the worker's buffers have taken at once. */
uint64_t worker_peak_bytes(const struct worker_core *core);

/* Whether the worker has no attempts. */
bool worker_is_idle(const struct worker_core *core);

/* Whether the pool has a replica that no attempt reads, and that nothing keeps in place. */
bool worker_can_spill(const struct worker_core *core);
