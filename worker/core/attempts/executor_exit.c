/*
 * A task is blamed for a crash only if it was the only one that the executor had started. If there
 * were several, each runs again alone, so that the one at fault shows itself. A command is never
 * started twice, so it fails whenever its executor exits under it.
 */
#include "worker/core/attempts/executor_exit.h"

#include "worker/core/attempts/actors.h"
#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/launch.h"
#include "worker/core/attempts/leases.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/attempts/results.h"
#include "worker/core/executors/lane.h"
#include "worker/core/memory/retained_blocks.h"

/* Moves the attempts of all lanes to `orphans`, each lane's in order. Counts those that started. */
static size_t empty_lanes(struct pipeline *pipeline, struct executor *executor,
                          struct list *orphans)
{
    size_t started_count = 0;
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++) {
        while (lane_in_flight(executor->lanes[i]) > 0) {
            struct attempt *attempt = launch_end_oldest(pipeline, executor->lanes[i]);
            if (!attempt)
                continue;
            attempt->was_interrupted = is_claimed(executor->claims, attempt->launch);
            if (attempt->was_interrupted)
                started_count++;
            if (attempt->is_rank)
                attempt->has_started |= attempt->was_interrupted;
            list_push_back(orphans, &attempt->entry);
        }
    }
    return started_count;
}

static void blame(struct pipeline *pipeline, const struct executor *executor,
                  struct attempt *attempt, const struct error *cause)
{
    if (executor->lacks_gpu_memory && pipeline->context->options.is_gpu &&
        executor_uses_pool(executor))
        shortages_add(pipeline, attempt, executor, cause, (struct span){0}, 0);
    else
        ending_conclude(pipeline, attempt,
                        &(struct attempt_end){.failure = cause, .oom_peak = executor->oom_peak});
}

/*
 * An executor that crashes before it starts any task would probably do so again. So that this does
 * not go on for ever, the attempt that it was started for fails.
 */
static void fail_first_waiting(struct pipeline *pipeline, const struct executor *executor,
                               const struct list *orphans, const struct error *cause)
{
    bool process_has_started = executor->claims != NULL;
    struct attempt *attempt = process_has_started
                                  ? list_first(orphans, struct attempt, entry)
                                  : readiness_first(&pipeline->readiness, executor->is_cpu_only);
    if (attempt)
        blame(pipeline, executor, attempt, cause);
}

static void end_launches(struct pipeline *pipeline, struct executor *executor,
                         const struct error *cause)
{
    struct list orphans;
    list_init(&orphans);
    size_t started_count = empty_lanes(pipeline, executor, &orphans);

    bool has_crashed = executor->state != EXECUTOR_KILLED;
    if (has_crashed && executor->finished_count == 0 && started_count == 0)
        fail_first_waiting(pipeline, executor, &orphans, cause);

    while (!list_is_empty(&orphans)) {
        struct attempt *attempt = list_pop(&orphans, struct attempt, entry);
        if (attempt_is_call(attempt)) {
            actors_end_orphan(pipeline, attempt, cause);
            continue;
        }
        bool is_suspect = attempt->was_interrupted && has_crashed;
        if (is_suspect && !attempt->is_rank)
            attempt->is_suspect = true;

        bool is_to_blame = is_suspect && started_count == 1;
        bool is_started_command = attempt->was_interrupted && attempt->is_command;
        if (is_to_blame || is_started_command)
            blame(pipeline, executor, attempt, cause);
        else
            ending_rerun(pipeline, attempt, RERUN_INTERRUPTED);
    }
}

void executor_exit_handle(struct pipeline *pipeline, struct executor *executor,
                          const struct error *failure, uint64_t oom_peak)
{
    executor->oom_peak = oom_peak;
    bool has_given_reason = executor->fatal_error.status != TREADLE_OK;
    room_request_cancel(&executor->lease.request);
    const struct error *cause = has_given_reason ? &executor->fatal_error : failure;
    end_launches(pipeline, executor, cause);
    if (executor->life)
        actors_on_executor_exited(pipeline, map_get(&pipeline->actors.by_life, executor->life),
                                  cause);

    lanes_free(executor);
    lease_end(pipeline, executor);
    retained_blocks_free(pipeline->memory, executor);
    results_free(executor);
    slabs_on_executor_exited(executor);
    slabs_note_device_freed(pipeline->memory);
    executor_remove(executor);
}
