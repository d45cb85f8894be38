/*
 * Only the amounts are modelled, because a GPU's virtual memory hides fragmentation. A command
 * allocates nothing here. Instead, any use of a GPU that is lent to a command fails the simulation.
 */
#include "tests/simulator/gpu.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/world.h"

void gpu_init(struct machine *machine)
{
    const struct scenario *scenario = machine->peer.world->scenario;
    uint64_t capacity = machine->is_gpu ? scenario->gpu_bytes : AMPLE_BYTES;
    machine->gpu = (struct gpu){.free_bytes = capacity - scenario->context_bytes};
}

/* ---- Lending ---- */

/* Whether the worker may rightly be using a GPU that a running command has been promised. */
static bool may_break_promise(const struct machine *machine)
{
    const struct world *world = machine->peer.world;
    const struct machine *borrower = machine->gpu.lent_to;
    if (world->scenario->may_run_out || machine->has_had_residents || machine->peer.is_gone ||
        borrower->peer.is_gone)
        return true;

    /* Only the scheduler can tell a gang's member that the command is still running. */
    bool may_have_lost_track = world->summary.restarts > 0 || world->scenario->partitions > 0;
    return borrower != machine && may_have_lost_track;
}

static void check_promise(const struct machine *machine, bool is_kept, const char *user)
{
    EXPECT(machine->peer.world, is_kept || may_break_promise(machine),
           "a command of %s has to share the GPU of %s with %s", machine->gpu.lent_to->name,
           machine->name, user);
}

void gpu_lend(struct machine *machine, const struct machine *borrower)
{
    machine->gpu.lent_to = borrower;
    check_promise(machine, machine->pool_bytes == 0, "the pool");
    check_promise(machine, machine->gpu.context_count == 0, "an executor");
    machine->peer.world->summary.gpus_lent++;
}

void gpu_take_back(struct machine *machine, const struct machine *borrower)
{
    if (machine->gpu.lent_to == borrower)
        machine->gpu.lent_to = NULL;
}

/* ---- The worker and its executors ---- */

bool gpu_allocate(struct machine *machine, uint64_t size)
{
    struct gpu *gpu = &machine->gpu;
    check_promise(machine, !gpu->lent_to, "a new slab or executor");
    trace_line(&machine->peer, "asks for %lu of the GPU's %lu free bytes", size, gpu->free_bytes);
    if (size > gpu->free_bytes) {
        gpu->has_been_full = true;
        return false;
    }
    gpu->free_bytes -= size;
    return true;
}

void gpu_free(struct machine *machine, uint64_t size)
{
    machine->gpu.free_bytes += size;
}

bool gpu_create_context(struct machine *machine)
{
    if (!gpu_allocate(machine, machine->peer.world->scenario->context_bytes))
        return false;
    machine->gpu.context_count++;
    return true;
}

void gpu_destroy_context(struct machine *machine)
{
    gpu_free(machine, machine->peer.world->scenario->context_bytes);
    machine->gpu.context_count--;
}

/* ---- Other programs ---- */

static void on_foreign_program_ended(void *subject, struct span size)
{
    struct machine *machine = subject;
    machine->gpu.foreign_bytes -= event_number(size);
    gpu_free(machine, event_number(size));
}

void gpu_start_foreign_program(struct machine *machine)
{
    struct world *world = machine->peer.world;
    struct gpu *gpu = &machine->gpu;
    uint64_t allowed = world->scenario->foreign_limit - gpu->foreign_bytes;
    uint64_t size = min_u64(world_draw(world, 2 * allowed + 1), min_u64(allowed, gpu->free_bytes));
    gpu->free_bytes -= size;
    gpu->foreign_bytes += size;
    if (gpu->foreign_bytes > world->scenario->spare_gpu_bytes)
        world->may_lack_gpu_memory = true;

    /* Some outlast the time for which a worker waits for room. */
    uint64_t duration = 8 * world_draw_duration(world);
    world_schedule(world, duration, on_foreign_program_ended, machine, BYTES_OF(size));
}
