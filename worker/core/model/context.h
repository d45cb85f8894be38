/*
 * What every module of the worker's core has in place of I/O: the options, the time, a timer, an
 * outbox for the scheduler, and a queue of actions for the driver.
 */
#pragma once

#include "common/base/must.h"
#include "common/base/vec.h"
#include "worker/core/model/action.h"
#include "worker/core/model/options.h"

#include <assert.h>

struct worker_context {
    struct worker_options options;
    uint64_t now;        /* the time of the event that is being handled */
    uint64_t deadline;   /* when the next turn must end at the latest, or NEVER */
    struct bytes outbox; /* encoded messages for the scheduler */
    VEC(struct worker_action) actions;
    size_t actions_taken; /* how many of `actions` the driver has had */
    uint64_t last_id;
};

/* Copies `options`, and rounds the limits of the pool down to its alignment. */
void context_init(struct worker_context *context, const struct worker_options *options);
void context_free(struct worker_context *context);

/* Queues a message: SEND_TO_SCHEDULER(context, locate, .buffer = 7). */
#define SEND_TO_SCHEDULER(context, ...) must(ENCODE(&(context)->outbox, __VA_ARGS__))

/* Queues an action. Call it only at the end of a turn, after which the driver takes all actions. */
void context_add_action(struct worker_context *context, struct worker_action action);

/* Takes the oldest action from the queue. Returns false if there is none. */
bool context_take_action(struct worker_context *context, struct worker_action *action);

/* Returns an id for a slab or an executor. Ids start at 1, and are never used again. */
static inline uint64_t context_new_id(struct worker_context *context)
{
    return ++context->last_id;
}

/* Forgets the last turn's deadline. Call it when the end of a turn begins. */
static inline void context_clear_deadline(struct worker_context *context)
{
    context->deadline = NEVER;
}

/*
 * Asks for another turn no later than `time`, which may be the present or NEVER. The end of each
 * turn starts without a deadline, so a module that is still waiting must ask again in each turn.
 */
static inline void context_wake_at(struct worker_context *context, uint64_t time)
{
    assert(time >= context->now);
    context->deadline = min_u64(context->deadline, time);
}

/* Returns false if `time` has come. Otherwise it asks for a turn then. */
static inline bool context_wait_until(struct worker_context *context, uint64_t time)
{
    if (context->now >= time)
        return false;
    context_wake_at(context, time);
    return true;
}
