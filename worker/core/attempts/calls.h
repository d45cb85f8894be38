/*
 * The worker's record of an actor, and the order of its calls. One call at a time is let into the
 * pipeline, and the next follows once that has been launched, so none can overtake another.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"

struct attempt;
struct executor;
struct pipeline;

/* It exists from the end of its constructor until its executor has exited, or is free again. */
struct actor {
    struct attempt *life;
    struct executor *executor;
    bool is_exhausted; /* it is a generator, and has said that it has no more items */

    /* Its calls that are not launched */
    struct list held;         /* oldest first */
    struct attempt *entering; /* the one that is in the pipeline, or NULL */
    struct list suspended, resumable;
    size_t suspended_count; /* of both those lists */
};

/* A zeroed one is empty. */
struct actors {
    struct map by_life;
    bool has_paused_calls; /* some are held while GPU memory is being taken back */
};

/* Returns the actor of a call or a life, or NULL if it has none. */
struct actor *calls_find_actor(const struct pipeline *pipeline, const struct attempt *attempt);

/* Lets the actor's next call into the pipeline, if it has room for one. `actor` may be NULL. */
void calls_feed(struct pipeline *pipeline, struct actor *actor);

/* Does so for all actors, if they have been paused. Call it before a turn's admissions. */
void calls_feed_paused(struct pipeline *pipeline);

/* Notes that a call has been launched, or is about to be freed. */
void calls_on_left_pipeline(struct pipeline *pipeline, struct attempt *call);

/* Whether some actor is running a call, whose end may free memory. */
bool calls_are_running(const struct pipeline *pipeline);

/*
 * A call is never run again, so it waits for the memory that it asks for while others may free
 * some. The first says whether any call is doing so. The second says whether a call that is not
 * doing so holds memory, which it will let go of when it ends.
 */
bool calls_lack_memory(const struct pipeline *pipeline);
bool calls_may_free_memory(const struct pipeline *pipeline);
