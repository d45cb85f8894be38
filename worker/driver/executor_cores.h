/* Chooses the cores on which an executor runs, and how many threads its libraries start. */
#pragma once

#include "worker/core/model/action.h"
#include "worker/driver/limits.h"

struct executor_cores {
    uint64_t threads;   /* for BLAS, OpenMP and the like; 0 leaves that to them */
    uint64_t near_cpus; /* how many of the worker's cores near its GPU it takes up */
    bool is_anywhere;   /* it runs on all of `allowed_cpus`, and not only where the worker does */
};

/*
 * Chooses for the executor of a START_EXECUTOR action. `near_cpus_taken` is the sum of `near_cpus`
 * over the worker's other executors, and `concurrency` is the setting.
 */
struct executor_cores executor_cores_choose(const struct worker_action *start,
                                            const struct worker_limits *limits,
                                            uint64_t concurrency, uint64_t near_cpus_taken);
