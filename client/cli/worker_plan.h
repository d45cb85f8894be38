/* Which workers this machine gets, and what they are called. */
#pragma once

#include "client/cli/launch.h"
#include "common/device/gpus.h"

struct planned_worker {
    char device[GPU_ID_SIZE];
    char name[NAME_LIMIT + 1];
    size_t gpu; /* its place among the visible ones, or NO_GPU */
};
#define NO_GPU SIZE_MAX

struct plan {
    VEC(struct planned_worker) workers;
    char prefix[NAME_LIMIT / 2];              /* of their names */
    char cpu_concurrency[24], cpu_memory[24]; /* "" to leave the setting alone */
};

/* Fills a zeroed plan. The caller frees `workers`, even on failure. */
bool plan_workers(struct plan *plan, const struct launch *launch, const struct settings *settings,
                  struct error *err);
