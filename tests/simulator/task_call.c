/*
 * A call takes no time, unless it must wait for the worker. It copies the task's inputs if the plan
 * says so, and allocates the outputs and the scratch memory. On a GPU, it allocates the task's
 * memory outside the pool either before or after those.
 */
#include "tests/simulator/task_call.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/task_roles.h"
#include "tests/simulator/task_work.h"
#include "tests/simulator/world.h"

/* ---- Blocks ---- */

/* Gives up the rest of the lease. The caller reports why, and the worker answers with `lease`. */
static void await_memory(struct task_executor *executor, enum awaited_memory awaited)
{
    executor->lease.size = 0;
    executor->awaited = awaited;
}

/*
 * Prefers the launch's reservation to the lease. Both lie in the pool, or in host memory if the
 * executor is CPU-only. Returns false if it must wait for a new lease.
 */
static bool allocate_block(struct task_executor *executor, struct launch *launch,
                           struct block *block, uint64_t size)
{
    uint64_t rounded = size_in_pool(size);
    bool is_reserved = rounded <= launch->reservation.size;
    struct free_range *range = is_reserved ? &launch->reservation : &executor->lease;
    if (rounded > range->size) {
        await_memory(executor, AWAITS_LEASE);
        REPORT(executor, need_lease, .launch = launch->id, .size = rounded);
        return false;
    }

    block->where = task_process_extent(executor, range->slab, range->offset, size);
    block->number = ++launch->allocated_count;
    launch->has_trimmed = false;
    range->offset += rounded;
    range->size -= rounded;
    REPORT(executor, allocated, .launch = launch->id, .size = rounded, .is_reserved = is_reserved);
    return true;
}

static bool can_work_in_place(const struct task_executor *executor, const struct launch *launch)
{
    if (!launch->plan->is_in_place)
        return false;
    bool is_inline = task_process_input(executor, launch, 0).size == 0;
    return !is_inline && launch->operands.items[0].is_last_use;
}

static uint64_t wanted_size(const struct launch *launch, size_t block_index)
{
    if (block_index == SCRATCH_BLOCK)
        return launch->plan->scratch + launch->copied_size;
    return launch->plan->sizes[block_index];
}

static bool wants_host_block(const struct task_executor *executor, const struct launch *launch,
                             size_t block_index)
{
    if (!task_process_has_gpu(executor) || block_index == SCRATCH_BLOCK)
        return false;
    return planned_task_writes_on_host(launch->plan, block_index);
}

static void take_over_input(struct task_executor *executor, struct launch *launch)
{
    if (launch->is_in_place)
        return;
    launch->is_in_place = true;
    launch->blocks[0].where = task_process_input(executor, launch, 0);
    REPORT(executor, overwriting, .launch = launch->id);
}

/* Returns false if it must wait for memory. The next call then goes on where this one stopped. */
static bool allocate_blocks(struct task_executor *executor, struct launch *launch)
{
    bool is_in_place = can_work_in_place(executor, launch);
    if (is_in_place && launch->plan->takes_input_first)
        take_over_input(executor, launch);
    for (; launch->next_block < BLOCK_COUNT; launch->next_block++) {
        uint32_t index = launch->next_block;
        struct block *block = &launch->blocks[index];
        uint64_t size = wanted_size(launch, index);
        if (size <= INLINE_LIMIT || block->number > 0 || (index == 0 && is_in_place))
            continue;
        if (wants_host_block(executor, launch, index) && !block->lacks_host_room) {
            executor->awaited = AWAITS_HOST_BLOCK;
            REPORT(executor, need_host_block, .launch = launch->id, .size = size);
            return false;
        }
        if (!allocate_block(executor, launch, block, size))
            return false;
    }
    if (is_in_place)
        take_over_input(executor, launch);
    return true;
}

/* ---- The worker's answers ---- */

/* A Python task asks once more, since its own executor may be holding the room. */
static void on_lease_refused(struct task_executor *executor, struct launch *launch)
{
    if (launch->plan->function != PYTHON_FUNCTION || launch->has_trimmed) {
        launch->outcome = OUTCOME_STARVED;
        executor->world->summary.starvations++;
        return;
    }
    if (launch->plan->can_stage_outputs) {
        launch->has_staged_outputs = true;
        task_process_release_outside(executor, launch);
    }
    launch->has_trimmed = true;
    task_process_trim(executor);
    REPORT(executor, trimmed, );
}

void task_call_on_lease(struct task_executor *executor, const struct msg_lease *lease)
{
    struct launch *launch = executor->current_launch;
    EXPECT(executor->world,
           executor->awaited == AWAITS_LEASE || executor->awaited == AWAITS_RESERVATION,
           "an executor gets a lease that it has not asked for");
    struct free_range range = {.slab = lease->slab, .offset = lease->offset, .size = lease->size};
    bool is_refused = lease->size == 0;
    if (executor->awaited == AWAITS_RESERVATION) {
        launch->reservation = range;
        launch->failure_status = is_refused ? TREADLE_NO_MEMORY : TREADLE_OK;
        launch->outcome = is_refused ? OUTCOME_FAILED : OUTCOME_DONE;
    } else {
        executor->lease = range;
        if (is_refused)
            on_lease_refused(executor, launch);
    }
    executor->awaited = AWAITS_NOTHING;
}

void task_call_on_host_block(struct task_executor *executor, const struct msg_host_block *answer)
{
    struct world *world = executor->world;
    EXPECT(world, executor->awaited == AWAITS_HOST_BLOCK,
           "an executor gets a host block that it has not asked for");
    executor->awaited = AWAITS_NOTHING;
    struct launch *launch = executor->current_launch;
    struct block *block = &launch->blocks[launch->next_block];
    if (answer->size == 0) {
        block->lacks_host_room = true;
        return;
    }
    uint64_t size = wanted_size(launch, launch->next_block);
    EXPECT(world, answer->size >= size, "a host block is too small");
    block->where = task_process_extent(executor, HOST_SLAB, answer->offset, size);
    block->number = ++launch->allocated_count;
    world->summary.host_blocks++;
}

/* ---- The call ---- */

static bool is_repeated_input(const struct plan *plan, size_t index)
{
    for (size_t earlier = 0; earlier < index; earlier++)
        if (plan->inputs.items[earlier] == plan->inputs.items[index])
            return true;
    return false;
}

/* An input that the task reads twice is copied once. A host object is not copied to the pool. */
static void copy_inputs(struct task_executor *executor, struct launch *launch)
{
    for (size_t i = 0; i < launch->operands.count; i++) {
        bool stays_on_host =
            planned_task_reads_on_host(launch->graph, launch->plan, launch->plan->inputs.items[i]);
        if (stays_on_host || is_repeated_input(launch->plan, i))
            continue;
        launch->copied_size += size_in_pool(task_process_input(executor, launch, i).size);
    }
    if (launch->moves_inputs) {
        /* The worker may spill the inputs from now on, so this is the last chance to check them. */
        task_work_check_inputs(executor, launch, 0);
        launch->has_moved_inputs = true;
        await_memory(executor, AWAITS_RESERVATION);
        REPORT(executor, inputs_moved, .launch = launch->id);
        executor->world->summary.inputs_moved++;
    }
}

/* A launch is skipped if an earlier launch that makes one of its inputs has gone wrong. */
static void check_producers(const struct task_executor *executor, struct launch *launch)
{
    vec_each(operand, &launch->operands) {
        if (!operand->producer)
            continue;
        const struct launch *producer = map_get(&executor->launches, operand->producer);
        EXPECT(executor->world, producer && producer->lane == launch->lane,
               "a task reads the output of a launch in another lane");
        if (producer->outcome != OUTCOME_DONE)
            launch->outcome = OUTCOME_SKIPPED;
    }
}

static bool fails_now(const struct task_executor *executor, const struct plan *plan)
{
    if (plan->fails || executor->world->scenario->broken_worker == executor->machine->index + 1)
        return true;
    return plan->is_flaky && world_draw_chance(executor->world, 333);
}

void task_call_begin(struct task_executor *executor, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    executor->current_launch = launch;
    executor->unfinished_count++;
    if (!claim_launch(executor->claims, launch->id, BY_EXECUTOR))
        launch->outcome = OUTCOME_SKIPPED;
    check_producers(executor, launch);
    if (launch->outcome != OUTCOME_DONE)
        return;

    bool is_resumed = launch->role == ROLE_RESUMED_CALL;
    if (!is_resumed)
        program_checks_on_start(executor, launch);
    if (!is_resumed && fails_now(executor, plan)) {
        launch->outcome = OUTCOME_FAILED;
        executor->world->summary.tasks_failed++;
        return;
    }
    task_roles_begin(executor, launch);
    bool goes_on = launch->outcome == OUTCOME_DONE && executor->awaited == AWAITS_NOTHING;
    if (goes_on && plan->copies_inputs && task_process_has_gpu(executor))
        copy_inputs(executor, launch);
}

/* A library that names its need counts in the state that it has kept of earlier tasks. */
static void run_out_of_memory(const struct task_executor *executor, struct launch *launch)
{
    launch->outcome = OUTCOME_OUT_OF_MEMORY;
    launch->wanted_bytes = launch->plan->reported_outside_bytes;
    if (launch->wanted_bytes > 0)
        launch->wanted_bytes += executor->library_memory.idle[RETENTION_STATE];
}

static void allocate_outside_pool(struct task_executor *executor, struct launch *launch)
{
    const struct plan *plan = launch->plan;
    if (!task_process_has_gpu(executor) || plan->outside_bytes == 0)
        return;
    if (launch->has_outside_memory || launch->has_staged_outputs)
        return;
    if (library_memory_allocate(&executor->library_memory, executor->machine, plan))
        launch->has_outside_memory = true;
    else
        run_out_of_memory(executor, launch);
}

bool task_call_continue(struct task_executor *executor)
{
    struct launch *launch = executor->current_launch;
    if (launch->outcome == OUTCOME_DONE && launch->plan->allocates_outside_first)
        allocate_outside_pool(executor, launch);
    if (launch->outcome != OUTCOME_DONE)
        return true;
    if (!allocate_blocks(executor, launch))
        return false;
    allocate_outside_pool(executor, launch);
    return true;
}
