/* What befalls whole workers, and the scheduler, at times that the seed chooses. */
#include "tests/simulator/world.h"

static void on_replacement_due(void *subject, struct span index)
{
    struct world *world = subject;
    machine_start(world, *(const size_t *)index.data);
}

static void start_another(const struct machine *machine)
{
    struct world *world = machine->party.world;
    uint64_t known_at = max_u64(machine->party.arrivals[0], world->now);
    later(world, known_at - world->now + 1 + draw(&world->random, 4 * SECOND), on_replacement_due,
          world, DATA(machine->index));
}

void machine_replace(struct machine *machine, bool says_goodbye)
{
    machine->party.world->may_lose_data |= !says_goodbye;
    party_leave(&machine->party, says_goodbye);
    process_kill(machine, 0);
    start_another(machine);
}

/* NULL if the draw falls on a client, or on one that has gone. */
static struct machine *victim(struct world *world)
{
    if (world->parties.count == 0)
        return NULL;
    struct party *party = world->parties.items[draw(&world->random, world->parties.count)];
    world->summary.faults += party->machine && !party->is_gone;
    return party->is_gone ? NULL : party->machine;
}

static void on_death(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = victim(subject);
    if (machine)
        machine_replace(machine, false);
}

/* It works on meanwhile, so this stands for a freeze too: its results come late, or not at all. */
static void on_partition(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = victim(subject);
    if (machine)
        party_cut_off(&machine->party, some_time(subject));
}

static void on_resume(void *subject, struct span data)
{
    (void)data;
    machine_pause(subject, false);
}

static void on_pause(void *subject, struct span data)
{
    struct machine *machine = victim(subject);
    if (machine) {
        machine_pause(machine, true);
        later(subject, some_time(subject), on_resume, machine, data);
    }
}

/* The others may be too full to take its data. */
static void on_drain_timeout(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = subject;
    if (!machine->party.is_gone)
        machine_replace(machine, false);
}

static void on_drain(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    struct machine *machine = victim(world);
    if (!machine)
        return;
    machine->is_draining = true;
    must(ENCODE(worker_outbox(machine->core), drain, ));
    party_send(&machine->party, worker_outbox(machine->core));
    later(world, 600 * SECOND, on_drain_timeout, machine, NO_BYTES);

    /* It asks as SIGTERM would make it, and so goes even if nobody can take its data. */
    size_t keepers = 0;
    vec_each(party, &world->parties)
        keepers += (*party)->machine && !(*party)->is_gone && !(*party)->machine->is_draining;
    world->may_lose_data |= keepers < 2 || world->scenario->late_worker_count > 0;
}

static void on_restart(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    world->summary.restarts++;
    server_start(world);
}

static void on_journal_outage(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    world->summary.faults++;
    world->journal_full_until = world->now + some_time(world);
}

static void plan(struct world *world, event_handler *fault, size_t count)
{
    while (count-- > 0)
        later(world, MILLISECOND + 1 + some_time(world), fault, world, NO_BYTES);
}

void faults_plan(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    plan(world, on_death, scenario->worker_deaths);
    plan(world, on_partition, scenario->partitions);
    plan(world, on_pause, scenario->pauses);
    plan(world, on_drain, scenario->drains);
    plan(world, on_restart, scenario->restarts);
    plan(world, on_journal_outage, scenario->journal_outages);
}
