/*
 * The part of backfill that concerns a gang's GPUs. The gang takes whichever come free first, so
 * its reservation covers all the candidates of `leader`, which need not be the one that leads it.
 */
#pragma once

#include "scheduler/core/policy/backfill.h"

/* When enough GPUs are expected to be idle, if they start nothing else meanwhile. */
struct backfill_start gang_backfill_start(const struct scheduler *scheduler,
                                          const struct needs *needs, const struct worker *leader);

/* Whether a task with the needs `filler` could run on `worker`, and take no GPU from the gang. */
bool gang_backfill_is_spare(const struct needs *needs, const struct worker *leader,
                            const struct needs *filler, const struct worker *worker);
