/*
 * Watches the worker's GPU through NVML: how busy it is, and whether other programs are filling its
 * memory, in which case the worker should pause. It also ends the process if the GPU's context has
 * broken, which neither an idle worker nor UCX would notice.
 */
#pragma once

#include "common/base/log.h"
#include "common/device/device.h"
#include "common/device/gpu_usage.h"
#include "worker/core/core.h"

#include <uv.h>

struct gpu_monitor;

/* These are called on the loop's thread, and may be called before gpu_monitor_start() returns. */
struct gpu_monitor_events {
    void (*pause_reason_changed)(struct gpu_monitor *monitor);
    void (*usage_changed)(struct gpu_monitor *monitor);
};

/* A monitor must last until its loop has been closed. */
struct gpu_monitor {
    /* The owner fills in these, and leaves the rest zeroed. */
    const struct gpu_monitor_events *events;
    const struct logger *log;
    struct device *gpu;
    const struct worker_core *core; /* which knows how much of the GPU the worker holds */
    uint64_t foreign_limit;         /* the most that other programs may hold without a pause */

    /* The owner reads these. */
    char pause_reason[128];     /* why the worker should take no tasks, or "" */
    struct msg_gpu_usage usage; /* zeroed while NVML cannot see the GPU */
    struct nvml *nvml;          /* NULL if it takes no samples */

    int presence_fd; /* holds the lock by which other workers on this GPU know of this one */
    uv_timer_t timer;

    /* One sample, which is taken on a thread of libuv's pool. */
    uv_work_t work;
    bool is_sampling;
    uint64_t held_bytes;    /* worker_held_bytes() when the sample began */
    bool are_bytes_unknown; /* the worker may have held more than that during the sample */
    struct gpu_usage sample;
    uint64_t sampled_pool_bytes;
};

/*
 * Takes a first sample before it returns, and then one each second in the background. It does
 * nothing if the device is not a GPU. If NVML cannot be loaded, it watches only the context.
 */
void gpu_monitor_start(struct gpu_monitor *monitor, uv_loop_t *loop);

/* Call it whenever the core has had an event, after which the worker may hold more of the GPU. */
static inline void gpu_monitor_note_activity(struct gpu_monitor *monitor)
{
    monitor->are_bytes_unknown = true;
}

/* Stops watching. It runs the loop until a sample that is under way has been taken. */
void gpu_monitor_stop(struct gpu_monitor *monitor);
