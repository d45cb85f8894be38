/*
 * A task that has succeeded is retained, with the records of its inputs but not their data, for as
 * long as its results or those that came of them are wanted. When the last copy of a result goes,
 * the task is revived, and so are those before it, back to data that still exists. Past the limit
 * the oldest are forgotten.
 */
#include "scheduler/core/reloads.h"
#include "scheduler/monitor/monitor.h"

typedef VEC(struct buffer *) buffer_stack;
typedef VEC(struct task *) task_list;

/* ---- Retaining ---- */

/* Inline values are here, and cannot be lost. */
static bool has_output_on_worker(const struct task *task)
{
    for (uint32_t i = 0; i < task->output_count; i++)
        if (task->outputs[i].state == BUFFER_READY && !buffer_is_inline(&task->outputs[i]))
            return true;
    return false;
}

static uint64_t size_of_record(const struct task *task)
{
    return sizeof *task + task->output_count * sizeof *task->outputs;
}

bool lineage_retain(struct scheduler *scheduler, struct task *task)
{
    struct lineage *lineage = &scheduler->lineage;
    if (!task->function || !has_output_on_worker(task) || scheduler->options.lineage_limit == 0)
        return false;
    task->is_retained = true;
    task->lineage_size =
        size_of_record(task) + task->args.size + task->input_count * sizeof *task->inputs;
    for (uint32_t i = 0; i < task->output_count; i++)
        task->lineage_size += task->outputs[i].layout.size + task->outputs[i].value.size;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        input->task->references++;
        if (!input->task->is_retained)
            task->lineage_size += sizeof *task + sizeof *input + input->value.size;
    }
    list_push_back(&lineage->retained, &task->queue_entry);
    lineage->size += task->lineage_size;
    while (lineage->size > scheduler->options.lineage_limit)
        lineage_forget(scheduler, list_first(&lineage->retained, struct task, queue_entry));
    return true;
}

static void take_out(struct lineage *lineage, struct task *task)
{
    task->is_retained = false;
    lineage->size -= task->lineage_size;
    list_remove(&task->queue_entry);
}

/* Its inputs are let go of later, since that may free a chain of any length. */
void lineage_forget(struct scheduler *scheduler, struct task *task)
{
    if (!task->is_retained)
        return;
    take_out(&scheduler->lineage, task);
    task->references++;
    list_push_back(&scheduler->lineage.forgotten, &task->queue_entry);
}

static void unreference_inputs(struct scheduler *scheduler, const struct task *task)
{
    for (uint32_t i = 0; i < task->input_count; i++)
        task_unreference(scheduler, task->inputs[i].buffer->task);
}

void lineage_clear(struct scheduler *scheduler, size_t budget)
{
    for (struct task *task; budget-- > 0 && (task = list_pop(&scheduler->lineage.forgotten,
                                                             struct task, queue_entry));) {
        unreference_inputs(scheduler, task);
        task_strip(task);
        task_unreference(scheduler, task);
    }
}

/* ---- Whether a buffer can be made again ---- */

/* A task that was sent it as its last user may be overwriting it now. */
static bool is_bequeathed(const struct buffer *buffer)
{
    const struct edge *edge = list_first(&buffer->consumers, struct edge, entry);
    return edge && is_last_use(edge) && edge->consumer->state >= TASK_ASSIGNED;
}

static bool must_be_made(const struct buffer *buffer)
{
    return !buffer_is_inline(buffer) &&
           (buffer->state == BUFFER_COLLECTED ||
            (buffer->state == BUFFER_READY &&
             (list_is_empty(&buffer->replicas) || is_bequeathed(buffer))));
}

static bool can_run_again(const struct task *task)
{
    return task->is_retained || task->has_copy || task->is_being_put;
}

static bool is_examined(const struct scheduler *scheduler, const struct task *task)
{
    return can_run_again(task) && task->examined == scheduler->lineage.loss_count &&
           task->pulled == task->input_count;
}

/*
 * Walks up from the top of `path`. If that meets something that cannot be made, it is left on top.
 */
static void examine(struct scheduler *scheduler, buffer_stack *path)
{
    while (path->count > 0) {
        struct task *task = path->items[path->count - 1]->task;
        if (path->items[path->count - 1]->failure || !can_run_again(task) ||
            task->client->peer.has_left)
            return;
        if (task->examined != scheduler->lineage.loss_count)
            task->pulled = 0;
        task->examined = scheduler->lineage.loss_count;
        if (task->pulled == task->input_count) {
            path->count--;
            continue;
        }
        struct buffer *input = task->inputs[task->pulled].buffer;
        if (input->failure || (must_be_made(input) && !is_examined(scheduler, input->task)))
            must(vec_push(path, input));
        else
            task->pulled++;
    }
}

static const char *name_of(const struct buffer *buffer)
{
    list_each(alias, &buffer->aliases, struct alias, entry)
        if (*alias->name)
            return alias->name;
    return NULL;
}

static struct failure *reason_against(const struct buffer *buffer)
{
    uint64_t number = local_part_of_id(buffer_id(buffer));
    const struct task *task = buffer->task;
    struct error why;
    if (!task->client || task->client->peer.has_left)
        error_set(&why, TREADLE_LOST, "the client that made #%lu has left", number);
    else if (task->function)
        error_set(&why, TREADLE_LOST,
                  "the task that made #%lu is no longer kept (see lineage-limit)", number);
    else if (task->lacks_copy)
        error_set(&why, TREADLE_LOST,
                  "it comes of put #%lu, of which its client had no room for a copy (see "
                  "copy-limit)",
                  number);
    else
        error_set(&why, TREADLE_LOST, "it comes of put #%lu, which %s", number,
                  buffer->state == BUFFER_READY && !is_bequeathed(buffer) ? "is lost too"
                                                                          : "had been released");
    struct failure *reason = failure_create(task, NULL, &why);
    reason->is_only_a_reason = true;
    return reason;
}

static struct failure *failure_of(const struct buffer *lost, const struct failure *reason,
                                  const struct worker *worker, const char *how)
{
    struct error why;
    if (lost->task->client && !lost->task->function)
        error_set(&why, TREADLE_LOST, "%s", how);
    else
        error_set(&why, TREADLE_LOST, "%s, and it cannot be made again: %s", how, reason->message);
    if (name_of(lost))
        error_add_context(&why, "'%s'", name_of(lost));
    return failure_create(lost->task, worker, &why);
}

/* Those on the way keep the reason, so that the next walk ends there. */
static void give_up(struct scheduler *scheduler, buffer_stack *path, const struct worker *worker,
                    const char *how)
{
    struct buffer *lost = path->items[0];
    const struct buffer *obstacle = path->items[path->count - 1];
    struct failure *reason = obstacle->failure ? obstacle->failure : reason_against(obstacle);
    reason->references += reason == obstacle->failure;
    for (size_t i = 1; i < path->count; i++) {
        struct buffer *buffer = path->items[i];
        if (buffer->state == BUFFER_COLLECTED && !buffer->failure) {
            buffer->failure = reason;
            reason->references++;
            lineage_forget(scheduler, buffer->task);
        }
    }
    struct failure *failure =
        reason->is_only_a_reason ? failure_of(lost, reason, worker, how) : NULL;
    buffer_lose(scheduler, lost, failure ? failure : reason);
    failure_release(failure);
    failure_release(reason);
}

/* ---- Reviving ---- */

static void uncollect(struct scheduler *scheduler, struct buffer *buffer)
{
    buffer->state = BUFFER_READY;
    buffer->task->references++;
    must(id_map_put(&scheduler->buffers, buffer_id(buffer), buffer));
}

/* All its outputs are made anew, since a second run need not give the same bytes as the first. */
static void reopen(struct scheduler *scheduler, struct task *task)
{
    if (task->is_retained) {
        take_out(&scheduler->lineage, task);
        demand_add(scheduler, task->kind);
    }
    list_remove(&task->queue_entry);
    task_open(scheduler, task);
    monitor_on_opened(scheduler, task);
    task->footprint = task->memory;
    task->is_revived = task->was_placed = true;
    reload_insist_on_same(task);
    for (struct buffer *output = task->outputs; output < task->outputs + task->output_count;
         output++) {
        if (output->state == BUFFER_COLLECTED)
            uncollect(scheduler, output);
        consumers_hold_back(scheduler, output);
        replicas_drop(scheduler, output);
        output->state = BUFFER_PENDING;
        if (task->function)
            buffer_describe(output, 0, (struct span){0}, (struct span){0});
    }
}

static void revive(struct scheduler *scheduler, struct task *last)
{
    task_list tasks = {0};
    reopen(scheduler, last);
    must(vec_push(&tasks, last));
    for (size_t next = 0; next < tasks.count; next++) {
        const struct task *task = tasks.items[next];
        for (uint32_t i = 0; i < task->input_count; i++) {
            struct buffer *input = task->inputs[i].buffer;
            if (must_be_made(input)) {
                reopen(scheduler, input->task);
                must(vec_push(&tasks, input->task));
            }
        }
    }
    vec_each(task, &tasks) {
        for (uint32_t i = 0; i < (*task)->input_count; i++)
            if ((*task)->inputs[i].buffer->state == BUFFER_COLLECTED) /* and inline */
                uncollect(scheduler, (*task)->inputs[i].buffer);
        task_connect(scheduler, *task);
        unreference_inputs(scheduler, *task);
    }
    vec_each(task, &tasks) {
        if ((*task)->function)
            placement_consider(scheduler, *task, FRONT);
        else
            put_place(scheduler, *task);
    }
    vec_free(&tasks);
}

/* It may be kept only for consumers that have just failed, and is then about to be collected. */
static bool is_wanted(const struct buffer *buffer)
{
    list_each(edge, &buffer->consumers, struct edge, entry)
        if (edge->consumer->state != TASK_ENDED)
            return true;
    return buffer->is_held || !list_is_empty(&buffer->aliases);
}

/* A put that was there only for the lineage has lost all its replicas. */
static void stop_keeping(struct scheduler *scheduler, struct buffer *lost)
{
    if (stays_for_lineage(lost)) {
        lost->task->replicas = 0;
        buffer_collect_if_unwanted(scheduler, lost);
    }
}

void lineage_recover(struct scheduler *scheduler, struct numbers buffers,
                     const struct worker *worker, const char *how)
{
    buffer_stack path = {0};
    scheduler->lineage.loss_count++;
    for (size_t i = 0; i < buffers.count && scheduler->phase != PHASE_REPLAYING; i++) {
        struct buffer *lost = id_map_get(&scheduler->buffers, buffers.items[i]);
        if (lost->state != BUFFER_READY)
            continue;
        if (!is_wanted(lost)) {
            stop_keeping(scheduler, lost);
            continue;
        }
        path.count = 0;
        must(vec_push(&path, lost));
        examine(scheduler, &path);
        if (path.count == 0) {
            revive(scheduler, lost->task);
        } else {
            give_up(scheduler, &path, worker, how);
            scheduler->lineage.loss_count++; /* what has been examined may depend on it */
        }
    }
    vec_free(&path);
}
