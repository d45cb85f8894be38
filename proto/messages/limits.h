/* The protocol's versions, limits and ids. */
#pragma once

#include "common/base/base.h"

enum {
    PROTOCOL_VERSION = 1,
    OLDEST_PROTOCOL_VERSION = 1, /* that this release still speaks */

    NAME_LIMIT = 64,         /* bytes in the name of a worker or a client */
    INPUT_LIMIT = 1000000,   /* of one task */
    OUTPUT_LIMIT = 65536,    /* of one task */
    ARGS_LIMIT = 1 << 20,    /* bytes */
    INLINE_LIMIT = 1024,     /* host values up to this size ride in messages */
    DIMENSION_LIMIT = 64,    /* of a layout */
    LAYOUT_LIMIT = 2048,     /* bytes in an encoded one */
    DETAIL_LIMIT = 64 << 10, /* bytes in a failure's detail */
};

enum {
    LABEL_LIMIT = 255,        /* bytes in the name of a buffer or a lock */
    WORKER_LIST_LIMIT = 1024, /* workers that a task may be restricted to */
    RESOURCE_LIMIT = 64,      /* of one task */
};

enum {
    STEP_LIMIT = 1000000,  /* of one job */
    STEP_PAGE = 8192,      /* steps in one answer */
    STEP_NAME_LIMIT = 255, /* bytes in the name of a job or a stage, and in a step's label */
    LOG_LIMIT = 64 << 10,  /* bytes that are kept of what a step prints: the last */
    RETRY_LIMIT = 1000,    /* of one task */
    GANG_LIMIT = 64,       /* GPUs of one task */
    REPLICA_LIMIT = 64,    /* that a put may ask for */
};

/* What a job's stages and steps may take, as messages. */
#define JOB_LIMIT (512 * MIB)

/* These numbers are sent and stored. From STEP_SUCCEEDED on, a step has ended. */
enum step_state {
    STEP_WAITING = 0,
    STEP_RUNNING = 1,
    STEP_SUCCEEDED = 2,
    STEP_FAILED = 3,
    STEP_CANCELLED = 4,
    STEP_SKIPPED = 5, /* since something that it needs has not succeeded */
    STEP_STATE_COUNT
};

static inline const char *step_state_name(enum step_state state)
{
    static const char *const names[STEP_STATE_COUNT] = {
        [STEP_WAITING] = "waiting", [STEP_RUNNING] = "running",     [STEP_SUCCEEDED] = "succeeded",
        [STEP_FAILED] = "failed",   [STEP_CANCELLED] = "cancelled", [STEP_SKIPPED] = "skipped",
    };
    return names[state];
}

/* A share of a worker is counted in these parts. */
#define WHOLE_SHARE ((uint64_t)1 << 20)

/* The most tasks that a worker runs at once, and so the smallest share. */
enum {
    CONCURRENCY_LIMIT = 16
};

#define CODE_LIMIT (256 * MIB)

/* More than any device has, and far from overflowing. */
#define ALLOCATION_LIMIT ((uint64_t)1 << 48)

/* With the limits above, the largest message is an `assign` of 15 MB. */
#define MESSAGE_LIMIT (15 * MIB)

/*
 * Clients number their own functions, tasks and buffers, so that submitting never waits. The top of
 * an id is the number that the scheduler gave the client.
 */
enum {
    LOCAL_ID_BITS = 40
};
#define PEER_ID_LIMIT ((uint64_t)1 << (64 - LOCAL_ID_BITS))

static inline uint64_t id_for(uint64_t owner, uint64_t local_part)
{
    return owner << LOCAL_ID_BITS | local_part;
}

static inline uint64_t owner_of_id(uint64_t id)
{
    return id >> LOCAL_ID_BITS;
}

static inline uint64_t local_part_of_id(uint64_t id)
{
    return id & (((uint64_t)1 << LOCAL_ID_BITS) - 1);
}
