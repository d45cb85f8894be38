/* A run of a group is known by the attempt of its rank 0, since the others' ids follow that. */
#include "tests/simulator/program_checks.h"

#include "common/base/hash.h"
#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/task_process.h"
#include "tests/simulator/world.h"

/* Long enough for a subtask to be cancelled, and much shorter than a client's grace period. */
#define CANCEL_TIME (SECOND / 2)

/* Returns the number under that id, which starts at 0. */
static uint64_t *entry(struct map *map, uint64_t id)
{
    uint64_t *number = map_get(map, id);
    if (!number)
        must(map_put(map, id, number = NEW(uint64_t)));
    return number;
}

void program_ledger_free(struct program_ledger *ledger)
{
    struct map *maps[] = {&ledger->actors_by_alias, &ledger->started_calls, &ledger->last_calls,
                          &ledger->used_instances,  &ledger->met_attempts,  &ledger->ranks_done,
                          &ledger->result_runs,     &ledger->seen_runs,     &ledger->orphaned_at};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        map_each(number, maps[i], uint64_t)
            free(number);
        map_free(maps[i]);
    }
}

static uint64_t task_of(const struct launch *launch)
{
    return launch->first_buffer_id + launch->plan->first_output;
}

/* ---- Actors ---- */

void program_checks_on_attached(struct world *world, uint64_t alias, uint64_t actor)
{
    *entry(&world->ledger.actors_by_alias, alias) = actor;
}

static void check_order(struct world *world, const struct launch *call, uint64_t actor)
{
    uint64_t line = hash_number(hash_number(0, actor), call->first_buffer_id);

    uint64_t *last = entry(&world->ledger.last_calls, line);
    EXPECT(world, *last < task_of(call), "the call %lx starts after %lx", task_of(call), *last);
    *last = task_of(call);
}

static void check_call(struct task_executor *executor, const struct launch *call)
{
    struct world *world = executor->world;
    uint64_t actor = call->first_buffer_id + call->plan->actor;
    if (map_get(&world->ledger.actors_by_alias, actor))
        actor = *entry(&world->ledger.actors_by_alias, actor);

    const struct launch *life = executor->actor.constructor;
    EXPECT(world, life && life->first_buffer_id + life->plan->actor == actor,
           "the call %lx runs outside its actor", task_of(call));
    EXPECT(world, ++*entry(&world->ledger.started_calls, task_of(call)) == 1,
           "the call %lx runs twice", task_of(call));
    world->summary.calls++;

    /* The calls of a worker that has been given up have failed already, as ones that may run. */
    if (executor->machine->peer.is_gone)
        return;
    if (!call->graph->plans.items[call->plan->actor].is_pool)
        check_order(world, call, actor);
    if (executor->actor.call_count++ == 0) {
        uint64_t count = ++*entry(&world->ledger.used_instances, task_of(life));
        EXPECT(world, count <= life->plan->retries + 1ul, "the actor %lx restarts too often",
               actor);
        world->summary.actor_restarts += count > 1;
    }
}

/* ---- Groups ---- */

static void check_rank(struct world *world, const struct launch *launch)
{
    uint64_t run = launch->attempt - launch->plan->rank;
    for (uint32_t rank = 0; rank < launch->plan->ranks; rank++)
        EXPECT(world, map_get(&world->ledger.met_attempts, run + rank),
               "%lx starts before rank %u of its group could", task_of(launch), rank);
    world->summary.ranks++;
}

void program_checks_on_report(struct world *world, const struct message *message)
{
    if (message->type == MSG_meet)
        entry(&world->ledger.met_attempts, message->meet.attempt);
    else if (message->type == MSG_ended && message->ended.status == TREADLE_OK &&
             map_get(&world->ledger.met_attempts, message->ended.attempt))
        *entry(&world->ledger.result_runs, message->ended.task) = message->ended.attempt;
}

static void check_result_of_rank(struct world *world, const struct plan *plan, uint64_t id)
{
    uint64_t run = *entry(&world->ledger.result_runs, id) - plan->rank;
    EXPECT(world, *entry(&world->ledger.ranks_done, run) == plan->ranks,
           "%lx is ready, though its run has not succeeded", id);
    uint64_t *seen = entry(&world->ledger.seen_runs, id - plan->rank);
    EXPECT(world, !*seen || *seen == run, "%lx is of another run than its group's others", id);
    *seen = run;
}

/* ---- Subtasks ---- */

void program_checks_on_orphaned(struct world *world, uint64_t first_id)
{
    *entry(&world->ledger.orphaned_at, first_id) = world->now;
    world->summary.orphanings++;
}

/* Any fault may hold the news of a parent's death up. An actor is left to its handles. */
static void check_parent_is_alive(struct world *world, const struct launch *launch)
{
    const uint64_t *died_at = map_get(&world->ledger.orphaned_at, launch->first_buffer_id);
    bool is_calm =
        world->summary.faults + world->summary.restarts + world->summary.lost_workers == 0;
    if (died_at && is_calm && launch->plan->role != PLAN_LIFE)
        EXPECT(world, world->now < *died_at + CANCEL_TIME,
               "%lx starts long after its parent has died", task_of(launch));
}

/* ---- Any task ---- */

void program_checks_on_start(struct task_executor *executor, const struct launch *launch)
{
    struct world *world = executor->world;
    if (launch->plan->role == PLAN_CALL)
        check_call(executor, launch);
    else
        EXPECT(world, !executor->actor.constructor || executor->actor.is_exhausted,
               "%s runs a task in an actor's executor", executor->machine->name);
    if (launch->plan->ranks > 0)
        check_rank(world, launch);
    check_parent_is_alive(world, launch);
}

void program_checks_on_success(struct world *world, const struct launch *launch)
{
    if (launch->plan->ranks > 0)
        ++*entry(&world->ledger.ranks_done, launch->attempt - launch->plan->rank);
}

/*
 * Neither a restart of the scheduler is among these, nor anything that another client's task does.
 */
static bool may_sound_program_fail(const struct world *world)
{
    const struct scenario *scenario = world->scenario;
    return world->summary.lost_workers > 0 || world->may_repeat || world_may_lack_memory(world) ||
           scenario->drains > 0 || scenario->broken_worker > 0 || scenario->journal_outages > 0 ||
           scenario->transfer_failures > 0 || scenario->read_failures > 0;
}

void program_checks_on_outcome(struct world *world, const struct graph *graph,
                               const struct plan *plan, uint64_t id,
                               const struct msg_failed *failed)
{
    if (!failed) {
        EXPECT(world, !plan_must_fail(plan) && !plan->is_past_end, "%lx should have failed", id);
        if (plan->ranks > 0)
            check_result_of_rank(world, plan, id);
        return;
    }

    /* A subtask's failure is its parent's, unless that parent has been stopped, to be run again. */
    if (graph->is_nested || (plan->is_past_end && failed->status == TREADLE_END))
        return;
    EXPECT(world, graph->is_fragile || may_sound_program_fail(world),
           "%lx has failed, with %lx: %s", id, failed->task, failed->message);
}
