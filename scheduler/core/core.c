/* Turns events into calls on the other files of the core. */
#include "scheduler/core/jobs.h"
#include "scheduler/core/saving.h"
#include "scheduler/monitor/monitor.h"

enum {
    USUAL_SLICE = 4096
};

struct sender {
    struct scheduler *scheduler;
    struct peer *peer;
};

struct scheduler *scheduler_create(const struct scheduler_options *options)
{
    struct scheduler *scheduler = NEW(struct scheduler);
    scheduler->options = *options;
    scheduler->options.slice = options->slice ? options->slice : USUAL_SLICE;
    list_init(&scheduler->workers);
    list_init(&scheduler->away);
    list_init(&scheduler->senders);
    list_init(&scheduler->codes);
    list_init(&scheduler->leaving);
    list_init(&scheduler->doomed);
    list_init(&scheduler->audiences);
    list_init(&scheduler->put_queue);
    list_init(&scheduler->short_puts);
    list_init(&scheduler->put_turns);
    list_init(&scheduler->demands.kinds);
    list_init(&scheduler->shared);
    list_init(&scheduler->waking);
    list_init(&scheduler->victims);
    list_init(&scheduler->unavailable);
    list_init(&scheduler->gathering);
    list_init(&scheduler->orphans);
    list_init(&scheduler->due_locks);
    list_init(&scheduler->lineage.retained);
    list_init(&scheduler->lineage.forgotten);
    list_init(&scheduler->recorder.senders);
    history_init(&scheduler->history);
    scheduler->monitor = monitor_create();
    scheduler->phase = options->has_journal ? PHASE_REPLAYING : PHASE_RUNNING;
    if (!options->has_journal)
        scheduler->inheritance = (struct inheritance){options->epoch, options->epoch};
    scheduler->smallest_limit = UINT64_MAX;
    scheduler->steal_at = scheduler->demands.review_at = NEVER;
    return scheduler;
}

void scheduler_destroy(struct scheduler *scheduler)
{
    scheduler->phase = PHASE_REPLAYING; /* so that nothing comes of it */
    scheduler->options.lineage_limit = 0;
    recorder_free(&scheduler->recorder);
    history_free(scheduler);
    for (size_t cursor = 0; scheduler->peers.count > 0;)
        peer_remove(scheduler, map_any(&scheduler->peers, &cursor));
    names_remove(scheduler);
    settle(scheduler);
    recovery_free(scheduler);
    monitor_destroy(scheduler->monitor);

    map_free(&scheduler->peers);
    map_free(&scheduler->functions);
    map_free(&scheduler->audiences_by_buffer);
    id_map_free(&scheduler->buffers);
    id_map_free(&scheduler->attempts);
    heap_free(&scheduler->spreads);
    heap_free(&scheduler->awake);
    heap_free(&scheduler->resting);
    vec_free(&scheduler->ended_sessions);
    vec_free(&scheduler->discards);
    vec_free(&scheduler->scratch);
    vec_free(&scheduler->refusers);
    decoder_free(&scheduler->decoder);
    decoder_free(&scheduler->needs_decoder);
    decoder_free(&scheduler->job_decoder);
    free(scheduler);
}

/* ---- Messages ---- */

static void cancel(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct buffer *buffer = held_buffer(scheduler, client, id);
    if (!buffer || buffer->task->state == TASK_ENDED)
        return;
    const struct attempt *attempt = buffer->task->attempt;
    task_fail(scheduler, buffer->task, attempt ? attempt->worker : NULL, TREADLE_CANCELLED,
              "cancelled by its client");
}

static void drain(struct scheduler *scheduler, struct client *client,
                  const struct msg_drain *request)
{
    struct asker asker = {client->peer.id, request->request};
    struct worker *worker = worker_by_name(scheduler, request->worker);
    if (worker || (worker = recovery_find(scheduler, request->worker)))
        worker_drain(scheduler, worker, &asker);
    else
        refuse(scheduler, asker, TREADLE_NOT_FOUND, "no worker is named '%s'", request->worker);
}

/* The journal has the client's batches whole. Of the rest it has the effects, or there are none. */
static bool is_replayed(enum message_type type)
{
    return type == MSG_code || type == MSG_function || type == MSG_submit || type == MSG_put ||
           type == MSG_release || type == MSG_cancel || type == MSG_publish || type == MSG_lookup ||
           type == MSG_stamp_names || type == MSG_restore_name || type == MSG_freeze_names ||
           type == MSG_lock || type == MSG_discard_copy || type == MSG_job_spec ||
           type == MSG_stage || type == MSG_step;
}

static bool from_client(struct scheduler *scheduler, struct client *client,
                        const struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_code:
        return code_add(scheduler, client, &message->code, err);
    case MSG_function:
        return function_define(scheduler, client, &message->function, err);
    case MSG_submit:
        return task_submit(scheduler, client, &message->submit, err);
    case MSG_put:
        return put_add(scheduler, client, &message->put, err);
    case MSG_release:
        for (size_t i = 0; i < message->release.buffers.count; i++) {
            buffer_release(scheduler, client, message->release.buffers.items[i]);
            claim_release(scheduler, client, message->release.buffers.items[i]);
        }
        return true;
    case MSG_cancel:
        cancel(scheduler, client, message->cancel.buffer);
        return true;
    case MSG_explain:
        return explain(scheduler, client, &message->explain, err);
    case MSG_publish:
        return name_publish(scheduler, client, &message->publish, err);
    case MSG_lookup:
        return name_lookup(scheduler, client, &message->lookup, err);
    case MSG_lock:
        return lock_request(scheduler, client, &message->lock, err);
    case MSG_stamp_names:
        names_stamp(scheduler, client, &message->stamp_names);
        return true;
    case MSG_list_names:
        names_list(scheduler, client, &message->list_names);
        return true;
    case MSG_restore_name:
        return name_restore(scheduler, client, &message->restore_name, err);
    case MSG_freeze_names:
        scheduler->freezer = client->peer.id;
        return true;
    case MSG_inspect:
        inspect(scheduler, client, message->inspect.request);
        return true;
    case MSG_read_timeline:
        timeline_answer(scheduler, client, &message->read_timeline);
        return true;
    case MSG_fetched:
        put_on_given_up(scheduler, client, &message->fetched);
        return true;
    case MSG_discard_copy:
        put_on_discarded(scheduler, client, message->discard_copy.buffer);
        return true;
    case MSG_kept_copies:
        puts_review_copies(scheduler, client, message->kept_copies.buffers);
        return true;
    case MSG_caught_up: /* after the recovery has ended without it */
        return true;
    case MSG_drain:
        drain(scheduler, client, &message->drain);
        return true;
    default:
        return job_on_message(scheduler, client, message, err);
    }
}

static bool from_worker(struct scheduler *scheduler, struct worker *worker,
                        const struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_join:
        return worker_join(scheduler, worker, &message->join, err);
    case MSG_started:
    case MSG_printed:
    case MSG_output:
    case MSG_ended:
        return attempt_on_report(scheduler, worker, message, err);
    case MSG_piece:
        return followers_on_piece(scheduler, worker, &message->piece, err);
    case MSG_pause:
        worker_pause(scheduler, worker, message->pause.reason);
        return true;
    case MSG_drain:
        worker_drain(scheduler, worker, NULL);
        return true;
    case MSG_fetched:
        replica_fetched(scheduler, worker, &message->fetched);
        return true;
    case MSG_echo:
        put_on_echo(scheduler, worker, message->echo.buffer);
        return true;
    case MSG_replica_lost:
        replica_spoiled(scheduler, worker, &message->replica_lost);
        return true;
    case MSG_recalled:
        return steal_on_recalled(scheduler, worker, message->recalled.attempts, err);
    case MSG_problem:
        free(worker->problem);
        worker->problem = must_copy_text(message->problem.message);
        return true;
    case MSG_moved:
        monitor_on_moved(scheduler, worker, &message->moved);
        return true;
    case MSG_gpu_usage:
        worker->gpu = message->gpu_usage;
        return true;
    case MSG_usage:
        worker->usage = message->usage;
        if (is_stuck(worker)) {
            worker_wake(scheduler, worker);
            victim_add(scheduler, worker);
        }
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    struct scheduler *scheduler = ((struct sender *)context)->scheduler;
    struct peer *peer = ((struct sender *)context)->peer;
    if (scheduler->phase == PHASE_REPLAYING && !is_replayed(message->type))
        return true;
    if (peer->homecoming && recovery_intercept(scheduler, peer, message))
        return true;
    if (message->type == MSG_linked) {
        link_report_add(scheduler, peer, &message->linked);
        return true;
    }
    if (message->type == MSG_locate) {
        buffer_locate(scheduler, message->locate.buffer, peer);
        return true;
    }
    if (peer->role == PROGRAM_CLIENT)
        return from_client(scheduler, CONTAINER_OF(peer, struct client, peer), message, err);
    return from_worker(scheduler, CONTAINER_OF(peer, struct worker, peer), message, err);
}

bool peer_hear(struct scheduler *scheduler, struct peer *peer, struct span messages,
               struct error *err)
{
    return message_each(&scheduler->decoder, messages, on_message,
                        &(struct sender){scheduler, peer}, err);
}

/* ---- Events and actions ---- */

bool has_slices_left(const struct scheduler *scheduler)
{
    return !list_is_empty(&scheduler->doomed) || !list_is_empty(&scheduler->leaving) ||
           !list_is_empty(&scheduler->audiences) || !list_is_empty(&scheduler->history.due) ||
           !list_is_empty(&scheduler->lineage.forgotten);
}

static void do_slices(struct scheduler *scheduler)
{
    size_t slice = scheduler->options.slice;
    clients_clear_away(scheduler, slice);
    consumers_tell_more(scheduler);
    failures_spread(scheduler, slice);
    stages_run(scheduler, slice);
    lineage_clear(scheduler, slice);
}

void settle(struct scheduler *scheduler)
{
    while (has_slices_left(scheduler))
        do_slices(scheduler);
}

static void end_turn(struct scheduler *scheduler)
{
    list_each(peer, &scheduler->away, struct peer, away_entry)
        if (peer->away_until <= scheduler->now)
            peer_remove(scheduler, peer);
    promises_keep(scheduler);
    locks_grant(scheduler);
    if (scheduler->phase == PHASE_RECOVERING)
        recovery_run(scheduler);
    do_slices(scheduler);
    puts_send_discards(scheduler);
    if (scheduler->phase != PHASE_RUNNING)
        return;
    history_trim(scheduler);
    availability_run(scheduler);
    spreads_run(scheduler);
    gangs_run(scheduler);
    puts_place_waiting(scheduler);
    dispatch_run(scheduler);
    demands_run(scheduler);
}

static bool on_peer_event(struct scheduler *scheduler, const struct scheduler_event *event,
                          struct error *err)
{
    struct peer *peer = map_get(&scheduler->peers, event->peer);
    if (!peer)
        return fail(err, TREADLE_LOST, "the session has ended");
    prefetch(peer, sizeof(struct worker));
    if (event->kind == PEER_SENT) {
        record_batch(scheduler, peer, event->batch, event->messages);
        return peer_hear(scheduler, peer, event->messages, err);
    }
    if (event->kind == PEER_DISCONNECTED)
        peer_disconnect(scheduler, peer);
    else if (event->kind == PEER_RECONNECTED)
        peer_reconnect(scheduler, peer);
    else
        peer_remove(scheduler, peer);
    return true;
}

bool scheduler_step(struct scheduler *scheduler, const struct scheduler_event *event,
                    struct error *err)
{
    scheduler->now = event->now;
    switch (event->kind) {
    case TURN_ENDED:
        end_turn(scheduler);
        return true;
    case PEER_ARRIVED:
        return peer_arrive(scheduler, event, err);
    case JOURNAL_READ:
        return replay(scheduler, event->messages, err);
    case JOURNAL_OPENED:
        recovery_begin(scheduler);
        return true;
    case JOURNAL_WRITTEN:
    case JOURNAL_FAILED:
        recorder_on_outcome(scheduler, event->kind == JOURNAL_FAILED ? event->name : NULL);
        return true;
    default:
        return on_peer_event(scheduler, event, err);
    }
}

bool scheduler_next_action(struct scheduler *scheduler, struct scheduler_action *action)
{
    if (scheduler->ended_sessions.count > 0) {
        uint64_t peer = scheduler->ended_sessions.items[--scheduler->ended_sessions.count];
        *action = (struct scheduler_action){.kind = END_SESSION, .peer = peer};
        return true;
    }
    struct peer *peer = list_pop(&scheduler->senders, struct peer, outbox_entry);
    if (!peer)
        return false;
    if (peer->role == PROGRAM_WORKER)
        worker_send_news(CONTAINER_OF(peer, struct worker, peer));
    *action = (struct scheduler_action){.kind = SEND_OUTBOX, peer->id, &peer->outbox};
    return true;
}

uint64_t scheduler_deadline(const struct scheduler *scheduler)
{
    if (has_slices_left(scheduler))
        return scheduler->now;
    const struct heap_entry *spread = heap_top(&scheduler->spreads);
    uint64_t deadline = min_u64(scheduler->steal_at, spread ? spread->key : NEVER);
    deadline = min_u64(deadline,
                       scheduler->phase == PHASE_RUNNING
                           ? min_u64(availability_deadline(scheduler), scheduler->demands.review_at)
                           : recovery_deadline(scheduler));
    list_each(peer, &scheduler->away, struct peer, away_entry)
        deadline = min_u64(deadline, peer->away_until);
    return deadline;
}

const char *scheduler_worker_address(const struct scheduler *scheduler, uint64_t id)
{
    const struct worker *worker = worker_by_id(scheduler, id);
    return worker ? worker->address : NULL;
}
