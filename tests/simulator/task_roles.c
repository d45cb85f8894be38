/*
 * A function that waits for others holds up its executor, which still reads its control ring. Every
 * rank takes part in a collective, so it waits for ever unless all its peers start or it is
 * stopped.
 */
#include "tests/simulator/task_roles.h"

#include "common/base/must.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/program_checks.h"
#include "tests/simulator/program_client.h"
#include "tests/simulator/task_executor.h"
#include "tests/simulator/task_process.h"
#include "tests/simulator/world.h"

static void await_others(struct task_executor *executor, const struct launch *launch)
{
    executor->awaited = AWAITS_OTHERS;
    executor->claims->executing = launch->id;
}

static void go_on(struct task_executor *executor)
{
    executor->awaited = AWAITS_NOTHING;
    task_executor_wake(executor);
}

/* ---- Parents ---- */

static void on_subtasks_done(void *context, bool has_failed)
{
    struct task_executor *executor = context;
    if (executor->is_dead)
        return;
    struct launch *launch = executor->current_launch;
    if (launch->plan->awaits_subtasks)
        REPORT(executor, waiting, .attempt = launch->id, .is_over = true);
    if (has_failed)
        launch->outcome = OUTCOME_FAILED;
    go_on(executor);
}

static void on_crash_due(void *subject, struct span launch_id)
{
    struct task_executor *executor = subject;
    if (executor->current_launch && executor->current_launch->id == event_number(launch_id))
        task_process_exit(executor);
}

static void submit_subtasks(struct task_executor *executor, const struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    const struct launch *parent = plan->role == PLAN_CALL ? executor->actor.constructor : launch;
    struct nesting_request request = {
        .graph = &world->scenario->graphs.items[plan->subprogram],
        .attempt = parent->attempt,
        .submitter = parent->submitter,
        .depth = parent->depth,
        .priority = parent->priority,
        .actor = launch->handle_input,
        .awaits_subtasks = plan->awaits_subtasks,
        .is_call = plan->role == PLAN_CALL,
        .on_done = on_subtasks_done,
        .context = executor,
    };

    if (plan->crashes)
        world_schedule(world, world_draw_duration(world) / 64, on_crash_due, executor,
                       BYTES_OF(launch->id));
    await_others(executor, launch);
    program_client_nest(world, &executor->client, &request);
    if (plan->awaits_subtasks) {
        REPORT(executor, waiting, .attempt = launch->id);
        world->summary.waits++;
        world->has_parent_held_memory |=
            launch->reservation.size > 0 || executor->retained.where.size > 0 ||
            plan->role == PLAN_CALL; /* the next call has its inputs pinned */
    }
}

void task_roles_on_exit(struct task_executor *executor)
{
    if (executor->client)
        program_client_leave(executor->client,
                             executor->is_retiring ? DEPARTURE_GRACEFUL : DEPARTURE_ABRUPT);
}

/* ---- Ranks ---- */

/* Returns the executor that is in the collective as that attempt, or NULL. */
static struct task_executor *find_in_collective(const struct world *world, uint64_t attempt)
{
    vec_each(machine, &world->machines)
        list_each(executor, &(*machine)->task_executors, struct task_executor, entry)
            if (executor->collective_attempt == attempt)
                return executor;
    return NULL;
}

static void leave_collective(struct task_executor *executor)
{
    executor->collective_attempt = 0;
    go_on(executor);
}

static void on_patience_ended(void *subject, struct span attempt)
{
    struct task_executor *executor = subject;
    if (executor->is_dead || executor->collective_attempt != event_number(attempt))
        return;
    executor->current_launch->outcome = OUTCOME_FAILED;
    executor->current_launch->failure_status = TREADLE_UNREACHABLE;
    leave_collective(executor);
}

static void enter_collective(struct task_executor *executor, const struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    executor->collective_attempt = launch->attempt;
    if (plan->gives_up)
        world_schedule(world, world_draw_duration(world), on_patience_ended, executor,
                       BYTES_OF(launch->attempt));

    uint64_t run = launch->attempt - plan->rank;
    for (uint32_t rank = 0; rank < plan->ranks; rank++) {
        const struct task_executor *peer = find_in_collective(world, run + rank);
        if (!peer)
            return;
        EXPECT(world, peer == executor || peer->machine != executor->machine, "two ranks share %s",
               executor->machine->name);
    }
    for (uint32_t rank = 0; rank < plan->ranks; rank++)
        leave_collective(find_in_collective(world, run + rank));
}

static void join_group(struct task_executor *executor, const struct launch *launch)
{
    await_others(executor, launch);
    if (launch->plan->meets_again)
        REPORT(executor, meet, .attempt = launch->id);
    else
        enter_collective(executor, launch);
}

void task_roles_on_met(struct task_executor *executor)
{
    const struct launch *launch = executor->current_launch;
    EXPECT(executor->world, launch && launch->plan->meets_again && !executor->collective_attempt,
           "an executor gets an answer to no `meet`");
    enter_collective(executor, launch);
}

/* ---- Calls ---- */

static void on_background_work_ended(void *subject, struct span attempt)
{
    struct task_executor *executor = subject;
    if (!executor->is_dead)
        REPORT(executor, resumable, .attempt = event_number(attempt));
}

static void suspend(struct task_executor *executor, struct launch *launch)
{
    struct world *world = executor->world;
    launch->outcome = OUTCOME_SUSPENDED;
    world_schedule(world, launch->plan->duration, on_background_work_ended, executor,
                   BYTES_OF(launch->attempt));
    world->summary.suspensions++;
}

void task_roles_resume(const struct task_executor *executor, struct launch *launch)
{
    map_each(earlier, &executor->launches, struct launch) {
        if (earlier->attempt == launch->attempt && earlier->outcome == OUTCOME_SUSPENDED) {
            launch->graph = earlier->graph;
            launch->plan = earlier->plan;
            launch->first_buffer_id = earlier->first_buffer_id;
            return;
        }
    }
    world_fail(executor->world, "%s resumes a call that is not suspended", executor->machine->name);
}

/* ---- Any launch ---- */

void task_roles_begin(struct task_executor *executor, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    if (launch->role == ROLE_RESUMED_CALL)
        return;
    executor->machine->has_had_residents |= plan->role == PLAN_LIFE || plan->subprogram;
    if (plan->is_past_end) {
        launch->outcome = OUTCOME_FAILED;
        launch->failure_status = TREADLE_END;
        executor->actor.is_exhausted = true;
    } else if (plan->is_suspended) {
        suspend(executor, launch);
    } else if (plan->subprogram) {
        submit_subtasks(executor, launch);
    } else if (plan->ranks > 0) {
        join_group(executor, launch);
    }
}

void task_roles_finish(struct task_executor *executor, struct launch *launch)
{
    if (launch->outcome != OUTCOME_DONE)
        return;
    program_checks_on_success(executor->world, launch);
    if (launch->plan->role == PLAN_LIFE)
        executor->actor = (struct hosted_actor){.constructor = launch};
}
