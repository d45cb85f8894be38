/* Creates and frees the records of tasks and buffers. A task and its outputs are one allocation. */
#include "scheduler/core/model/task.h"

#include "proto/codec/layout.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task_class.h"

#include <assert.h>

struct task_table *task_table_create(void)
{
    struct task_table *tasks = NEW(struct task_table);
    list_init(&tasks->orphans);
    return tasks;
}

void task_table_destroy(struct task_table *tasks)
{
    assert(tasks->record_count == 0 && tasks->open_count == 0 && tasks->buffers.count == 0);
    id_map_free(&tasks->buffers);
    free(tasks);
}

/* ---- Tasks ---- */

struct task *task_create(struct scheduler *scheduler, struct client *client, uint64_t id,
                         uint32_t output_count)
{
    struct task_table *tasks = scheduler->tasks;
    struct task *task = must_alloc(sizeof *task + output_count * sizeof *task->outputs);
    task->id = id;
    task->sequence = ++tasks->last_sequence;
    task->client = client;
    task->output_count = output_count;
    task->references = output_count;
    list_init(&task->entry);
    list_push_back(client ? &client->tasks : &tasks->orphans, &task->client_entry);
    for (uint32_t i = 0; i < output_count; i++) {
        struct buffer *output = &task->outputs[i];
        output->task = task;
        output->is_held = true;
        list_init(&output->consumers);
        list_init(&output->aliases);
        list_init(&output->replicas);
        must(id_map_put(&tasks->buffers, id + i, output));
    }
    tasks->record_count++;
    task_open(scheduler, task);
    return task;
}

void task_make_put(struct task *task, struct span worker_name)
{
    assert(!task->put && !task->function);
    task->put = NEW(struct put);
    if (worker_name.size > 0)
        task->put->worker_name =
            must_format("%.*s", (int)worker_name.size, (const char *)worker_name.data);
}

void task_open(struct scheduler *scheduler, struct task *task)
{
    task->state = TASK_WAITING;
    task->is_open = true;
    task->references++;
    scheduler->tasks->open_count++;
    if (task->client) {
        task->client->family.open_count++;
        fair_share_on_task_opened(scheduler, task->client->family.root);
    }
}

static void uncount_for_client(struct scheduler *scheduler, struct client *client)
{
    fair_share_on_task_closed(scheduler, client->family.root);
    if (--client->family.open_count == 0 && client->family.is_lingering)
        family_review_soon(scheduler, client);
}

void task_close(struct scheduler *scheduler, struct task *task)
{
    assert(task->state == TASK_ENDED && scheduler->tasks->open_count > 0);
    scheduler->tasks->open_count--;
    task->is_open = false;
    if (task->losses) /* a run from the lineage starts afresh */
        task_set_losses(task, 0, "");
    if (task->client)
        uncount_for_client(scheduler, task->client);
}

void task_leave_client(struct scheduler *scheduler, struct task *task)
{
    if (task->is_open)
        uncount_for_client(scheduler, task->client);
    list_move_back(&scheduler->tasks->orphans, &task->client_entry);
    task->client = NULL;
    task->function = NULL;
}

void task_set_losses(struct task *task, uint64_t count, const char *names)
{
    free(task->losses);
    task->losses = NULL;
    if (count == 0)
        return;
    size_t size = strlen(names) + 1;
    task->losses = must_alloc(sizeof *task->losses + size);
    task->losses->count = count;
    memcpy(task->losses->names, names, size);
}

void task_strip(struct task *task)
{
    assert(task->state == TASK_ENDED && !task->is_retained);
    free(task->inputs);
    task->inputs = NULL;
    task->input_count = 0;
    span_free(task->args);
    task->args = (struct span){0};
    task_class_release(task->task_class);
    task->task_class = NULL;
    if (task->put) { /* a later upload may go to any worker */
        free(task->put->worker_name);
        task->put->worker_name = NULL;
    }
}

void task_destroy(struct scheduler *scheduler, struct task *task)
{
    assert(task->references == 0 && !task->inputs && !task->task_class);
    task_each_output(output, task) {
        assert(output->state == BUFFER_COLLECTED && list_is_empty(&output->replicas));
        span_free(output->layout);
        span_free(output->value);
        failure_release(output->failure);
    }
    scheduler->tasks->record_count--;
    list_remove(&task->entry);
    list_remove(&task->client_entry);
    free(task->put);
    free(task);
}

static int compare_sequences(const void *left, const void *right)
{
    uint64_t a = (*(struct task *const *)left)->sequence;
    uint64_t b = (*(struct task *const *)right)->sequence;
    return (a > b) - (a < b);
}

struct task **task_list_in_order(const struct scheduler *scheduler)
{
    struct task **tasks = must_alloc((scheduler->tasks->record_count + 1) * sizeof(struct task *));
    size_t count = 0;
    list_each(task, &scheduler->tasks->orphans, struct task, client_entry)
        tasks[count++] = task;
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        const struct client *client = client_of_peer(peer);
        if (!client)
            continue;
        list_each(task, &client->tasks, struct task, client_entry)
            tasks[count++] = task;
    }
    qsort(tasks, count, sizeof(struct task *), compare_sequences);
    return tasks;
}

/* ---- Buffers ---- */

bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err)
{
    bool is_too_large =
        size > ALLOCATION_LIMIT || layout.size > LAYOUT_LIMIT || value.size > INLINE_LIMIT;
    bool has_partial_value = value.size > 0 && value.size != size;
    if (is_too_large || has_partial_value)
        return fail(err, TREADLE_PROTOCOL, "a buffer's layout or inline value has a wrong size");
    return true;
}

/* What a CUDA function makes lies in the pool, so a chain of kernels is spared the decoding. */
static bool may_be_host_object(const struct buffer *buffer)
{
    const struct function *function = buffer->task->function;
    return !buffer_is_inline(buffer) && !(function && function->definition.message.has_cuda);
}

void buffer_describe(struct buffer *buffer, uint64_t size, struct span layout, struct span value)
{
    assert(buffer->state == BUFFER_PENDING);
    span_free(buffer->layout);
    span_free(buffer->value);
    buffer->size = size;
    buffer->layout = must_copy(layout);
    buffer->value = must_copy(value);
    buffer->is_host_object = may_be_host_object(buffer) && layout_is_host_object(layout, size);
}
