/* Keeps the retained tasks within `lineage-limit`, by counting the memory of their records. */
#include "scheduler/core/graph/lineage.h"

#include "common/base/must.h"
#include "scheduler/core/model/task.h"

#include <assert.h>

struct lineage *lineage_create(void)
{
    struct lineage *lineage = NEW(struct lineage);
    list_init(&lineage->retained);
    list_init(&lineage->forgotten);
    return lineage;
}

void lineage_destroy(struct lineage *lineage)
{
    assert(lineage->size == 0 && list_is_empty(&lineage->forgotten));
    free(lineage);
}

/* An inline value cannot be lost, since the scheduler has it. */
static bool has_output_to_lose(const struct task *task)
{
    task_each_output(output, task)
        if (output->state == BUFFER_READY && !buffer_is_inline(output))
            return true;
    return false;
}

/* A task is also charged for each input whose record it keeps alive from outside the lineage. */
static uint64_t retained_size(const struct task *task)
{
    uint64_t size = sizeof *task + task->args.size;
    task_each_output(output, task)
        size += sizeof *output + output->layout.size + output->value.size;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        size += sizeof(struct edge);
        if (!input->task->is_retained)
            size += sizeof(struct task) + sizeof *input + input->value.size;
    }
    return size;
}

bool lineage_retain(struct scheduler *scheduler, struct task *task)
{
    assert(task->state == TASK_ENDED && !task->is_retained);
    struct lineage *lineage = scheduler->lineage;
    uint64_t limit = scheduler->options.lineage_limit;
    if (!task->function || task->is_unrepeatable || !has_output_to_lose(task) || limit == 0)
        return false;

    for (uint32_t i = 0; i < task->input_count; i++)
        task->inputs[i].buffer->task->references++;
    task->is_retained = true;
    task->lineage_size = retained_size(task);
    list_push_back(&lineage->retained, &task->entry);
    lineage->size += task->lineage_size;
    if (scheduler->phase != PHASE_RECOVERING)
        lineage_trim(scheduler);
    return true;
}

void lineage_trim(struct scheduler *scheduler)
{
    struct lineage *lineage = scheduler->lineage;
    while (lineage->size > scheduler->options.lineage_limit)
        lineage_forget(scheduler, list_first(&lineage->retained, struct task, entry));
}

void lineage_take(struct scheduler *scheduler, struct task *task)
{
    assert(task->is_retained && scheduler->lineage->size >= task->lineage_size);
    task->is_retained = false;
    scheduler->lineage->size -= task->lineage_size;
    list_remove(&task->entry);
}

/* The task lets go of its inputs later, since that may free a chain of any length. */
void lineage_forget(struct scheduler *scheduler, struct task *task)
{
    if (!task->is_retained)
        return;
    lineage_take(scheduler, task);
    task->references++;
    list_push_back(&scheduler->lineage->forgotten, &task->entry);
}
