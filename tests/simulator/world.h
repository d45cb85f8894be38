/*
 * What all the models in one simulation share: a virtual clock with its queue of events, one stream
 * of random numbers, and the facts by which one model judges what another has caused.
 *
 * A model acts only in the handler of an event, and lets time pass by scheduling another event. It
 * takes every choice from the world's random numbers, so the seed decides the whole run.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/map.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"
#include "tests/simulator/program_checks.h"
#include "tests/simulator/progress_checks.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/summary.h"

struct machine;
struct server;
struct sim_peer;

/* What the virtual clock shows when a simulation starts. */
#define START_TIME SECOND

struct world {
    const struct scenario *scenario;
    uint64_t now;
    uint64_t random;      /* the state for random_below() */
    struct heap events;   /* by the time at which they are due, and then by their numbers */
    uint64_t event_count; /* the last number that was given to an event or to a tag */

    struct server *server;        /* drives the scheduler's core */
    VEC(struct sim_peer *) peers; /* every client and worker that has ever joined, in that order */
    VEC(struct machine *) machines; /* the workers among those that have not gone */
    struct decoder decoder;         /* for any model that decodes only one message at a time */

    /* The models that cause faults set these for good, and the models that check read them. */
    bool may_lose_data; /* something has happened that can destroy a buffer */
    bool may_repeat;    /* a restarted scheduler may have gone on without a peer's last messages */
    bool may_lack_gpu_memory;    /* another program has taken memory that tasks count on */
    bool has_parent_held_memory; /* a task has kept part of a pool while it waited for others */

    struct map host_only_buffers;       /* a set of ids, which memory_checks.c keeps */
    struct map successes;               /* the ids of the tasks that workers have reported done */
    VEC(const struct plan *) commands;  /* the plans of quiet ones, which shell_executor.c keeps */
    VEC(const struct plan *) killers;   /* one for each worker killed, which blame_checks.c keeps */
    const struct sim_peer *lock_holder; /* the client that believes that it has the lock, or NULL */

    /* Loads. */
    uint64_t finite_runs_left;        /* of the loads that are not endless */
    uint64_t disturbed_at;            /* when the last fault or late worker came; 0 if none has */
    VEC(struct open_task) open_tasks; /* these two are kept by progress_checks.c */
    bool is_look_due;

    struct program_ledger ledger;
    struct summary summary;
};

/* The scenario must outlive the world. */
void world_init(struct world *world, const struct scenario *scenario);

/* No event may be left. The caller frees the server and the peers first. */
void world_free(struct world *world);

/* Returns the peer with that id, whether it has gone or not. Ids count from 1. */
struct sim_peer *world_peer(const struct world *world, uint64_t id);

/* ---- Checks ---- */

/* Whether a task that fits an empty GPU may rightly fail for lack of memory. */
static inline bool world_may_lack_memory(const struct world *world)
{
    return world->scenario->may_run_out || world->may_lack_gpu_memory ||
           world->has_parent_held_memory;
}

/* Prints the seed, the virtual time and the message, and exits with status 1. */
_Noreturn void world_fail(const struct world *world, const char *format, ...) PRINTF_LIKE(2);

/* Fails unless the condition holds. The message's arguments are evaluated only on failure. */
#define EXPECT(world, condition, ...) ((condition) ? (void)0 : world_fail(world, __VA_ARGS__))

/* Calls `handle` for each message, with the world's decoder. Any error fails the simulation. */
void world_each_message(struct world *world, struct span messages, message_handler *handle,
                        void *context);

/* Does the same for messages that lie inside one which the world's decoder still holds. */
void world_each_inner_message(const struct world *world, struct span messages,
                              message_handler *handle, void *context);

/* ---- Events ---- */

/* `data` is aligned to 8 bytes, and is valid only during the call. */
typedef void event_handler(void *subject, struct span data);

/*
 * Has `handle` called with `subject` and a copy of `data`, once `delay` has passed. Events that are
 * due at the same time are handled in the order in which they were scheduled.
 *
 * An event cannot be cancelled. So no subject is freed before the simulation ends, and a handler
 * checks whether its event still matters.
 */
void world_schedule(struct world *world, uint64_t delay, event_handler *handle, void *subject,
                    struct span data);

#define NO_BYTES ((struct span){0})
#define BYTES_OF(variable) ((struct span){&(variable), sizeof(variable)})

/* Reads the data of an event that was scheduled with BYTES_OF() a uint64_t. */
static inline uint64_t event_number(struct span data)
{
    return *(const uint64_t *)data.data;
}

/* Handles events until none is left. The simulation fails if it takes `step_limit` of them. */
void world_run(struct world *world, uint64_t step_limit);

/* ---- Random draws. Adding, removing or moving one changes the rest of every run. ---- */

/* Draws a number below `limit`. */
uint64_t world_draw(struct world *world, uint64_t limit);

/* Draws true with a chance of `per_thousand` in a thousand. */
bool world_draw_chance(struct world *world, uint64_t per_thousand);

/* Draws the time that a message takes. Most messages are prompt, and a few are very late. */
uint64_t world_draw_link_delay(struct world *world);

/* Draws a duration of up to about 8 s. Milliseconds are as likely as seconds. */
uint64_t world_draw_duration(struct world *world);
