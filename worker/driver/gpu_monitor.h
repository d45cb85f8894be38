/* Watches a GPU, through NVML: how busy it is, and whether other programs are filling it. */
#pragma once

#include "common/base/log.h"
#include "common/device/device.h"
#include "common/device/gpu_usage.h"

#include <uv.h>

struct lookout;

struct lookout_events {
    /* What the worker has taken of the GPU for its pool, or NEVER while tasks may hold more. */
    uint64_t (*held_bytes)(struct lookout *lookout);
    /* `reason` has changed. */
    void (*changed)(struct lookout *lookout);
    /* `usage` has changed. */
    void (*measured)(struct lookout *lookout);
};

struct lookout {
    const struct lookout_events *events;
    const struct device *gpu;
    const struct logger *log;
    uint64_t limit;
    char reason[128];       /* why tasks should keep off, or "" */
    struct gpu_usage usage; /* zeroed while it cannot be seen */
    bool is_disturbed;      /* its owner sets this whenever `held_bytes` may have changed */

    struct nvml *nvml; /* NULL if it is not watching */
    int presence;      /* a descriptor, by which other workers on this GPU know of it */
    uv_timer_t timer;
    uv_work_t work;
    bool is_looking;
    uint64_t held_bytes;
    struct gpu_usage reading; /* which the other thread writes */
};

/*
 * The caller fills in the first four fields. The first look is over when this returns, and the rest
 * are taken on another thread. It does nothing without a GPU, or without NVML.
 */
void lookout_start(struct lookout *lookout, uv_loop_t *loop);

/* Runs the loop until a look that is under way has ended. */
void lookout_stop(struct lookout *lookout);
