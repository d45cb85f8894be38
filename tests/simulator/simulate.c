/*
 * One simulation, from start to end. It starts the scheduler, schedules the arrival of every worker
 * and client and every fault, and handles events until none is left. Each model then checks that
 * its work is done, and that nothing is left over in the cores.
 */
#include "tests/simulator/simulate.h"

#include "tests/simulator/command_client.h"
#include "tests/simulator/faults.h"
#include "tests/simulator/follower.h"
#include "tests/simulator/graph_client.h"
#include "tests/simulator/job_client.h"
#include "tests/simulator/load_client.h"
#include "tests/simulator/lock_client.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/name_client.h"
#include "tests/simulator/program_client.h"
#include "tests/simulator/server.h"
#include "tests/simulator/shell_executor.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

#include <signal.h>

/* Clients start this long after the scheduler, so that prompt workers usually join first. */
#define CLIENT_DELAY MILLISECOND

/* No scenario needs this many events for each task or worker, unless a core is in a livelock. */
enum {
    STEPS_PER_TASK = 20000
};

/* ---- Arrivals ---- */

static void on_worker_due(void *world, struct span index)
{
    machine_start(world, event_number(index));
}

static void on_graph_due(void *subject, struct span index)
{
    struct world *world = subject;
    const struct graph *graph = &world->scenario->graphs.items[event_number(index)];
    if (graph->is_nested)
        return;
    if (graph->is_program)
        program_client_start(world, graph);
    else if (graph->rounds > 0)
        load_client_start(world, graph);
    else if (graph->is_job)
        job_client_start(world, graph);
    else
        graph_client_start(world, graph);
}

static void on_follower_due(void *world, struct span data)
{
    (void)data;
    follower_start(world);
}

static void on_command_client_due(void *world, struct span data)
{
    (void)data;
    command_client_start(world);
}

static void on_lock_client_due(void *world, struct span data)
{
    (void)data;
    lock_client_start(world);
}

static void on_name_client_due(void *world, struct span data)
{
    (void)data;
    name_client_start(world);
}

static void schedule_arrivals(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    if (scenario->followed_commands > 0)
        world_schedule(world, 0, on_follower_due, world, NO_BYTES);
    for (uint64_t i = 0; i < scenario->worker_count; i++) {
        uint64_t delay = i < scenario->late_worker_count ? world_draw_duration(world) : 0;
        world_schedule(world, delay, on_worker_due, world, BYTES_OF(i));
    }
    for (uint64_t i = 0; i < scenario->graphs.count; i++) {
        uint64_t delay = CLIENT_DELAY + scenario->graphs.items[i].delay;
        world_schedule(world, delay, on_graph_due, world, BYTES_OF(i));
    }
    for (size_t i = 0; i < scenario->lock_client_count; i++) {
        uint64_t delay = CLIENT_DELAY + world_draw_duration(world) / 8;
        world_schedule(world, delay, on_lock_client_due, world, NO_BYTES);
    }
    if (scenario->quiet_commands > 0)
        world_schedule(world, CLIENT_DELAY, on_command_client_due, world, NO_BYTES);
    if (scenario->has_name_client)
        world_schedule(world, CLIENT_DELAY, on_name_client_due, world, NO_BYTES);
}

/* ---- The run ---- */

/* Each piece of a command's output counts as a task. */
static uint64_t step_limit_for(const struct scenario *scenario)
{
    uint64_t task_count = scenario->followed_commands * COMMAND_PIECES + scenario->quiet_commands;
    vec_each(graph, &scenario->graphs)
        task_count += graph->plans.count;
    return (task_count + scenario->worker_count) * STEPS_PER_TASK;
}

static const struct world *running_world;

/* A core has crashed, or has printed a failed assertion. This adds the seed that repeats that. */
static void on_abort(int signal_number)
{
    (void)signal_number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): the signal is synchronous, so printing is safe */
    world_fail(running_world, "a core has aborted");
}

struct summary simulate(const struct scenario *scenario)
{
    struct world world;
    world_init(&world, scenario);
    running_world = &world;
    sighandler_t abort_handler = signal(SIGABRT, on_abort);
    sighandler_t fault_handler = signal(SIGSEGV, on_abort);

    world.server = server_start(&world);
    schedule_arrivals(&world);
    faults_schedule(&world);
    world_run(&world, step_limit_for(scenario));

    if (scenario->is_timed)
        world.summary.scheduler_time = server_measure_time(world.server);
    vec_each(peer, &world.peers)
        sim_peer_finish(*peer);
    server_finish(world.server);
    world_free(&world);

    signal(SIGABRT, abort_handler);
    signal(SIGSEGV, fault_handler);
    running_world = NULL;
    return world.summary;
}
