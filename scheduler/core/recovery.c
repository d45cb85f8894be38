/*
 * The journal says what was asked for and how most of it ended. The peers know the rest: clients
 * send again what it lacks, and workers say what they have finished since, what they hold and what
 * they are running. What the workers say is kept until everyone is back, since it may be about
 * tasks that a client has yet to send again. It is then applied in the order in which the attempts
 * were made.
 */
#include "scheduler/core/jobs.h"
#include "scheduler/core/saving.h"

#define NOT_FOUND_AGAIN "no worker had the data after the scheduler restarted"

struct homecoming {
    enum {
        REPEATING, /* what it had said to the previous scheduler */
        LISTING,
        CAUGHT_UP
    } stage;
    bool has_unrecorded_work; /* a client's: some worker has an id of its that the journal lacks */
    struct bytes lists; /* a worker's `held_buffers`, `awaited_buffers` and `known_functions` */
    struct bytes news;  /* all that it has said since it caught up */
};

/* A worker's message about an attempt of the previous scheduler's. */
struct testimony {
    uint64_t attempt, order, worker;
    enum message_type type;
    struct bytes message;
};

struct recovery {
    uint64_t began_at;
    VEC(struct testimony) testimonies;
    struct decoder decoder;
};

/* ---- Waiting ---- */

struct inheritance scheduler_inheritance(const struct scheduler *scheduler)
{
    return scheduler->inheritance;
}

bool scheduler_next_session(const struct scheduler *scheduler, size_t *cursor,
                            struct session_mark *mark)
{
    const struct peer *peer;
    while ((peer = map_next(&scheduler->peers, cursor)) && peer->id >= SESSION_ID_LIMIT)
        continue;
    if (peer)
        *mark = (struct session_mark){peer->id, peer->batch, peer->role, peer->name};
    return peer != NULL;
}

void recovery_expect(struct scheduler *scheduler, struct peer *peer)
{
    if (scheduler->phase == PHASE_RECOVERING)
        peer->homecoming = NEW(struct homecoming);
}

void recovery_forget(struct peer *peer)
{
    if (peer->homecoming) {
        bytes_free(&peer->homecoming->lists);
        bytes_free(&peer->homecoming->news);
    }
    free(peer->homecoming);
    peer->homecoming = NULL;
}

static uint64_t longest_wait(const struct scheduler *scheduler)
{
    return time_after(scheduler->recovery->began_at,
                      max_u64(scheduler->options.client_grace, scheduler->options.worker_grace));
}

void recovery_begin(struct scheduler *scheduler)
{
    struct inheritance *inheritance = &scheduler->inheritance;
    if (inheritance->incarnation)
        inheritance->last_peer = (inheritance->last_peer + PEER_ID_MARGIN) % SESSION_ID_LIMIT;
    else
        inheritance->epoch = scheduler->options.epoch;
    inheritance->incarnation = max_u64(inheritance->incarnation + 1, scheduler->options.epoch);
    scheduler->phase = PHASE_RECOVERING;
    scheduler->recovery = NEW(struct recovery);
    scheduler->recovery->began_at = scheduler->now;
    scheduler->recorder.is_on = true;
    RECORD(scheduler, began, .epoch = inheritance->epoch, .incarnation = inheritance->incarnation,
           .last_peer = inheritance->last_peer, .last_job = scheduler->history.last_job);

    list_each(job, &scheduler->history.all, struct job, entry) {
        job->version = inheritance->incarnation << VERSION_BITS;
        for (size_t i = 0; i < job->step_count; i++)
            step_set_state(&job->steps[i], job->steps[i].state);
    }
    map_each(peer, &scheduler->peers, struct peer) {
        if (peer->id < SESSION_ID_LIMIT) {
            recovery_expect(scheduler, peer);
            peer_disconnect(scheduler, peer);
            peer->away_until = longest_wait(scheduler);
        }
    }
    names_thaw(scheduler);
}

struct worker *recovery_find(const struct scheduler *scheduler, const char *name)
{
    if (scheduler->phase == PHASE_RECOVERING)
        map_each(peer, &scheduler->peers, struct peer)
            if (peer->homecoming && peer->role == PROGRAM_WORKER && strcmp(peer->name, name) == 0)
                return CONTAINER_OF(peer, struct worker, peer);
    return NULL;
}

/*
 * A client that shows no sign of life may have died with the scheduler, and holds the rest up less,
 * unless going on without it would throw work of its away.
 */
uint64_t recovery_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = 0;
    map_each(peer, &scheduler->peers, struct peer) {
        if (!peer->homecoming || peer->homecoming->stage == CAUGHT_UP)
            continue;
        bool can_be_missed = peer->role == PROGRAM_CLIENT && !list_is_empty(&peer->away_entry) &&
                             !peer->homecoming->has_unrecorded_work;
        deadline = max_u64(deadline, can_be_missed ? time_after(scheduler->recovery->began_at,
                                                                scheduler->options.worker_grace)
                                                   : longest_wait(scheduler));
    }
    return deadline;
}

/* ---- Listening ---- */

static void keep(struct bytes *out, const struct message *message)
{
    must(message_encode(out, message->type, &message->ended));
}

static void testify(struct recovery *recovery, const struct peer *worker,
                    const struct message *message)
{
    struct testimony testimony = {message->ended.attempt, recovery->testimonies.count, worker->id,
                                  message->type};
    keep(&testimony.message, message);
    must(vec_push(&recovery->testimonies, testimony));
}

static void note_if_unrecorded(const struct scheduler *scheduler, uint64_t id)
{
    const struct client *owner = client_by_id(scheduler, owner_of_id(id));
    if (owner && owner->peer.homecoming && id > owner->last_id)
        owner->peer.homecoming->has_unrecorded_work = true;
}

static void look_for_unrecorded_work(const struct scheduler *scheduler,
                                     const struct message *message)
{
    if (message->type == MSG_ended)
        note_if_unrecorded(scheduler, message->ended.task);
    else if (message->type == MSG_running_attempt)
        note_if_unrecorded(scheduler, message->running_attempt.task);
    else if (message->type == MSG_held_buffers)
        for (size_t i = 0; i < message->held_buffers.pairs.count; i += 2)
            note_if_unrecorded(scheduler, message->held_buffers.pairs.items[i]);
}

bool recovery_intercept(struct scheduler *scheduler, struct peer *peer,
                        const struct message *message)
{
    struct homecoming *homecoming = peer->homecoming;
    enum message_type type = message->type;
    if (type == MSG_rejoin || type == MSG_caught_up) {
        if (message->rejoin.incarnation == scheduler->inheritance.incarnation)
            homecoming->stage = type == MSG_rejoin ? LISTING : CAUGHT_UP;
        return true;
    }
    if (peer->role == PROGRAM_CLIENT)
        return false;
    look_for_unrecorded_work(scheduler, message);
    if (homecoming->stage == REPEATING) {
        if (type == MSG_printed || type == MSG_output || type == MSG_ended)
            testify(scheduler->recovery, peer, message);
    } else if (homecoming->stage == CAUGHT_UP) {
        keep(&homecoming->news, message);
    } else if (type == MSG_running_attempt) {
        testify(scheduler->recovery, peer, message);
    } else if (type == MSG_held_buffers || type == MSG_awaited_buffers ||
               type == MSG_known_functions) {
        keep(&homecoming->lists, message);
    } else {
        return false;
    }
    return true;
}

/* ---- Attempts ---- */

static struct message decode(struct scheduler *scheduler, struct span *encoded)
{
    struct message message;
    struct error err;
    must(message_decode(&scheduler->recovery->decoder, encoded, &message, &err));
    return message;
}

static struct message message_of(struct scheduler *scheduler, const struct testimony *testimony)
{
    struct span encoded = bytes_span(&testimony->message);
    return decode(scheduler, &encoded);
}

static struct task *unplaced_task(const struct scheduler *scheduler, uint64_t id,
                                  const struct worker *worker)
{
    const struct buffer *buffer = id_map_get(&scheduler->buffers, id);
    struct task *task = buffer ? buffer->task : NULL;
    return task && task->id == id && task->function && task->state == TASK_WAITING &&
                   can_run(task, worker)
               ? task
               : NULL;
}

/* Its inputs may have gone since, or been reported by a worker that is no longer there. */
static struct attempt *adopt_ended(struct scheduler *scheduler, struct worker *worker,
                                   const struct msg_ended *ended)
{
    struct task *task = unplaced_task(scheduler, ended->task, worker);
    if (!task || ended->status == TREADLE_CANCELLED)
        return NULL;
    struct attempt *attempt = attempt_create(scheduler, ended->attempt, task, worker);
    if (!attempt->can_start)
        attempt_enable(scheduler, attempt);
    return attempt;
}

static bool can_go_on(const struct task *task, const struct worker *worker)
{
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        const struct attempt *maker = input->task->attempt;
        if (input->state == BUFFER_PENDING && (!maker || maker->worker != worker))
            return false;
    }
    return true;
}

static void adopt_command(struct scheduler *scheduler, struct attempt *attempt,
                          const struct msg_running_attempt *running)
{
    struct decoder decoder = {0};
    struct message last = {0};
    struct error err;
    for (struct span args = running->args;
         args.size > 0 && message_decode(&decoder, &args, &last, &err);)
        continue;
    if (last.type == MSG_command && last.command.try > 0)
        attempt->task->tries = last.command.try - 1;
    if (last.type == MSG_command && last.command.devices.count > 0)
        gang_adopt(scheduler, attempt, last.command.devices);
    decoder_free(&decoder);
    if (running->has_started) {
        attempt_note_start(attempt);
        step_on_started(scheduler, attempt);
    }
}

/* Even one that is not wanted gets a record, since its worker will say when it has stopped. */
static struct attempt *adopt_running(struct scheduler *scheduler, struct worker *worker,
                                     const struct msg_running_attempt *running)
{
    struct task *task = unplaced_task(scheduler, running->task, worker);
    if (task && obstacle_to(task->kind, worker, NULL) != NO_OBSTACLE)
        task = NULL;
    struct attempt *attempt = attempt_create(scheduler, running->attempt, task, worker);
    if (!task) {
        attempt->first_output = running->task;
        attempt->output_count = min_u64(running->output_count, OUTPUT_LIMIT);
        SEND(scheduler, &worker->peer, revoke, .attempt = attempt->id);
    } else if (running->is_revoked || !can_go_on(task, worker)) {
        attempt_retract(scheduler, attempt);
    } else {
        for (uint32_t i = 0; i < task->input_count; i++)
            if (task->inputs[i].buffer->state == BUFFER_READY)
                replica_provide(scheduler, task->inputs[i].buffer, worker);
        attempt_announce(scheduler, attempt);
        if (runs_command(task))
            adopt_command(scheduler, attempt, running);
    }
    return attempt;
}

static int compare_testimonies(const void *left, const void *right)
{
    const struct testimony *a = left, *b = right;
    return a->attempt != b->attempt ? (a->attempt > b->attempt) - (a->attempt < b->attempt)
                                    : (a->order > b->order) - (a->order < b->order);
}

/* Adopts each attempt whose last word is of that type, and then hears all that was said of it. */
static void hear_testimonies(struct scheduler *scheduler, enum message_type type)
{
    const struct testimony *first = scheduler->recovery->testimonies.items;
    const struct testimony *end = first + scheduler->recovery->testimonies.count;
    for (const struct testimony *last = first; first < end; first = ++last) {
        while (last + 1 < end && last[1].attempt == last->attempt)
            last++;
        struct worker *worker = worker_by_id(scheduler, last->worker);
        if (!worker || last->type != type || id_map_get(&scheduler->attempts, last->attempt))
            continue;
        struct message message = message_of(scheduler, last);
        if (!(type == MSG_ended ? adopt_ended(scheduler, worker, &message.ended)
                                : adopt_running(scheduler, worker, &message.running_attempt)))
            continue;
        for (struct error ignored; first < last + (type == MSG_ended); first++) {
            message = message_of(scheduler, first);
            (void)attempt_on_report(scheduler, worker, &message, &ignored);
        }
        settle(scheduler); /* which may submit the steps of the attempts that follow */
    }
}

/* ---- Buffers and functions ---- */

static bool is_unplaced_put(const struct buffer *buffer)
{
    return buffer && !buffer->task->function && buffer->task->state != TASK_ENDED &&
           !buffer->origin;
}

static void read_holding(struct scheduler *scheduler, struct worker *worker, uint64_t id,
                         uint64_t size)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, id);
    bool is_put = is_unplaced_put(buffer);
    if (!buffer || !(is_put || buffer->state == BUFFER_READY) || size != pool_bytes_of(buffer)) {
        worker_drop_later(scheduler, worker, id);
    } else if (!replica_on(buffer, worker)) {
        replica_add(buffer, worker, true);
        if (is_put)
            task_succeed(scheduler, buffer->task);
    }
}

/* It is wanted if it is a put, or if an attempt that has been adopted reads it. */
static void read_awaiting(struct scheduler *scheduler, struct worker *worker, uint64_t id)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, id);
    if (is_unplaced_put(buffer))
        replica_add(buffer, worker, false);
    else if (!buffer || !replica_on(buffer, worker))
        worker_drop_later(scheduler, worker, id);
}

static void read_knowing(struct scheduler *scheduler, struct worker *worker, uint64_t id)
{
    struct function *function = map_get(&scheduler->functions, id);
    if (function)
        must(map_put(&worker->functions, id, function));
    else
        SEND(scheduler, &worker->peer, forget_function, .id = id);
}

static void read_list(struct scheduler *scheduler, struct worker *worker,
                      const struct message *message)
{
    struct numbers list = message->held_buffers.pairs; /* each of the three is one list */
    for (size_t i = 0; i < list.count; i++) {
        if (message->type == MSG_awaited_buffers)
            read_awaiting(scheduler, worker, list.items[i]);
        else if (message->type == MSG_known_functions)
            read_knowing(scheduler, worker, list.items[i]);
        else if (i % 2)
            read_holding(scheduler, worker, list.items[i - 1], list.items[i]);
    }
}

static void read_lists(struct scheduler *scheduler, enum message_type type)
{
    list_each(worker, &scheduler->workers, struct worker, entry) {
        const struct homecoming *homecoming = worker->peer.homecoming;
        for (struct span rest = homecoming ? bytes_span(&homecoming->lists) : (struct span){0};
             rest.size > 0;) {
            struct message message = decode(scheduler, &rest);
            if (message.type == type)
                read_list(scheduler, worker, &message);
        }
    }
    settle(scheduler);
}

/* What the attempts that have ended had made may have been dropped since. */
static void forget_replicas(struct scheduler *scheduler)
{
    list_each(worker, &scheduler->workers, struct worker, entry)
        list_each(replica, &worker->replicas, struct replica, worker_entry)
            replica_remove(scheduler, replica);
}

static void recover_the_lost(struct scheduler *scheduler)
{
    VEC(uint64_t) lost = {0};
    id_map_each(buffer, &scheduler->buffers, struct buffer)
        if (buffer->state == BUFFER_READY && !buffer_is_inline(buffer) &&
            list_is_empty(&buffer->replicas))
            must(vec_push(&lost, buffer_id(buffer)));
    lineage_recover(scheduler, (struct numbers){lost.items, lost.count}, NULL, NOT_FOUND_AGAIN);
    vec_free(&lost);
    settle(scheduler);
}

/* ---- Carrying on ---- */

static void resume(struct scheduler *scheduler, struct task *task)
{
    for (struct buffer *output = task->outputs; output < task->outputs + task->output_count;
         output++) {
        if (output->state == BUFFER_READY && task->replicas > 1 && !buffer_is_inline(output))
            replicas_top_up(scheduler, output);
        else if (output->state != BUFFER_COLLECTED)
            buffer_tell_holders(scheduler, output);
    }
    if (task->state != TASK_WAITING)
        return;
    step_on_resumed(task);
    if (!task->function && !task->outputs->is_held && !task->has_copy) /* nor has its client */
        task_fail(scheduler, task, NULL, TREADLE_LOST, NOT_FOUND_AGAIN);
    else if (!task->function)
        put_place(scheduler, task);
    else if (task->sent_to && !worker_by_id(scheduler, task->sent_to))
        task_fail_as_suspected(scheduler, task, NULL);
    else if (placement_check_size(scheduler, task))
        placement_consider(scheduler, task, BACK);
}

static void send_away_the_late(struct scheduler *scheduler)
{
    VEC(struct peer *) late = {0};
    map_each(peer, &scheduler->peers, struct peer)
        if (peer->role == PROGRAM_WORKER && peer->homecoming &&
            (peer->homecoming->stage != CAUGHT_UP || !worker_by_id(scheduler, peer->id)))
            must(vec_push(&late, peer));
    vec_each(peer, &late)
        peer_remove(scheduler, *peer);
    vec_free(&late);
}

static void hear_news(struct scheduler *scheduler, struct worker *worker)
{
    struct homecoming *homecoming = worker->peer.homecoming;
    struct error err;
    worker->peer.homecoming = NULL;
    record_batch(scheduler, &worker->peer, worker->peer.batch, (struct span){0});
    bool makes_sense = peer_hear(scheduler, &worker->peer, bytes_span(&homecoming->news), &err);
    worker->peer.homecoming = homecoming;
    if (!makes_sense)
        peer_remove(scheduler, &worker->peer);
}

void recovery_run(struct scheduler *scheduler)
{
    struct recovery *recovery = scheduler->recovery;
    if (scheduler->now < recovery_deadline(scheduler))
        return;
    send_away_the_late(scheduler);
    settle(scheduler);
    if (recovery->testimonies.count > 0)
        qsort(recovery->testimonies.items, recovery->testimonies.count, sizeof(struct testimony),
              compare_testimonies);
    hear_testimonies(scheduler, MSG_ended);
    forget_replicas(scheduler);
    read_lists(scheduler, MSG_held_buffers);
    hear_testimonies(scheduler, MSG_running_attempt);
    read_lists(scheduler, MSG_awaited_buffers);
    recover_the_lost(scheduler);
    read_lists(scheduler, MSG_known_functions);

    scheduler->phase = PHASE_RUNNING;
    struct task **tasks = tasks_in_order(scheduler);
    for (struct task **task = tasks; *task; task++)
        resume(scheduler, *task);
    free(tasks);
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (worker->peer.homecoming)
            hear_news(scheduler, worker);
    map_each(peer, &scheduler->peers, struct peer)
        recovery_forget(peer);
    recovery_free(scheduler);
}

void recovery_free(struct scheduler *scheduler)
{
    struct recovery *recovery = scheduler->recovery;
    if (!recovery)
        return;
    vec_each(testimony, &recovery->testimonies)
        bytes_free(&testimony->message);
    vec_free(&recovery->testimonies);
    decoder_free(&recovery->decoder);
    free(recovery);
    scheduler->recovery = NULL;
}
