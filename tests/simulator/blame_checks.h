/* Checks that a task which brings workers down is stopped, and that no other is blamed for that. */
#pragma once

#include "common/base/base.h"

struct graph;
struct machine;
struct plan;
struct world;

/* The scheduler's `worker_loss_limit`. */
enum {
    WORKER_LOSS_LIMIT = 3
};

/* Has a task of the plan bring its worker down. The simulation fails if that is one too many. */
void blame_checks_kill_worker(struct machine *machine, const struct graph *graph,
                              const struct plan *plan);

/* Whether the scheduler may rightly have taken a sound task for one that brings workers down. */
bool blame_checks_may_blame_innocent(const struct world *world);
