/*
 * On replay, every task is first submitted and given its outcome, while all buffers are still held.
 * Only then are the buffers released that had been. So nothing is collected before the tasks that
 * read it are back.
 */
#include "scheduler/core/journal/snapshot.h"

#include "common/config/settings.h"
#include "proto/codec/code.h"
#include "proto/codec/extent.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/put.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/steps/step_log.h"
#include "scheduler/core/tasks/group_runs.h"
#include "scheduler/core/turn/background.h"

enum {
    NUMBERS_PER_RECORD = 4096
};

#define WRITE(out, ...) must(ENCODE(out, __VA_ARGS__))

static bool is_half_done(const struct client *client)
{
    bool is_sending_code = client->partial_code.size > 0;
    bool has_job_to_begin = client->job && client->job->run == 0;
    return is_sending_code || has_job_to_begin;
}

bool snapshot_is_possible(const struct scheduler *scheduler)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT && is_half_done(client_of_peer(peer)))
            return false;
    return scheduler->phase == PHASE_RUNNING && !background_has_work(scheduler) &&
           !names_frozen_by(scheduler) && group_runs_are_whole(scheduler);
}

/* ---- Peers and jobs ---- */

/* A client's code, functions and job spec are written as if the client had just sent them. */
static void write_client(struct bytes *out, const struct client *client)
{
    struct bytes messages = {0};
    vec_each(code, &client->codes)
        must(code_encode(&messages, &(*code)->hash, bytes_span(&(*code)->contents)));
    list_each(function, &client->functions, struct function, entry)
        must(message_encode(&messages, MSG_function, &function->definition.message));
    const struct bytes *spec = client->job ? &client->job->spec : &client->job_spec;
    must(bytes_append(&messages, spec->data, spec->size));

    struct span rest = bytes_span(&messages);
    while (rest.size > 0) {
        struct span batch = message_take_batch(&rest);
        WRITE(out, heard, .peer = client->peer.id, .messages = batch);
    }
    bytes_free(&messages);
    WRITE(out, kept_client, .peer = client->peer.id, .last_id = client->last_id,
          .last_job = client->last_job);
}

/* `is_returning` keeps replay from taking the peer's id for the latest that was given out. */
static void write_peer(struct bytes *out, struct peer *peer)
{
    WRITE(out, arrived, .peer = peer->id, .role = peer->role, .name = peer->name,
          .is_returning = true);
    if (peer->role == PROGRAM_CLIENT)
        write_client(out, client_of_peer(peer));
    WRITE(out, heard, .peer = peer->id, .batch = peer->batch);
}

static void write_family(struct bytes *out, const struct client *client)
{
    const struct family_member *member = &client->family;
    if (!client_is_root(client) || member->parent)
        WRITE(out, kept_member, .peer = client->peer.id, .root = member->root->peer.id,
              .attempt = member->parent, .last_id = member->last_id_before);
}

/* These records come after the tasks, since they change what becomes of the client's next ones. */
static void write_absence(struct bytes *out, const struct client *client)
{
    if (client->has_missed_recovery)
        WRITE(out, missed_recovery, .peer = client->peer.id);
    if (client->family.is_lingering)
        WRITE(out, lingered, .peer = client->peer.id);
}

static void write_step(struct bytes *out, const struct step *step)
{
    uint64_t job = step->stage->job->number;
    if (step->worker || step->tries > 0 || step_has_ended(step))
        WRITE(out, step_ran, .job = job, .step = step_index(step), .worker = step->worker,
              .tries = step->tries, .duration = step->duration, .state = step->state,
              .cause = step->cause);
    struct span log = step_log_text(step);
    if (step->log_size > 0)
        WRITE(out, logged, .job = job, .step = step_index(step), .text = log,
              .skipped = step->log_size - log.size);
}

static void write_job(struct bytes *out, const struct job *job)
{
    WRITE(out, kept_job, .job = job->number, .run = job->run, .submitted_at = job->submitted_at,
          .run_at = job->run_at, .ended_at = job->ended_at, .is_cancelled = job->is_cancelled);
    for (size_t i = 0; i < job->step_count; i++)
        write_step(out, &job->steps[i]);
}

/* ---- Tasks ---- */

/* A put is written as a `submit` with no function, whose `args` are its worker's name and a NUL. */
static struct span args_to_write(const struct task *task)
{
    const char *name = task->put ? task->put->worker_name : NULL;
    return name ? (struct span){name, strlen(name) + 1} : task->args;
}

static void write_actor(struct bytes *out, const struct actor *actor)
{
    const struct buffer *handle = actor->handle->outputs;
    WRITE(out, start_actor, .actor = actor->handle->id, .handle = handle->value,
          .layout = handle->layout, .concurrency = actor->concurrency,
          .is_generator = actor->is_generator, .is_python = actor->is_python,
          .is_cpu_task = actor->is_cpu_task);
    struct bytes failure = {0};
    if (actor->failure)
        failure_encode(&failure, actor->failure->task, actor->failure);
    WRITE(out, kept_actor, .actor = actor->handle->id,
          .keepers = {actor->keepers.items, actor->keepers.count}, .failure = bytes_span(&failure));
    bytes_free(&failure);
}

static uint64_t actor_of(const struct task *task)
{
    const struct actor *actor = task->call ? task->call->actor : NULL;
    if (task->instance)
        actor = task->instance->actor;
    return actor ? actor->handle->id : 0;
}

static void write_submit(struct bytes *out, const struct task *task)
{
    uint64_t *inputs = must_alloc(task->input_count * sizeof *inputs);
    for (uint32_t i = 0; i < task->input_count; i++)
        inputs[i] = buffer_id(task->inputs[i].buffer);
    struct msg_submit submit = {
        .task = task->id,
        .function = task->function ? task->function->definition.message.id : 0,
        .inputs = {inputs, task->input_count},
        .output_count = task->output_count,
        .args = args_to_write(task),
        .needs = task->task_class ? task->task_class->key.needs : (struct span){0},
        .priority = (uint32_t)task->priority,
        .memory = task->memory,
        .retries = task->retries_left,
        .time_limit = task->time_limit,
        .runs_once = task->runs_once,
        .cancel_if_unwanted = task->cancel_if_unwanted,
        .depth = task->depth,
        .actor = actor_of(task),
        .is_life = task->instance != NULL,
        .parent = task->call ? task->call->parent : 0,
        .home = task->instance ? task->instance->home : NULL,
        .group = task->group ? task->group->id : 0,
        .rank = task->rank,
    };
    must(message_encode(out, MSG_submit, &submit));
    free(inputs);
}

static void write_task(struct bytes *out, const struct task *task)
{
    if (task->actor)
        write_actor(out, task->actor);
    else
        write_submit(out, task);
    struct put put = task->put ? *task->put : (struct put){0};
    if (task->is_revived || put.replica_count > 0 || put.has_copy || put.lacks_copy ||
        task->is_unrepeatable)
        WRITE(out, kept_task, .task = task->id, .replicas = put.replica_count,
              .is_revived = task->is_revived, .has_copy = put.has_copy,
              .lacks_copy = put.lacks_copy, .is_unrepeatable = task->is_unrepeatable);
    if (task->state != TASK_ENDED && (task->tries > 0 || task->sent_to || task->losses))
        journal_log_encode_progress(out, task);
    if (task->instance && task->instance->is_constructed)
        WRITE(out, constructed, .life = task->id);
    task_each_output(output, task)
        if (output->size > 0 || output->layout.size > 0)
            WRITE(out, described, .buffer = buffer_id(output), .size = output->size,
                  .layout = output->layout, .value = output->value);

    /* A task that has failed is written as a success too. Its outputs' failures follow later. */
    if (task->state == TASK_ENDED)
        WRITE(out, succeeded, .task = task->id, .is_spent = !task->is_retained);
}

static void write_failures_and_aliases(struct bytes *out, const struct task *task)
{
    task_each_output(output, task) {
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
    for (struct task *const *task = tasks; *task; task++) {
        task_each_output(output, *task) {
            if (output->is_held)
                continue;
            ids[count++] = buffer_id(output);
            if (count == COUNT_OF(ids)) {
                WRITE(out, kept_released, .buffers = {ids, count});
                count = 0;
            }
        }
    }
    WRITE(out, kept_released, .buffers = {ids, count});
}

void snapshot_write(const struct scheduler *scheduler, struct bytes *out)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        write_peer(out, peer);
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            write_family(out, client_of_peer(peer));
    locks_write_snapshot(scheduler, out);
    list_each(job, &scheduler->jobs->all, struct job, entry)
        write_job(out, job);
    const struct scheduler_identity *identity = &scheduler->identity;
    WRITE(out, began, .epoch = identity->epoch, .incarnation = identity->incarnation,
          .last_peer = identity->last_peer, .last_job = scheduler->jobs->last_number);

    struct task **tasks = task_list_in_order(scheduler);
    for (struct task **task = tasks; *task; task++)
        write_task(out, *task);
    for (struct task **task = tasks; *task; task++)
        write_failures_and_aliases(out, *task);
    write_releases(out, tasks);
    free(tasks);
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            write_absence(out, client_of_peer(peer));
    WRITE(out, snapshot_ended, );
}
