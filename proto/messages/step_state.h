/* The states of a job's step, and their names for users. */
#pragma once

#include <stdbool.h>

/*
 * These numbers are sent and stored, so they must not change. From STEP_SUCCEEDED on, a step has
 * ended.
 */
enum step_state {
    STEP_WAITING = 0,
    STEP_RUNNING = 1,
    STEP_SUCCEEDED = 2,
    STEP_FAILED = 3,
    STEP_CANCELLED = 4,
    STEP_SKIPPED = 5, /* it did not run, since a step that it needs did not succeed */
    STEP_STATE_COUNT
};

static inline bool step_state_has_ended(enum step_state state)
{
    return state >= STEP_SUCCEEDED;
}

static inline const char *step_state_name(enum step_state state)
{
    static const char *const names[STEP_STATE_COUNT] = {
        [STEP_WAITING] = "waiting", [STEP_RUNNING] = "running",     [STEP_SUCCEEDED] = "succeeded",
        [STEP_FAILED] = "failed",   [STEP_CANCELLED] = "cancelled", [STEP_SKIPPED] = "skipped",
    };
    return names[state];
}
