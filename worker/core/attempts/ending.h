/* Ends attempts, or sends them back to run again. An attempt must have no launch by then. */
#pragma once

#include "common/base/error.h"

struct attempt;
struct pipeline;

/* How an attempt has ended. Most of these are fields of the `ended` message, and may be 0. */
struct attempt_end {
    const struct error *failure; /* NULL if it has succeeded, and its outputs are filled */
    struct span detail;          /* of that failure, for the client */
    uint64_t duration;
    uint64_t ended_at;  /* 0 for the present */
    uint64_t footprint; /* what it needs in all, if that is beyond the task limit */
    uint64_t oom_peak;  /* its peak RAM, if it has failed since the kernel killed it for that */
    bool is_unproven;   /* it may not be to blame, yet cannot run again here */
    bool is_returned;   /* it is a call that has not started, and goes back to the scheduler */
};

/*
 * Reports an attempt's end to the scheduler, with its outputs if it has succeeded, and frees the
 * attempt. Whatever `end` says, a revoked attempt is reported as cancelled. An overdue one that has
 * failed is reported as having run past its time limit.
 */
void ending_conclude(struct pipeline *pipeline, struct attempt *attempt,
                     const struct attempt_end *end);

/*
 * Reports that the function of a life or a rank has succeeded. The attempt keeps only its outputs.
 */
void ending_settle(struct pipeline *pipeline, struct attempt *attempt,
                   const struct attempt_end *end);

/*
 * Whether the task may get another attempt for lack of memory. A group gets one, and a call none.
 */
bool ending_may_be_reassigned(const struct attempt *attempt);

/* Frees an attempt and all that it holds, without reporting its end. */
void ending_discard(struct pipeline *pipeline, struct attempt *attempt);

/* Frees what a launch has left, which must not have overwritten an input. */
void ending_undo_run(struct pipeline *pipeline, struct attempt *attempt);

enum rerun_cause {
    RERUN_INTERRUPTED, /* The launch was skipped, or its executor has exited. */
    RERUN_STARVED,     /* An allocation was refused, so the next run must reserve more. */
};

/*
 * Makes an attempt run again, after a launch that gave no result. If it is revoked, overdue or
 * spent, or has overwritten an input, this concludes and frees it instead.
 */
void ending_rerun(struct pipeline *pipeline, struct attempt *attempt, enum rerun_cause cause);
