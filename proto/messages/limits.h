/* The protocol's versions, and the limits on what its messages may hold. */
#pragma once

#include "common/base/base.h"

enum {
    PROTOCOL_VERSION = 1,
    OLDEST_PROTOCOL_VERSION = 1, /* that this release still speaks */
};

/* ---- Names, in bytes ---- */

enum {
    NAME_LIMIT = 64,       /* of a worker or a client */
    LABEL_LIMIT = 255,     /* of a published buffer or a lock */
    STEP_NAME_LIMIT = 255, /* of a job or a stage; also the limit on a step's label */
};

/* ---- One task ---- */

enum {
    INPUT_LIMIT = 1000000,
    OUTPUT_LIMIT = 65536,
    ARGS_LIMIT = 1 << 20, /* bytes */
    RETRY_LIMIT = 1000,
    RESOURCE_LIMIT = 64,      /* different resources that it needs */
    WORKER_LIST_LIMIT = 1024, /* workers that it may be restricted to */
    GANG_LIMIT = 64,          /* GPUs that it needs */
    CPU_LIMIT = 65536,        /* cores that it needs */
    DETAIL_LIMIT = 64 << 10,  /* bytes in the `detail` of its failure */
};

/* The least RAM that a task may ask for. No process runs in less, so the unit was forgotten. */
#define HOST_MEMORY_MINIMUM MIB

/* The bytes in one function's code. */
#define CODE_LIMIT (256 * MIB)

/* A task's share of a worker is counted in parts, of which a whole worker has this many. */
#define WHOLE_SHARE ((uint64_t)1 << 20)

/* The most tasks that a worker runs at once. The smallest share is one part in this many. */
enum {
    CONCURRENCY_LIMIT = 16
};

/* ---- Actors, nested tasks and groups ---- */

enum {
    POOL_LIMIT = 4096,               /* instances of one actor */
    ACTOR_CONCURRENCY_LIMIT = 10000, /* calls that one instance has under way */
    DEPTH_LIMIT = 64,                /* tasks that a task is nested in */
    RANK_LIMIT = 4096,               /* tasks in one group */
    MEETING_VALUE_LIMIT = 256,       /* bytes that a rank brings to a meeting */
};

/* ---- One buffer ---- */

enum {
    INLINE_LIMIT = 1024,  /* a value in host memory of up to this many bytes travels in messages */
    DIMENSION_LIMIT = 64, /* of its layout */
    LAYOUT_LIMIT = 2048,  /* bytes in its encoded layout */
    REPLICA_LIMIT = 64,   /* that a put may ask for */
};

/* The bytes in one allocation. This is more than any device has, and far from overflowing. */
#define ALLOCATION_LIMIT ((uint64_t)1 << 48)

/* ---- One job ---- */

enum {
    STEP_LIMIT = 1000000,
    STEP_PAGE = 8192,     /* steps in one answer to `list_steps` */
    LOG_LIMIT = 64 << 10, /* the last so many bytes of each step's output are kept */
};

/* The bytes in all of a job's `stage` and `step` messages. */
#define JOB_LIMIT (512 * MIB)

/* ---- One message ---- */

/* With the limits above, the largest message is an `assign` of 15 MB. */
#define MESSAGE_LIMIT (15 * MIB)
