/*
 * Admits attempts to the pool, one at a time. An admitted attempt has pinned its inputs, has room
 * for those that are not resident, and has a reservation for its outputs if it needs one.
 */
#pragma once

#include "worker/core/memory/room.h"
#include "worker/core/model/attempt.h"

struct pipeline;

struct admission {
    struct list queue;  /* the attempts that wait for memory; only the first may hold any */
    struct list parked; /* those that have left the queue because nothing can make room for them */
    struct attempt *pinning; /* the one queued attempt that holds memory, or NULL */
    size_t admitted_count;
    uint64_t host_bytes; /* of the admitted attempts together */
    /* The attempt that is admitted alone, to move its inputs or to have the GPU; or NULL. */
    struct attempt *lone_attempt;
};

enum admission_result {
    ADMISSION_ADVANCED, /* The attempt has left the queue, or will ask in another way. */
    ADMISSION_BLOCKED,  /* The attempt must wait where it is, and so must those behind it. */
    ADMISSION_REFUSED,  /* The attempt will never get its room, and the caller must end it. */
};

struct admission_refusal {
    struct error why;
    uint64_t footprint; /* what the attempt needs in all, if that is beyond the limit; or 0 */
};

void admission_init(struct admission *admission);

/* Queues an attempt whose inputs all have a source. One that lacked memory goes to the front. */
void admission_enqueue(struct pipeline *pipeline, struct attempt *attempt);

/* Returns the head of the queue, or NULL. */
static inline struct attempt *admission_first(const struct admission *admission)
{
    return list_first(&admission->queue, struct attempt, entry);
}

/*
 * Takes one step towards admitting `attempt`, which must head its queue. Call it only at the end of
 * a turn. It fills in `refusal` if the result is ADMISSION_REFUSED.
 */
enum admission_result admission_advance(struct pipeline *pipeline, struct attempt *attempt,
                                        struct admission_refusal *refusal);

/*
 * Gives up the pins and the reservations of an attempt that has no launch, and puts it back in the
 * state ATTEMPT_WAITING. The caller must move it out of whichever list it is in.
 */
void admission_withdraw(struct pipeline *pipeline, struct attempt *attempt);

/*
 * Has an admitted attempt stand aside, or take its place again. It keeps its memory meanwhile, but
 * the others no longer wait for it to end, since it may be waiting for them.
 */
void admission_set_aside(struct pipeline *pipeline, struct attempt *attempt, bool is_aside);

/* Whether the attempt may need memory before it starts. If not, a call can skip the queue. */
bool admission_needs_room(const struct attempt *attempt);
void admission_admit_at_once(struct pipeline *pipeline, struct attempt *call);

/* Has the head of the pool's queue give up the room that it has so far. Returns false if none. */
bool admission_give_way(struct pipeline *pipeline);

/* Unpins the inputs of a running attempt. Fails unless its executor was asked to move them. */
bool admission_on_inputs_moved(struct pipeline *pipeline, struct attempt *attempt,
                               struct error *err);

/* Queues the parked attempts again, if they may fare better. Call it before a turn's admissions. */
void admission_unpark_if_due(struct pipeline *pipeline);

/* Asks for the turn in which parked attempts will be due. Call it after a turn's admissions. */
void admission_schedule_unpark(struct pipeline *pipeline);

static inline bool admission_has_waiters(const struct admission *admission)
{
    return !list_is_empty(&admission->queue) || !list_is_empty(&admission->parked);
}

/* Whether attempts are parked, and none is admitted whose end could help them. */
static inline bool admission_is_stuck(const struct admission *admission)
{
    return !list_is_empty(&admission->parked) && admission->admitted_count == 0;
}

/* What the attempts other than CPU tasks are doing. */
enum attempt_activity admission_activity(const struct pipeline *pipeline);

/* Calls room_wait() with the activity of all attempts. */
bool admission_wait_for_room(struct pipeline *pipeline);
