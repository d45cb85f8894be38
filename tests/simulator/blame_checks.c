/* The clients check how each task ends, and ask here whether a failure has an excuse. */
#include "tests/simulator/blame_checks.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/world.h"

#define REPORT_TIME (10 * MILLISECOND)

static uint64_t count_kills(const struct world *world, const struct plan *plan)
{
    uint64_t count = 0;
    vec_each(killer, &world->killers)
        if (*killer == plan)
            count++;
    return count;
}

/*
 * A loss may go uncounted for each restart of the scheduler. So may one for each other worker that
 * is lost, or if some result is made again: the attempt is revoked if that is one of its inputs.
 */
static bool may_kill_again(const struct world *world, const struct graph *graph, uint64_t kills)
{
    const struct summary *summary = &world->summary;
    if (summary->restarts > 0 && world->scenario->journal_outages > 0)
        return true;
    uint64_t run_count = graph->is_job ? 2 : 1; /* since its client reruns it */
    uint64_t uncounted =
        summary->restarts + max_u64(summary->lost_workers - kills, summary->repeats > 0);
    return kills < run_count * WORKER_LOSS_LIMIT + uncounted;
}

/*
 * A draining worker seems to have been preempted. And if the report of a command's end dies with
 * its worker, then the task behind that command seems not to have begun.
 */
static bool can_be_traced(const struct machine *machine)
{
    return !machine->is_draining &&
           machine->peer.world->now >= machine->command_ended_at + REPORT_TIME;
}

void blame_checks_kill_worker(struct machine *machine, const struct graph *graph,
                              const struct plan *plan)
{
    struct world *world = machine->peer.world;
    if (machine->peer.is_gone)
        return;
    trace_line(&machine->peer, "is brought down by plan %td", plan - graph->plans.items);
    if (can_be_traced(machine)) {
        uint64_t kills = count_kills(world, plan);
        EXPECT(world, may_kill_again(world, graph, kills), "one task has brought down %lu workers",
               kills + 1);
        must(vec_push(&world->killers, plan));
    }
    world->summary.killed_workers++;
    machine_replace(machine, DEPARTURE_ABRUPT);
}

/* It is blamed only if it was alone on the last worker, so no other task can have killed that. */
bool blame_checks_may_blame_innocent(const struct world *world)
{
    const struct summary *summary = &world->summary;
    return summary->lost_workers >= WORKER_LOSS_LIMIT &&
           summary->lost_workers > summary->killed_workers;
}
