/*
 * The records that would bring a new scheduler to where this one is. Every task is submitted and
 * given its outcome while all buffers are still held, and only then are those released that had
 * been.
 */
#include "scheduler/core/jobs.h"
#include "scheduler/core/saving.h"

enum {
    NUMBERS_PER_RECORD = 4096
};

#define WRITE(out, ...) must(ENCODE(out, __VA_ARGS__))

bool snapshot_is_possible(const struct scheduler *scheduler)
{
    map_each(peer, &scheduler->peers, struct peer) {
        const struct client *client = client_by_id(scheduler, peer->id);
        if (client && (client->partial_code.size > 0 || (client->job && client->job->run == 0)))
            return false;
    }
    return scheduler->phase == PHASE_RUNNING && !has_slices_left(scheduler) &&
           !names_are_frozen(scheduler);
}

/* ---- Peers and jobs ---- */

static void write_client(struct bytes *out, const struct client *client)
{
    struct bytes said = {0};
    vec_each(code, &client->codes)
        must(code_encode(&said, &(*code)->hash, bytes_span(&(*code)->contents)));
    list_each(function, &client->functions, struct function, entry)
        must(message_encode(&said, MSG_function, &function->definition.message));
    const struct bytes *draft = client->job ? &client->job->definition : &client->draft;
    must(bytes_append(&said, draft->data, draft->size));
    for (struct span rest = bytes_span(&said); rest.size > 0;)
        WRITE(out, heard, .peer = client->peer.id, .messages = message_take_batch(&rest));
    bytes_free(&said);
    WRITE(out, kept_client, .peer = client->peer.id, .last_id = client->last_id,
          .last_job = client->last_job);
}

static void write_job(struct bytes *out, const struct job *job)
{
    WRITE(out, kept_job, .job = job->number, .run = job->run, .submitted_at = job->submitted_at,
          .run_at = job->run_at, .ended_at = job->ended_at, .is_cancelled = job->is_cancelled);
    for (size_t i = 0; i < job->step_count; i++) {
        const struct step *step = &job->steps[i];
        struct span log = step->log ? bytes_span(&step->log->text) : (struct span){0};
        if (step->worker || step->tries > 0 || step_has_ended(step))
            WRITE(out, step_ran, .job = job->number, .step = i, .worker = step->worker,
                  .tries = step->tries, .duration = step->duration, .state = step->state,
                  .cause = step->cause);
        if (step->log_size > 0)
            WRITE(out, logged, .job = job->number, .step = i, .text = log,
                  .skipped = step->log_size - log.size);
    }
}

/* ---- Tasks ---- */

static int compare_places(const void *left, const void *right)
{
    uint64_t a = (*(struct task *const *)left)->place;
    uint64_t b = (*(struct task *const *)right)->place;
    return (a > b) - (a < b);
}

static struct task **gather(struct task **end, const struct list *tasks)
{
    list_each(task, tasks, struct task, client_entry)
        *end++ = task;
    return end;
}

struct task **tasks_in_order(const struct scheduler *scheduler)
{
    struct task **tasks = must_alloc((scheduler->record_count + 1) * sizeof(struct task *));
    struct task **end = gather(tasks, &scheduler->orphans);
    map_each(peer, &scheduler->peers, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            end = gather(end, &CONTAINER_OF(peer, struct client, peer)->tasks);
    qsort(tasks, end - tasks, sizeof(struct task *), compare_places);
    return tasks;
}

static void write_task(struct bytes *out, const struct task *task)
{
    uint64_t *inputs = must_alloc(task->input_count * sizeof *inputs);
    for (uint32_t i = 0; i < task->input_count; i++)
        inputs[i] = buffer_id(task->inputs[i].buffer);
    WRITE(out, submit, .task = task->id,
          .function = task->function ? task->function->definition.message.id : 0,
          .inputs = {inputs, task->input_count}, .output_count = task->output_count,
          .args = task->args, .needs = task->kind ? task->kind->key : (struct span){0},
          .priority = (uint32_t)task->priority, .memory = task->memory, .retries = task->retries,
          .time_limit = task->time_limit, .runs_once = task->runs_once,
          .cancel_if_unwanted = task->cancel_if_unwanted);
    free(inputs);

    if (task->replicas > 0 || task->is_revived || task->has_copy || task->lacks_copy)
        WRITE(out, kept_task, .task = task->id, .replicas = task->replicas,
              .is_revived = task->is_revived, .has_copy = task->has_copy,
              .lacks_copy = task->lacks_copy);
    if (task->state != TASK_ENDED && (task->tries > 0 || task->sent_to))
        WRITE(out, progressed, .task = task->id, .tries = task->tries, .retries = task->retries,
              .sent_to = task->sent_to);
    for (const struct buffer *output = task->outputs; output < task->outputs + task->output_count;
         output++)
        if (output->size > 0 || output->layout.size > 0)
            WRITE(out, described, .buffer = buffer_id(output), .size = output->size,
                  .layout = output->layout, .value = output->value);
    if (task->state == TASK_ENDED) /* if it has failed, its outputs are lost further on */
        WRITE(out, succeeded, .task = task->id, .is_spent = !task->is_retained);
}

static void write_fates(struct bytes *out, const struct task *task)
{
    for (const struct buffer *output = task->outputs; output < task->outputs + task->output_count;
         output++) {
        if (output->failure)
            failure_encode(out, buffer_id(output), output->failure);
        list_each(alias, &output->aliases, struct alias, entry)
            WRITE(out, kept_alias, .buffer = buffer_id(output), .name = alias->name,
                  .id = alias->id, .stamp = alias->stamp);
    }
}

static void write_releases(struct bytes *out, struct task *const *tasks)
{
    uint64_t ids[NUMBERS_PER_RECORD];
    size_t count = 0;
    for (; *tasks; tasks++) {
        for (uint32_t i = 0; i < (*tasks)->output_count; i++) {
            if (!(*tasks)->outputs[i].is_held)
                ids[count++] = (*tasks)->id + i;
            if (count == COUNT_OF(ids))
                WRITE(out, kept_released, .buffers = {ids, count});
            count %= COUNT_OF(ids);
        }
    }
    WRITE(out, kept_released, .buffers = {ids, count});
}

void snapshot_write(const struct scheduler *scheduler, struct bytes *out)
{
    map_each(peer, &scheduler->peers, struct peer) {
        WRITE(out, arrived, .peer = peer->id, .role = peer->role, .name = peer->name,
              .is_returning = true);
        if (peer->role == PROGRAM_CLIENT)
            write_client(out, CONTAINER_OF(peer, struct client, peer));
        WRITE(out, heard, .peer = peer->id, .batch = peer->batch);
    }
    locks_write(scheduler, out);
    list_each(job, &scheduler->history.all, struct job, entry)
        write_job(out, job);
    const struct inheritance *inheritance = &scheduler->inheritance;
    WRITE(out, began, .epoch = inheritance->epoch, .incarnation = inheritance->incarnation,
          .last_peer = inheritance->last_peer, .last_job = scheduler->history.last_job);

    struct task **tasks = tasks_in_order(scheduler);
    for (struct task **task = tasks; *task; task++)
        write_task(out, *task);
    for (struct task **task = tasks; *task; task++)
        write_fates(out, *task);
    write_releases(out, tasks);
    free(tasks);
    WRITE(out, snapshot_ended, );
}
