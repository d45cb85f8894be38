/*
 * Runs the scheduler's core on the event loop. The core reads no clock and sets no timer, so this
 * module puts the time on each event, and knows when the core's turn has to end.
 */
#pragma once

#include "common/os/loop.h"
#include "scheduler/core/core.h"

/* Other modules may query `core`, and take its actions. */
struct core_runner {
    struct scheduler *core;
    struct loop *loop;
    bool is_turn_due; /* the core has had an event since its last turn, or its deadline has come */
    uv_timer_t timer;
    uint64_t timer_deadline; /* NEVER unless the timer is running */
};

/* Creates the core. The runner must stay at the same address until the loop is closed. */
void core_runner_init(struct core_runner *runner, struct loop *loop,
                      const struct scheduler_options *options);

/* Destroys the core. */
void core_runner_free(struct core_runner *runner);

/* Hands the core an event, with the present time in it. Fails as scheduler_step() does. */
bool core_runner_step(struct core_runner *runner, struct scheduler_event event, struct error *err);

/* Like core_runner_step(), for an event whose failure the caller could do nothing about. */
void core_runner_notify(struct core_runner *runner, struct scheduler_event event);

/*
 * Ends the core's turn if one is due, and returns whether it did. If so, the caller must take all
 * the core's actions, and then call core_runner_schedule_turn().
 */
bool core_runner_end_turn(struct core_runner *runner);

/* Arranges for the loop to wake, and for a turn to be due, at the core's deadline. */
void core_runner_schedule_turn(struct core_runner *runner);
