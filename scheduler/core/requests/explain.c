/*
 * The scheduler does not record why it has passed a task over. So the reason is worked out on
 * request, by putting the same questions to every worker.
 */
#include "scheduler/core/requests/explain.h"

#include "common/text/text_stream.h"
#include "common/text/units.h"
#include "proto/messages/ids.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/resources.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/policy/backfill.h"
#include "scheduler/core/policy/claims.h"
#include "scheduler/core/policy/crowding.h"
#include "scheduler/core/requests/explain_actors.h"
#include "scheduler/core/tasks/demands.h"
#include "scheduler/core/tasks/gang.h"
#include "scheduler/core/tasks/gang_choice.h"

#include <assert.h>

/* How far upstream the first cause of waiting is looked for. */
enum {
    UPSTREAM_LIMIT = 100000
};

/* ---- Tasks ---- */

/* What all the workers together have to offer a queued task. */
struct survey {
    const struct worker *nearest;    /* the one with the least obstacle */
    enum obstacle obstacle;          /* that obstacle */
    const struct resource *resource; /* the resource that it is about, if any */
    bool is_accepted;                /* some worker meets the needs, and takes tasks */
    bool is_allowed; /* by some worker, or would be if that were not reserved for an attempt */
    const struct reservation *delayed; /* by the task, on a worker that meets its needs; or NULL */
    size_t gang_size;
};

static struct survey survey_workers(const struct scheduler *scheduler, const struct task *task)
{
    const struct needs *needs = &task->task_class->needs;
    struct survey survey = {0};
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        const struct resource *resource = NULL;
        enum obstacle obstacle = needs_obstacle(needs, worker, &resource);
        if (!survey.nearest || obstacle > survey.obstacle) {
            survey.nearest = worker;
            survey.obstacle = obstacle;
            survey.resource = resource;
        }
        if ((worker->reserved_for && !needs->gpus) || admission_allows(scheduler, task, worker))
            survey.is_allowed = true;
        if (obstacle != OBSTACLE_NONE || !needs_are_accepted(needs, worker))
            continue;
        survey.is_accepted = true;
        if (!survey.delayed)
            survey.delayed = backfill_find_delayed(scheduler, task, worker);
        if (needs->gpus)
            survey.gang_size = max_u64(survey.gang_size, gang_size(needs, worker, GANG_SOON));
    }
    return survey;
}

static void explain_reservation(FILE *out, const struct scheduler *scheduler,
                                const struct task *task)
{
    const struct reservation *reservation = reservation_of(scheduler, task);
    if (!reservation)
        return;
    fprintf(out, "; it has a reservation on worker %s", reservation->worker->peer.name);
    struct backfill_start start = backfill_expected_start(scheduler, task, reservation->worker);
    if (start.wait >= SECOND && start.last_in_way &&
        estimate_is_known(start.last_in_way, scheduler->now))
        fprintf(out, ", and is expected to start in %s",
                format_duration(start.wait / SECOND * SECOND).text);
}

static void explain_queued(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    const struct needs *needs = &task->task_class->needs;
    if (demands_explain_lack(out, scheduler, needs))
        return;

    struct survey survey = survey_workers(scheduler, task);
    const struct worker *nearest = survey.nearest;
    assert(nearest);
    struct host_amounts wanted = needs_held_on(needs, nearest);
    struct host_amounts unheld = host_free_for(nearest->host, &nearest->member);
    if (survey.obstacle == OBSTACLE_RESOURCE_IN_USE) {
        fprintf(out, "waits for %lu of the resource '%s', which other tasks hold",
                survey.resource->amount, survey.resource->name);
    } else if (survey.obstacle == OBSTACLE_RAM_IN_USE) {
        fprintf(out, "waits for %s of RAM; other tasks leave %s on %s",
                format_size(wanted.memory).text, format_size(unheld.memory).text,
                nearest->host->name);
    } else if (survey.obstacle == OBSTACLE_SHARE_KEPT) {
        fprintf(out, "waits for a share of a worker; actors hold %lu%% of %s",
                nearest->kept_share * 100 / WHOLE_SHARE, nearest->peer.name);
    } else if (survey.obstacle == OBSTACLE_CORES_IN_USE) {
        fprintf(out, "waits for %lu core%s; other tasks leave %lu on %s", wanted.cpus,
                wanted.cpus == 1 ? "" : "s", unheld.cpus, nearest->host->name);
    } else if (!survey.is_accepted) {
        fprintf(out, "waits for a worker that takes tasks; %s is %s: ", nearest->peer.name,
                nearest->availability.is_draining ? "draining" : "paused");
        availability_explain(out, nearest);
    } else if (survey.gang_size < needs->gpus) {
        demands_explain_gang(out, needs, survey.gang_size);
    } else if (!survey.is_allowed && survey.delayed) {
        fprintf(out, "would delay task \"%s\", which has a reservation on worker %s",
                survey.delayed->task->function->definition.message.name,
                survey.delayed->worker->peer.name);
    } else if (!survey.is_allowed && !claims_allow(scheduler, task, nearest)) {
        fprintf(out, "would delay the group \"%s\", which has claimed worker %s",
                claims_find_delayed(scheduler, task, nearest)
                    ->ranks[0]
                    ->function->definition.message.name,
                nearest->peer.name);
    } else if (!survey.is_allowed && !crowding_allows(scheduler, task, nearest)) {
        fprintf(out, "is held back, since %zu tasks on worker %s are waiting for others",
                nearest->waiter_count, nearest->peer.name);
    } else if (needs->gpus) {
        fprintf(out, "waits for %lu GPUs of one host to come free", needs->gpus);
    } else if (!survey.is_allowed && needs_make_cpu_task(needs, nearest)) {
        fprintf(out,
                "waits for memory: worker %s has %s of results in host memory, and a limit of %s",
                nearest->peer.name, format_size(nearest->host_object_bytes).text,
                format_size(nearest->host_limit).text);
    } else if (!survey.is_allowed) {
        fprintf(out, "waits for memory: worker %s holds %s, and has a limit of %s",
                nearest->peer.name, format_size(nearest->stored_bytes).text,
                format_size(nearest->memory_limit).text);
    } else if (task->queue->worker) {
        fprintf(out, "waits its turn on worker %s", task->queue->worker->peer.name);
    } else {
        fprintf(out, "waits its turn: the workers that could run it are busy");
    }
    explain_reservation(out, scheduler, task);
}

static void explain_gang(FILE *out, const struct scheduler *scheduler,
                         const struct attempt *attempt)
{
    const struct worker *member = gang_awaited_member(scheduler, attempt);
    if (!member)
        fprintf(out, "is about to run on %lu GPUs of %s", attempt->task_class->needs.gpus,
                attempt->worker->host->name);
    else if (worker_is_away(member))
        fprintf(out, "waits for the GPU of worker %s, which has disconnected", member->peer.name);
    else
        fprintf(out, "waits for worker %s to empty its GPU%s%s", member->peer.name,
                *member->problem ? ": " : "", member->problem);
}

static void explain_attempt(FILE *out, const struct scheduler *scheduler,
                            const struct attempt *attempt)
{
    const struct worker *worker = attempt->worker;
    const char *name = worker->peer.name;
    if (worker_is_away(worker))
        fprintf(out, "is on worker %s, which has disconnected", name);
    else if (attempt_is_waiting(attempt))
        fprintf(out, "has given up its turn on worker %s, to wait for other tasks", name);
    else if (attempt->is_settled && attempt_is_life(attempt))
        fprintf(out, "lives on worker %s", name);
    else if (attempt->is_settled && attempt->task->group->is_committed)
        fprintf(out, "has returned on worker %s, and its group's success is being recorded", name);
    else if (attempt->is_settled)
        fprintf(out, "has returned on worker %s, and waits for the other ranks of its group", name);
    else if (attempt->is_meeting)
        fprintf(out, "is on worker %s, and waits for the other ranks of its group", name);
    else if (worker_is_stuck(worker) && !attempt->is_cpu_task)
        fprintf(out, "waits for memory on worker %s%s%s", name, *worker->problem ? ": " : "",
                worker->problem);
    else if (attempt->gang && !attempt_is_sent(attempt))
        explain_gang(out, scheduler, attempt);
    else if (!attempt->task->function->is_command)
        fprintf(out, "is running or about to run on worker %s", name);
    else if (attempt->has_started)
        fprintf(out, "is running on worker %s", name);
    else
        fprintf(out, "is next in line on worker %s", name);
}

void explain_task(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    if (task->outputs->failure)
        fprintf(out, "has failed: %s", task->outputs->failure->message);
    else if (scheduler->phase != PHASE_RUNNING)
        fprintf(out, "waits for the workers to come back, since the scheduler has restarted");
    else if (task->put)
        fputs(task->outputs->origin ? "is being uploaded" : "waits for a first worker", out);
    else if (task->actor)
        fprintf(out, "is the actor %s, which is being constructed", task->actor->name);
    else if (task->missing_count > 0)
        fprintf(out, "waits for %u of its inputs", task->missing_count);
    else if (task->attempt)
        explain_attempt(out, scheduler, task->attempt);
    else if (task->queue)
        explain_queued(out, scheduler, task);
    else if (task->call)
        explain_unsent_call(out, task);
    else if (task->group && task->state == TASK_WAITING)
        explain_unstarted_rank(out, scheduler, task);
    else
        fprintf(out, "is being taken back from a worker");
}

/* ---- Buffers ---- */

static void name_and_explain_task(FILE *out, const struct scheduler *scheduler,
                                  const struct task *task)
{
    uint64_t number = local_part_of_id(task->id);
    if (task->function)
        fprintf(out, "task \"%s\" (#%lu) ", task->function->definition.message.name, number);
    else
        fprintf(out, "#%lu ", number);
    explain_task(out, scheduler, task);
}

/* Returns the producer of the first input that an unfinished task still waits for, or NULL. */
static const struct task *awaited_task(const struct task *task)
{
    if (task->state == TASK_ENDED)
        return NULL;
    for (uint32_t i = 0; i < task->input_count; i++)
        if (task->inputs[i].buffer->state == BUFFER_PENDING)
            return task->inputs[i].buffer->task;
    return explain_awaited_peer(task);
}

static void explain_pending(FILE *out, const struct scheduler *scheduler, const struct task *task)
{
    const struct task *cause = task;
    for (size_t steps = 0; steps < UPSTREAM_LIMIT && awaited_task(cause); steps++)
        cause = awaited_task(cause);

    if (task->is_revived)
        fprintf(out, "it was lost, and is being made again: ");
    name_and_explain_task(out, scheduler, task);
    if (cause != task) {
        fprintf(out, "; upstream, ");
        name_and_explain_task(out, scheduler, cause);
    }
}

static void explain_ready(FILE *out, const struct buffer *buffer)
{
    fprintf(out, "it is ready: %s", format_size(buffer->size).text);
    const struct replica *replica = buffer_is_inline(buffer) ? NULL : replica_best_source(buffer);
    if (replica)
        fprintf(out, " on worker %s", replica->worker->peer.name);
}

static void explain_actor(FILE *out, const struct actor *actor)
{
    if (actor->failure) {
        fprintf(out, "the actor %s has died: %s", actor->name, actor->failure->message);
        return;
    }
    fprintf(out, "the actor %s has %zu calls to run", actor->name, actor->call_count);
    list_each(instance, &actor->instances, struct instance, entry) {
        if (instance->is_constructed && instance->life->attempt)
            fprintf(out, "; it is on worker %s", instance->life->attempt->worker->peer.name);
        else
            fprintf(out, "; it is being constructed");
    }
}

bool explain_on_explain(struct scheduler *scheduler, const struct client *client,
                        const struct msg_explain *request, struct error *err)
{
    const struct buffer *buffer = alias_resolve(scheduler, client, request->buffer);
    if (!buffer)
        return fail(err, TREADLE_PROTOCOL, "only a buffer of the client's can be explained");

    char text[INLINE_LIMIT];
    FILE *out = text_open(text, sizeof text);
    if (buffer->state == BUFFER_READY && buffer->task->actor)
        explain_actor(out, buffer->task->actor);
    else if (buffer->state == BUFFER_READY)
        explain_ready(out, buffer);
    else if (buffer->failure)
        fprintf(out, "it has failed: %s", buffer->failure->message);
    else
        explain_pending(out, scheduler, buffer->task);
    fclose(out);
    reply_text(scheduler, reply_to(client, request->request), text);
    return true;
}

/* ---- Steps ---- */

static const struct step *first_unfinished_step(const struct stage *stage)
{
    const struct step *step = stage->steps + stage->first_unfinished;
    while (step_has_ended(step))
        step++;
    return step;
}

/* Returns a step that an unfinished step waits for, or NULL if it waits only for workers. */
static const struct step *awaited_step(const struct step *step)
{
    const struct task *task = step->task;
    if (!task) {
        vec_each(prerequisite, &step->stage->prerequisites)
            if (dependency_is_blocking(prerequisite))
                return first_unfinished_step(prerequisite->stage);
        return NULL;
    }
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        const struct step *maker = step_of_buffer_id(step->stage->job, buffer_id(input));
        if (input->state == BUFFER_PENDING && !step_has_ended(maker))
            return maker;
    }
    return NULL;
}

void explain_step(FILE *out, const struct scheduler *scheduler, const struct step *step)
{
    const struct step *next = awaited_step(step);
    const struct step *cause = step;
    for (const struct step *further = next; further; further = awaited_step(further))
        cause = further;

    if (next && next == cause)
        fprintf(out, "waits for %s, which ", step_name(next).text);
    else if (next)
        fprintf(out, "waits for %s; upstream, %s ", step_name(next).text, step_name(cause).text);
    if (cause->task)
        explain_task(out, scheduler, cause->task);
    else
        fprintf(out, "is about to be submitted");
}
