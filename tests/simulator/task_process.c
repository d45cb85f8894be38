/* What an executor does as a process: it reports to its worker, maps slabs, trims, and exits. */
#include "tests/simulator/task_process.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/task_roles.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/world.h"

bool task_process_has_gpu(const struct task_executor *executor)
{
    return executor->machine->is_gpu && !executor->process->is_cpu_only;
}

uint64_t task_process_draw_delay(struct world *world)
{
    return world_draw_link_delay(world) / 8;
}

static void on_reports_due(void *subject, struct span data)
{
    (void)data;
    struct task_executor *executor = subject;
    machine_deliver_reports(executor->machine, executor->id, &executor->reports);
}

struct bytes *task_process_begin_report(struct task_executor *executor)
{
    struct world *world = executor->world;
    if (executor->reports.size == 0)
        world_schedule(world, task_process_draw_delay(world), on_reports_due, executor, NO_BYTES);
    return &executor->reports;
}

void task_process_end_lease(struct task_executor *executor)
{
    if (executor->lease.size == 0)
        return;
    executor->lease.size = 0;
    REPORT(executor, end_lease, );
}

void task_process_release_outside(struct task_executor *executor, struct launch *launch)
{
    if (launch->has_outside_memory)
        library_memory_release(&executor->library_memory, executor->machine, launch->plan);
    launch->has_outside_memory = false;
}

void task_process_trim(struct task_executor *executor)
{
    library_memory_trim(&executor->library_memory, executor->machine);
    task_process_end_lease(executor);
}

void task_process_exit(struct task_executor *executor)
{
    static const struct error cause = {.status = TREADLE_FAILED, .message = "its executor died"};
    struct machine *machine = executor->machine;
    if (executor->is_dead)
        return;
    executor->is_dead = true;
    list_move_back(&machine->dead_task_executors, &executor->entry);
    trace_line(&machine->peer, "loses executor %lu", executor->id);
    running_remove_all(machine, executor->process);
    task_roles_on_exit(executor);
    if (executor->unfinished_count > 0) /* A task may have been overwriting its input. */
        executor->world->may_lose_data = true;
    library_memory_free(&executor->library_memory, machine);
    if (executor->is_ready && !executor->process->is_cpu_only)
        gpu_destroy_context(machine);

    machine_deliver_reports(machine, executor->id, &executor->reports);
    struct worker_event event = {.kind = EXECUTOR_EXITED, .id = executor->id, .failure = &cause};
    machine_notify(machine, event);
}

struct extent task_process_extent(const struct task_executor *executor, uint64_t slab,
                                  uint64_t offset, uint64_t size)
{
    EXPECT(executor->world, map_get(&executor->mapped_slabs, slab),
           "a task uses a slab that is not mapped");
    enum tier tier = slab == HOST_SLAB ? IN_HOST_MEMORY : IN_POOL;
    return (struct extent){.tier = tier, .slab = slab, .offset = offset, .size = size};
}

struct extent task_process_input(const struct task_executor *executor, const struct launch *launch,
                                 size_t index)
{
    const struct msg_operand *operand = &launch->operands.items[index];
    if (operand->producer) {
        const struct launch *producer = map_get(&executor->launches, operand->producer);
        struct extent where = producer->blocks[operand->output].where;
        if (where.size == 0)
            return where;
        return task_process_extent(executor, where.slab, where.offset, where.size);
    }
    if (!operand->slab)
        return (struct extent){0};
    return task_process_extent(executor, operand->slab, operand->offset, operand->size);
}
