/* The settings that a worker's core is created with. */
#pragma once

#include "common/base/bytes.h"

/* The strings and the handle are not copied, so they must outlive the core. */
struct worker_options {
    const char *name;   /* the worker's name */
    const char *device; /* the id of its device */
    bool is_gpu;

    uint64_t device_bytes;   /* all the memory that the device has */
    uint64_t memory_limit;   /* the size of pool beyond which the worker spills */
    uint64_t task_limit;     /* what the pool may grow to if spilling cannot help; 0 for the same */
    uint64_t host_limit;     /* the most bytes that host memory may hold; may be 0 */
    struct span host_handle; /* by which executors map HOST_SLAB */
    uint64_t disk_limit;     /* the most bytes that may be spilled to disk; may be 0 */
    const char *spill_dir;   /* appears in error messages, and has no other use in the core */
    uint64_t memory_timeout; /* how long to wait for room while nothing frees any */
    uint64_t idle_timeout;   /* how long to keep an unused executor, slab or host memory */
    size_t max_executors;    /* not counting those of commands, or of CPU tasks on a GPU worker */
    uint64_t cpus;           /* the most CPU tasks that a GPU worker is given at once */

    /* The core only passes these on to its executors. */
    uint64_t spin;
    const char *nvrtc_library, *kernel_cache;
};
