/*
 * Each machine lists its running tasks, and what a host has left is counted afresh from those lists
 * whenever a task starts. Only two kinds of worker are left out of that count, since no scheduler
 * could know what they run:
 *
 * - One that has died, or whose session the scheduler has ended, while its executors are dying.
 * - One that a restarted scheduler does not find in its journal, until it has first been idle.
 *
 * A worker that is only cut off does count, as does a task that has been cancelled.
 */
#include "tests/simulator/running.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/world.h"

/* ---- Counting ---- */

bool running_is_beside_gpu(const struct machine *machine, const struct plan *plan)
{
    return machine->is_gpu && plan->is_cpu_task;
}

uint32_t running_cores_of(const struct machine *machine, const struct plan *plan)
{
    return plan->cpus == 0 && running_is_beside_gpu(machine, plan) ? 1 : plan->cpus;
}

static void take_from_worker(struct vacancy *vacancy, const struct machine *machine,
                             const struct plan *plan)
{
    if (!running_is_beside_gpu(machine, plan) && plan->role != PLAN_CALL) /* that takes no turn */
        vacancy->share -= (int64_t)(plan->share ? plan->share : WHOLE_SHARE);
    vacancy->licences -= plan->licences;
}

static void take_from_host(struct vacancy *vacancy, const struct machine *machine,
                           const struct plan *plan)
{
    vacancy->cpus -= running_cores_of(machine, plan);
    vacancy->memory -= (int64_t)plan->host_memory;
}

static void count_host(struct vacancy *vacancy, const struct machine *machine,
                       const struct plan *extra)
{
    vacancy->cpus = (int64_t)machine->host->cpus;
    vacancy->memory = (int64_t)machine->host->memory;
    if (extra)
        take_from_host(vacancy, machine, extra);
    vec_each(item, &machine->peer.world->machines) {
        const struct machine *other = *item;
        if (other->host != machine->host || other->is_unaccounted)
            continue;
        vec_each(task, &other->running)
            take_from_host(vacancy, other, task->plan);
    }
}

struct vacancy running_vacancy(const struct machine *machine, const struct plan *plan)
{
    struct vacancy vacancy = {
        .share = WHOLE_SHARE,
        .licences = scenario_licences_of(machine->peer.world->scenario, machine->index),
    };
    if (plan)
        take_from_worker(&vacancy, machine, plan);
    vec_each(task, &machine->running)
        take_from_worker(&vacancy, machine, task->plan);
    if (machine->host)
        count_host(&vacancy, machine, plan);
    return vacancy;
}

/* ---- Checks ---- */

static void check_process(const struct machine *machine, const struct process_setup *process,
                          const struct plan *plan)
{
    const struct world *world = machine->peer.world;
    EXPECT(world, process->is_cpu_only == running_is_beside_gpu(machine, plan),
           "%s runs a task in an executor that %s the GPU", machine->name,
           process->is_cpu_only ? "does not see" : "sees");
    EXPECT(world, process->cpus == plan->cpus,
           "%s runs a task that asks for %u cores in an executor for %lu", machine->name,
           plan->cpus, process->cpus);
    EXPECT(world, process->memory_limit == plan->host_memory,
           "%s runs a task that asks for %lu bytes of RAM under a limit of %lu", machine->name,
           plan->host_memory, process->memory_limit);
    vec_each(task, &machine->running)
        EXPECT(world, task->process != process || plan->host_memory == 0,
               "on %s, two tasks share one limit on RAM", machine->name);
}

static void check_vacancy(const struct machine *machine)
{
    const struct world *world = machine->peer.world;
    struct vacancy vacancy = running_vacancy(machine, NULL);
    EXPECT(world, vacancy.share >= 0, "%s runs too much at once", machine->name);
    EXPECT(world, vacancy.licences >= 0 || machine->is_unaccounted,
           "%s uses more licences than it has", machine->name);
    EXPECT(world, vacancy.cpus >= 0, "the host of %s is short of %ld cores", machine->name,
           -vacancy.cpus);
    EXPECT(world, vacancy.memory >= 0, "the host of %s is short of %ld bytes of RAM", machine->name,
           -vacancy.memory);
}

void running_set_limit(const struct machine *machine, struct process_setup *process,
                       uint64_t memory_limit)
{
    vec_each(task, &machine->running)
        EXPECT(machine->peer.world,
               task->process != process || task->plan->host_memory == memory_limit,
               "%s changes the limit on a running task's RAM", machine->name);
    process->memory_limit = memory_limit;
}

/* ---- Starting and ending ---- */

void running_add(struct machine *machine, const struct process_setup *process,
                 const struct plan *plan)
{
    check_process(machine, process, plan);
    must(vec_push(&machine->running, (struct running_task){.plan = plan, .process = process}));
    if (machine->peer.world->summary.waits == 0) /* a task that has waited goes on at once */
        check_vacancy(machine);

    struct summary *summary = &machine->peer.world->summary;
    if (running_is_beside_gpu(machine, plan))
        summary->cpu_tasks++;
    if (plan->cpus > 0 && running_vacancy(machine, NULL).cpus == 0)
        summary->full_hosts++;
}

static void remove_at(struct machine *machine, size_t index)
{
    machine->running.items[index] = machine->running.items[--machine->running.count];
}

void running_remove(struct machine *machine, const struct process_setup *process,
                    const struct plan *plan)
{
    const struct running_task *tasks = machine->running.items;
    size_t index = 0;
    while (tasks[index].process != process || tasks[index].plan != plan)
        index++;
    remove_at(machine, index);
}

void running_remove_all(struct machine *machine, const struct process_setup *process)
{
    for (size_t i = machine->running.count; i-- > 0;)
        if (machine->running.items[i].process == process)
            remove_at(machine, i);
}
