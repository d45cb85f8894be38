/*
 * A failure shows only a lower bound on what a task needs, and each run that fails is wasted. Yet
 * emptying the GPU at once would often spill everything for the sake of a little. So the headroom
 * is doubled twice, and the GPU is emptied for the run after those. That run is the last,
 * unless it shows that the pool could have been smaller still.
 */
#include "worker/core/attempts/shortages.h"

#include "common/text/units.h"
#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <stdio.h>

enum {
    DOUBLING_LIMIT = 2,
    RUN_LIMIT = 6,
    SMALLEST_GOALS_PER_DEVICE = 8,
    MARGINS_PER_NEED = 8, /* libraries round their allocations up, and have needs of their own */
};

void shortages_init(struct shortages *shortages)
{
    list_init(&shortages->undecided);
}

/* Whether no other run could have more of the GPU than the one that has just failed. */
static bool had_empty_gpu(const struct pipeline *pipeline, const struct attempt *attempt,
                          const struct executor *executor)
{
    /* An executor that has found no room to start may have tried long before this launch. */
    if (!attempt->needs_empty_gpu)
        return attempt->found_gpu_empty && !executor->lacks_gpu_memory &&
               pipeline->memory->usage.pool_bytes == 0;

    /* What it took beyond its reservation lay in further slabs, which had room to spare. */
    bool has_wasted_room = attempt->allocated_bytes > block_size_for(attempt->needed_bytes);
    return !has_wasted_room || attempt->shortage->run_count >= RUN_LIMIT;
}

/* What a library asks for includes what earlier tasks have left in it, up to the whole GPU. */
static bool exceeds_gpu(const struct pipeline *pipeline, const struct executor *executor,
                        uint64_t wanted_bytes)
{
    uint64_t total = pipeline->context->options.device_bytes;
    uint64_t inherited = executor->finished_count > 1 ? total : 0;
    return wanted_bytes > total + inherited;
}

void shortages_add(struct pipeline *pipeline, struct attempt *attempt,
                   const struct executor *executor, const struct error *failure, struct span detail,
                   uint64_t wanted_bytes)
{
    if (attempt->is_revoked || attempt->is_overdue) {
        ending_conclude(pipeline, attempt, &(struct attempt_end){.failure = failure});
        return;
    }
    if (!attempt->shortage)
        attempt->shortage = NEW(struct shortage);
    struct shortage *shortage = attempt->shortage;
    shortage->failure = *failure;
    span_free(shortage->detail);
    shortage->detail = must_copy(detail);
    shortage->wanted_bytes = wanted_bytes;
    shortage->is_new = true;
    shortage->pool_bytes = attempt->allocated_bytes;
    shortage->run_count++;
    shortage->is_final = !ending_may_be_reassigned(attempt) ||
                         exceeds_gpu(pipeline, executor, wanted_bytes) ||
                         had_empty_gpu(pipeline, attempt, executor);
    list_move_back(&pipeline->shortages.undecided, &attempt->entry);
}

/* ---- Failing ---- */

/* The task's own message is cut short if need be, so that there is room for the sizes. */
static void explain(const struct memory *memory, const struct shortage *shortage, struct error *why)
{
    char need[64] = "";
    if (shortage->wanted_bytes > 0)
        snprintf(need, sizeof need, ", as it needs at least %s",
                 format_size(shortage->wanted_bytes).text);
    const char *spill_problem = memory->spill.problem.message;
    error_set(why, TREADLE_NO_MEMORY, "%.400s; the task does not fit%s: %s%s%s",
              shortage->failure.message, need, reclaim_describe_device(memory).text,
              *spill_problem ? "; " : "", spill_problem);
}

static void give_up(struct pipeline *pipeline, struct attempt *attempt)
{
    struct error why;
    explain(pipeline->memory, attempt->shortage, &why);
    ending_conclude(pipeline, attempt,
                    &(struct attempt_end){.failure = &why, .detail = attempt->shortage->detail});
}

/* ---- Running again ---- */

/* Its input must be made again, which is costly. So its next attempt gets the empty GPU at once. */
static void return_to_scheduler(struct pipeline *pipeline, struct attempt *attempt)
{
    struct overwriting_task record = {.pool_bytes = attempt->shortage->pool_bytes,
                                      .needs_empty_gpu = true};
    task_function_note_overwriting(attempt->function, attempt->task, record);
    ending_conclude(
        pipeline, attempt,
        &(struct attempt_end){.failure = &attempt->shortage->failure, .is_unproven = true});
}

/* Adds `extra`, but goes no more than halfway to the whole GPU, which nothing can be given. */
static uint64_t raise_within(uint64_t bytes, uint64_t extra, uint64_t total)
{
    return min_u64(bytes + extra, (bytes + total) / 2);
}

static void raise_goal(const struct memory *memory, struct shortage *shortage)
{
    uint64_t total = memory->context->options.device_bytes;
    uint64_t had = max_u64(memory->reclaim.free_bytes, shortage->goal_bytes);
    uint64_t too_little = max_u64(had, shortage->wanted_bytes);
    shortage->least_bytes = raise_within(too_little, too_little / MARGINS_PER_NEED, total);
    uint64_t goal = max_u64(raise_within(had, had, total), shortage->least_bytes);
    shortage->goal_bytes = max_u64(goal, total / SMALLEST_GOALS_PER_DEVICE);
}

static void readmit(struct pipeline *pipeline, struct attempt *attempt)
{
    ending_undo_run(pipeline, attempt);
    readiness_restart(pipeline, attempt);
}

/* The function's other tasks would run out too. They can wait, and profit from what is learned. */
static void hold_back_others(struct pipeline *pipeline, const struct task_function *function)
{
    id_map_each(attempt, &pipeline->attempts->by_id, struct attempt) {
        bool is_undecided = attempt->shortage && attempt->shortage->is_new;
        bool is_alike = attempt->function == function && !attempt->is_cpu_task && !attempt->life &&
                        !attempt->is_rank;
        if (!is_alike || attempt->state != ATTEMPT_ADMITTED || is_undecided)
            continue;
        if (!attempt->lane || lane_take_back(attempt))
            readmit(pipeline, attempt);
    }
}

static void run_again(struct pipeline *pipeline, struct attempt *attempt)
{
    struct shortage *shortage = attempt->shortage;
    raise_goal(pipeline->memory, shortage);
    if (attempt->needs_empty_gpu || shortage->run_count > DOUBLING_LIMIT)
        headroom_demand_empty_gpu(attempt, shortage->pool_bytes);
    readmit(pipeline, attempt);
    hold_back_others(pipeline, attempt->function);
}

/* A task's side effects repeat when it runs again, so its user should be able to find that out. */
static void log_rerun(struct pipeline *pipeline, const struct attempt *attempt)
{
    const struct msg_function *function = &attempt->function->definition.message;
    context_add_action(
        pipeline->context,
        (struct worker_action){.kind = LOG_RERUN, .id = attempt->task, .function = function});
}

void shortages_decide(struct pipeline *pipeline)
{
    struct list *undecided = &pipeline->shortages.undecided;
    if (list_is_empty(undecided) || !reclaim_measure(pipeline->memory))
        return;
    while (!list_is_empty(undecided)) {
        struct attempt *attempt = list_pop(undecided, struct attempt, entry);
        attempt->shortage->is_new = false;
        if (attempt->shortage->is_final) {
            give_up(pipeline, attempt);
            continue;
        }
        log_rerun(pipeline, attempt);
        if (attempt->has_overwritten || attempt_is_spent(attempt))
            return_to_scheduler(pipeline, attempt);
        else
            run_again(pipeline, attempt);
    }
}
