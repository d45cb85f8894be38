/*
 * Each fault is the handler of an event. A fault of a worker picks a peer at random when its time
 * comes, and does nothing unless that peer is a living worker.
 *
 * Nothing is checked here. A fault that can destroy a buffer even though the cores do everything
 * right must set `may_lose_data` in the world, or the clients will count the loss as a bug.
 */
#include "tests/simulator/faults.h"

#include "common/base/must.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/server.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

/* Faults come only after the first clients have started. */
#define EARLIEST_FAULT (MILLISECOND + 1)

#define DRAIN_TIMEOUT (600 * SECOND)

/* ---- Faults of a worker ---- */

/* Returns a worker, and counts the fault, unless the draw falls on a client or a departed peer. */
static struct machine *draw_victim(struct world *world)
{
    if (world->peers.count == 0)
        return NULL;
    struct sim_peer *peer = world->peers.items[world_draw(world, world->peers.count)];
    if (!peer->machine || peer->is_gone)
        return NULL;
    world->summary.faults++;
    world->disturbed_at = world->now;
    return peer->machine;
}

static void kill_worker(void *world, struct span data)
{
    (void)data;
    struct machine *machine = draw_victim(world);
    if (machine)
        machine_replace(machine, DEPARTURE_ABRUPT);
}

/*
 * The worker goes on working while it is cut off, and its results come late or never. So a
 * partition also stands for a worker that freezes.
 */
static void partition_worker(void *world, struct span data)
{
    (void)data;
    struct machine *machine = draw_victim(world);
    if (machine)
        sim_peer_partition(&machine->peer, world_draw_duration(world));
}

static void on_pause_ended(void *machine, struct span data)
{
    (void)data;
    machine_pause(machine, /* is_paused */ false);
}

static void pause_worker(void *world, struct span data)
{
    (void)data;
    struct machine *machine = draw_victim(world);
    if (!machine)
        return;
    machine_pause(machine, /* is_paused */ true);
    world_schedule(world, world_draw_duration(world), on_pause_ended, machine, NO_BYTES);
}

/* A drain may never end, because the other workers may be too full to take the data. */
static void on_drain_timeout(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = subject;
    if (!machine->peer.is_gone)
        machine_replace(machine, DEPARTURE_ABRUPT);
}

static size_t count_staying_workers(const struct world *world)
{
    size_t count = 0;
    vec_each(machine, &world->machines)
        if (!(*machine)->is_draining)
            count++;
    return count;
}

/* The worker asks to be drained, as on SIGTERM. It then leaves even if none can take its data. */
static void drain_worker(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    struct machine *machine = draw_victim(world);
    if (!machine)
        return;
    machine_drain(machine);
    world_schedule(world, DRAIN_TIMEOUT, on_drain_timeout, machine, NO_BYTES);

    if (count_staying_workers(world) < 2 || world->scenario->late_worker_count > 0)
        world->may_lose_data = true;
}

static void start_foreign_program(void *world, struct span data)
{
    (void)data;
    struct machine *machine = draw_victim(world);
    if (machine && machine->is_gpu)
        gpu_start_foreign_program(machine);
}

/* ---- Faults of the scheduler ---- */

static void restart_scheduler(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    world->summary.restarts++;
    world->disturbed_at = world->now;
    server_restart(world->server);
}

static void block_journal(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    world->summary.faults++;
    server_block_journal(world->server, world_draw_duration(world));
}

/* ---- Scheduling them ---- */

static void schedule_fault(struct world *world, event_handler *fault, size_t count)
{
    uint64_t earliest = EARLIEST_FAULT + world->scenario->fault_delay;
    for (size_t i = 0; i < count; i++)
        world_schedule(world, earliest + world_draw_duration(world), fault, world, NO_BYTES);
}

void faults_schedule(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    schedule_fault(world, kill_worker, scenario->worker_deaths);
    schedule_fault(world, partition_worker, scenario->partitions);
    schedule_fault(world, pause_worker, scenario->pauses);
    schedule_fault(world, drain_worker, scenario->drains);
    schedule_fault(world, start_foreign_program, scenario->foreign_programs);
    schedule_fault(world, restart_scheduler, scenario->restarts);
    schedule_fault(world, block_journal, scenario->journal_outages);
}
