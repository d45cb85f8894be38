/*
 * The waiting task holds up its whole executor. So the launches behind it go to other executors.
 */
#include "worker/core/attempts/waiting.h"

#include "worker/core/attempts/assignment.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

static void take_back_launches(struct pipeline *pipeline, const struct lane *lane)
{
    for (uint64_t launch = lane->last_finished + 1; launch <= lane->last_issued; launch++) {
        struct attempt *attempt = lanes_find(lane->executor, launch);
        if (attempt && lane_take_back(attempt))
            attempt_table_wake(pipeline->attempts, attempt);
    }
}

bool waiting_on_report(struct pipeline *pipeline, struct executor *executor,
                       const struct msg_waiting *waiting, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, waiting->attempt, err);
    if (!attempt)
        return false;
    bool is_waiting = !waiting->is_over;
    lanes_set_waiting(pipeline->executors, executor, is_waiting);
    stall_retry_now(&pipeline->memory->stall); /* parked attempts may have been counting on it */
    if (attempt_is_call(attempt))              /* it has had no turn to give up */
        return true;

    attempt->is_waiting = is_waiting;
    if (!attempt->is_revoked) /* or its function may have been forgotten */
        attempt->function->has_waited = true;
    admission_set_aside(pipeline, attempt, is_waiting);
    SEND_TO_SCHEDULER(pipeline->context, waiting, .attempt = attempt->id,
                      .is_over = waiting->is_over);
    if (!is_waiting)
        return true;

    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++)
        take_back_launches(pipeline, executor->lanes[i]);
    assignment_return_consumers(pipeline, attempt);
    return true;
}
