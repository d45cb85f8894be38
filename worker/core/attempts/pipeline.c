/*
 * The steps feed one another: admitting or launching an attempt can unblock the attempts that read
 * its outputs. So the end of a turn repeats them until none makes progress.
 */
#include "worker/core/attempts/pipeline.h"

#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/launch.h"
#include "worker/core/attempts/ranks.h"
#include "worker/core/attempts/requests.h"
#include "worker/core/executors/lane.h"
#include "worker/core/executors/lane_choice.h"

void pipeline_init(struct pipeline *pipeline)
{
    admission_init(&pipeline->admission);
    admission_init(&pipeline->cpu_admission);
    readiness_init(&pipeline->readiness);
    shortages_init(&pipeline->shortages);
}

/* Works through a queue for memory until its head must wait. Returns true on any progress. */
static bool admit_queued(struct pipeline *pipeline, const struct admission *admission)
{
    bool has_advanced = false;
    for (;;) {
        struct attempt *attempt = admission_first(admission);
        if (!attempt)
            return has_advanced;
        struct admission_refusal refusal;
        enum admission_result result = admission_advance(pipeline, attempt, &refusal);
        if (result == ADMISSION_BLOCKED)
            return has_advanced;
        if (result == ADMISSION_REFUSED)
            ending_conclude(
                pipeline, attempt,
                &(struct attempt_end){.failure = &refusal.why, .footprint = refusal.footprint});
        has_advanced = true;
    }
}

/* Such a command cannot be run again, so it gets what is cheap to take back before it starts. */
static bool shares_gpu_as_command(const struct pipeline *pipeline, const struct attempt *attempt)
{
    if (!attempt->is_command || attempt->is_cpu_task)
        return false;
    return pipeline->context->options.is_gpu && !attempt->needs_empty_gpu;
}

/*
 * Launches the ready CPU tasks, or the other ready attempts, in order, until one finds no lane.
 * Returns true on any progress.
 */
static bool launch_ready(struct pipeline *pipeline, bool are_cpu_tasks)
{
    for (bool has_advanced = false;; has_advanced = true) {
        struct attempt *attempt = readiness_first(&pipeline->readiness, are_cpu_tasks);
        if (!attempt)
            return has_advanced;
        struct lane *producers_lane;
        if (!readiness_confirm(pipeline, attempt, &producers_lane))
            continue;
        if (shares_gpu_as_command(pipeline, attempt) && !reclaim_unused(pipeline->memory))
            return has_advanced;
        struct lane *lane = lane_choose(pipeline->executors, attempt, producers_lane);
        if (!lane)
            return has_advanced;

        if (attempt->is_rank && !attempt->rank.has_met) {
            ranks_begin_meeting(pipeline, attempt);
            continue;
        }
        launch_issue(pipeline, lane, attempt);
        replica_wake_consumers(pipeline->attempts, attempt);
        readiness_check_woken(pipeline);
    }
}

/* A call needs no share, and its lane has had room since calls.c let it in. */
static bool launch_calls(struct pipeline *pipeline)
{
    struct list *ready = &pipeline->readiness.ready_calls;
    bool has_advanced = !list_is_empty(ready);
    while (!list_is_empty(ready)) {
        struct attempt *call = list_first(ready, struct attempt, entry);
        struct executor *executor = calls_find_actor(pipeline, call)->executor;
        struct lane *producers_lane;
        if (executor->state != EXECUTOR_RUNNING) {
            list_remove(&call->entry); /* it is returned once the executor has exited */
        } else if (readiness_confirm(pipeline, call, &producers_lane)) {
            admission_set_aside(pipeline, call, true);
            launch_issue(pipeline, executor->lanes[0], call);
            calls_on_left_pipeline(pipeline, call);
        }
        readiness_check_woken(pipeline);
    }
    return has_advanced;
}

/* Takes the first step that makes any progress. Returns false if none does. */
static bool advance_attempts(struct pipeline *pipeline)
{
    calls_feed_paused(pipeline);
    readiness_check_woken(pipeline);
    if (launch_calls(pipeline) || admit_queued(pipeline, &pipeline->admission) ||
        launch_ready(pipeline, false))
        return true;
    return admit_queued(pipeline, &pipeline->cpu_admission) || launch_ready(pipeline, true);
}

void pipeline_run(struct pipeline *pipeline)
{
    struct memory *memory = pipeline->memory;
    stall_expire(&memory->stall, pipeline->context->now);
    shortages_decide(pipeline);
    requests_serve(pipeline);

    admission_unpark_if_due(pipeline);
    while (advance_attempts(pipeline))
        continue;
    admission_schedule_unpark(pipeline);
    headroom_run(pipeline);
    if (pipeline->actors.has_paused_calls && !headroom_is_reclaiming(&pipeline->headroom))
        context_wake_at(pipeline->context, pipeline->context->now);

    bool has_waiters = !list_is_empty(&memory->room.requests) ||
                       admission_has_waiters(&pipeline->admission) ||
                       admission_has_waiters(&pipeline->cpu_admission);
    stall_note_waiters(&memory->stall, has_waiters);
}
