/*
 * It checks that a task's inputs are mapped, and hold the right bytes both when the work starts and
 * when it ends, and that nothing else writes to the task's outputs in between.
 */
#include "tests/simulator/task_work.h"

#include "tests/simulator/machine.h"
#include "tests/simulator/memory_checks.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/task_roles.h"
#include "tests/simulator/world.h"

void task_work_check_inputs(const struct task_executor *executor, const struct launch *launch,
                            size_t first)
{
    for (size_t i = first; i < launch->operands.count; i++) {
        struct extent where = task_process_input(executor, launch, i);
        if (where.size == 0)
            continue;
        uint32_t index = launch->plan->inputs.items[i];
        machine_check(executor->machine, where, launch->first_buffer_id + index, "a task");
        EXPECT(executor->world,
               where.tier == IN_POOL ||
                   planned_task_reads_on_host(launch->graph, launch->plan, index),
               "a task gets an input in host memory, which it needs on the GPU");
    }
}

void task_work_start(struct task_executor *executor, struct launch *launch)
{
    struct machine *machine = executor->machine;
    running_add(machine, executor->process, launch->plan);
    if (!launch->has_moved_inputs)
        task_work_check_inputs(executor, launch, 0);
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        struct block *block = &launch->blocks[i];
        if (block->where.size == 0)
            continue;
        block->tag = machine_make_unfinished_tag(executor->world);
        machine_write(machine, block->where, block->tag);
    }
}

/* Checks that nothing else has written to the block, and gives the block its final tag. */
static void finish_block(struct task_executor *executor, const struct block *block, uint64_t tag)
{
    if (block->where.size == 0)
        return;
    machine_check(executor->machine, block->where, block->tag, "a task's output");
    machine_write(executor->machine, block->where, tag);
}

static void report_output(struct task_executor *executor, const struct launch *launch, size_t index)
{
    static const char zeros[INLINE_LIMIT];
    const struct block *block = &launch->blocks[index];
    uint64_t size = launch->plan->sizes[index];
    if (size == 0)
        return;
    bool is_inline = block->where.size == 0;
    bool is_in_first_input = index == 0 && launch->is_in_place;
    REPORT(executor, result, .index = index, .size = size, .value = {zeros, is_inline ? size : 0},
           .layout = planned_task_layout(launch->plan->is_host_object[index]),
           .block = block->number, .input = is_in_first_input ? 1 : 0);
}

static void retain_scratch(struct task_executor *executor, const struct launch *launch)
{
    struct block *retained = &executor->retained;
    if (retained->where.size > 0) {
        finish_block(executor, retained, 0);
        REPORT(executor, release_block, .id = retained->tag);
    }
    executor->world->summary.retentions++;
    *retained = launch->blocks[SCRATCH_BLOCK];
    REPORT(executor, retain_block, .launch = launch->id, .block = retained->number,
           .id = retained->tag);
}

static void complete_work(struct task_executor *executor, const struct launch *launch)
{
    struct world *world = executor->world;
    const struct plan *plan = launch->plan;
    running_remove(executor->machine, executor->process, plan);

    size_t first_intact_input = launch->is_in_place ? 1 : 0;
    if (!launch->has_moved_inputs)
        task_work_check_inputs(executor, launch, first_intact_input);
    for (size_t i = 0; i < plan->output_count; i++) {
        uint64_t buffer_id = launch->first_buffer_id + plan->first_output + i;
        finish_block(executor, &launch->blocks[i], buffer_id);
        report_output(executor, launch, i);
    }
    if (plan->retains_scratch && launch->blocks[SCRATCH_BLOCK].where.size > 0)
        retain_scratch(executor, launch);
    else
        finish_block(executor, &launch->blocks[SCRATCH_BLOCK], 0);

    world->summary.tasks_run++;
    world->summary.makespan = world->now - START_TIME;
}

static void report_finished(struct task_executor *executor, const struct launch *launch)
{
    struct msg_finished finished = {.outcome = launch->outcome,
                                    .lane = launch->lane,
                                    .has_copied_inputs = launch->copied_size > 0};
    if (launch->outcome == OUTCOME_DONE) {
        finished.duration = launch->plan->duration;
    } else if (launch->outcome == OUTCOME_FAILED) {
        finished.status = launch->failure_status ? launch->failure_status : TREADLE_FAILED;
    } else if (launch->outcome == OUTCOME_OUT_OF_MEMORY) {
        finished.status = TREADLE_NO_MEMORY;
        finished.wanted_bytes = launch->wanted_bytes;
    }
    must(message_encode(task_process_begin_report(executor), MSG_finished, &finished));
}

void task_work_finish(struct task_executor *executor, struct launch *launch)
{
    struct machine *machine = executor->machine;
    if (launch->outcome == OUTCOME_DONE) {
        complete_work(executor, launch);
    } else if (launch->is_in_place) { /* it has run out of memory half way through */
        machine_write(machine, launch->blocks[0].where,
                      machine_make_unfinished_tag(executor->world));
        executor->world->may_lose_data = true;
    }
    task_process_release_outside(executor, launch);
    task_roles_finish(executor, launch);
    memory_checks_on_outcome(machine, launch->plan, launch->outcome);
    report_finished(executor, launch);
}
