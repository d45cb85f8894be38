/*
 * A client's messages are handled as they come. A worker's are kept, since they may be about tasks
 * that a client has yet to send again.
 */
#include "scheduler/core/handlers/rejoin.h"

#include "common/config/settings.h"
#include "proto/messages/ids.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* ---- Waiting for peers ---- */

static uint64_t longest_wait(const struct scheduler *scheduler)
{
    const struct scheduler_options *options = &scheduler->options;
    return time_after(scheduler->rejoins->began_at,
                      max_u64(options->client_grace, options->worker_grace));
}

/* The record keeps a later recovery from taking the client's calls for ones that have not run. */
static void go_on_without(const struct scheduler *scheduler, struct peer *peer)
{
    if (peer->role != PROGRAM_CLIENT)
        return;
    client_of_peer(peer)->has_missed_recovery = true;
    RECORD(scheduler, missed_recovery, .peer = peer->id);
}

void rejoin_expect(const struct scheduler *scheduler, struct peer *peer)
{
    if (scheduler->phase == PHASE_RECOVERING)
        peer->rejoin = NEW(struct rejoin);
    else if (scheduler->phase == PHASE_RUNNING)
        go_on_without(scheduler, peer);
}

void rejoin_note_late_clients(const struct scheduler *scheduler)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->rejoin && peer->rejoin->state != REJOIN_CAUGHT_UP)
            go_on_without(scheduler, peer);
}

void rejoin_begin(struct scheduler *scheduler)
{
    assert(scheduler->phase == PHASE_RECOVERING && !scheduler->rejoins);
    scheduler->rejoins = NEW(struct rejoins);
    scheduler->rejoins->began_at = scheduler->now;
    map_each(peer, &scheduler->peers->by_id, struct peer) {
        if (!peer->has_session)
            continue;
        rejoin_expect(scheduler, peer);
        peer_disconnect(scheduler, peer);
        peer->away_until = longest_wait(scheduler);
    }
}

void rejoin_forget(struct peer *peer)
{
    struct rejoin *rejoin = peer->rejoin;
    if (!rejoin)
        return;
    vec_free(&rejoin->held_buffers);
    vec_free(&rejoin->awaited_buffers);
    vec_free(&rejoin->known_functions);
    bytes_free(&rejoin->later_messages);
    free(rejoin);
    peer->rejoin = NULL;
}

void rejoin_end(struct scheduler *scheduler)
{
    if (!scheduler->rejoins)
        return;
    map_each(peer, &scheduler->peers->by_id, struct peer)
        rejoin_forget(peer);
    vec_each(report, &scheduler->rejoins->reports)
        bytes_free(&report->message);
    vec_free(&scheduler->rejoins->reports);
    free(scheduler->rejoins);
    scheduler->rejoins = NULL;
}

struct worker *rejoin_find_worker(const struct scheduler *scheduler, const char *name)
{
    if (scheduler->phase != PHASE_RECOVERING)
        return NULL;
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->rejoin && peer->role == PROGRAM_WORKER && strcmp(peer->name, name) == 0)
            return worker_of_peer(peer);
    return NULL;
}

/*
 * Going on without a client would throw away the work that the journal lacks. The journal may also
 * lack its last releases. The results that those have freed would then be taken for lost, and
 * making them again would drop their tasks' other outputs.
 */
static bool has_work_at_stake(const struct client *client)
{
    return client->peer.rejoin->has_unrecorded_work || !list_is_empty(&client->tasks);
}

/* An absent client may have died with the scheduler, so the wait for it is short if possible. */
static uint64_t deadline_for(const struct scheduler *scheduler, struct peer *peer)
{
    bool is_absent_client = peer->role == PROGRAM_CLIENT && peer_is_away(peer);
    if (is_absent_client && !has_work_at_stake(client_of_peer(peer)))
        return time_after(scheduler->rejoins->began_at, scheduler->options.worker_grace);
    return longest_wait(scheduler);
}

uint64_t rejoin_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = 0;
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->rejoin && peer->rejoin->state != REJOIN_CAUGHT_UP)
            deadline = max_u64(deadline, deadline_for(scheduler, peer));
    return deadline;
}

/* ---- Work that the journal lacks ---- */

static void note_if_unrecorded(const struct scheduler *scheduler, uint64_t id)
{
    const struct client *owner = client_by_id(scheduler, owner_of_id(id));
    if (owner && owner->peer.rejoin && id > owner->last_id)
        owner->peer.rejoin->has_unrecorded_work = true;
}

static void look_for_unrecorded_work(const struct scheduler *scheduler,
                                     const struct message *message)
{
    if (message->type == MSG_ended) {
        note_if_unrecorded(scheduler, message->ended.task);
    } else if (message->type == MSG_running_attempt) {
        note_if_unrecorded(scheduler, message->running_attempt.task);
    } else if (message->type == MSG_held_buffers) {
        struct numbers pairs = message->held_buffers.pairs;
        for (size_t i = 0; i < pairs.count; i += 2)
            note_if_unrecorded(scheduler, pairs.items[i]);
    }
}

/* ---- Keeping workers' messages ---- */

static void defer_report(struct scheduler *scheduler, const struct peer *worker, uint64_t attempt,
                         const struct message *message)
{
    struct rejoins *rejoins = scheduler->rejoins;
    struct deferred_report report = {.attempt = attempt,
                                     .worker = worker->id,
                                     .order = rejoins->reports.count,
                                     .type = message->type};
    must(message_encode(&report.message, message->type, message_body(message)));
    must(vec_push(&rejoins->reports, report));
}

/* Only how attempts have ended still matters. The worker's lists make up for all the rest. */
static void keep_repeated(struct scheduler *scheduler, const struct peer *worker,
                          const struct message *message)
{
    if (message->type == MSG_printed)
        defer_report(scheduler, worker, message->printed.attempt, message);
    else if (message->type == MSG_output)
        defer_report(scheduler, worker, message->output.attempt, message);
    else if (message->type == MSG_attempt_settled)
        defer_report(scheduler, worker, message->attempt_settled.attempt, message);
    else if (message->type == MSG_ended)
        defer_report(scheduler, worker, message->ended.attempt, message);
}

static void keep_held_buffers(struct rejoin *rejoin, struct numbers pairs)
{
    for (size_t i = 0; i + 1 < pairs.count; i += 2) {
        struct held_buffer held = {.id = pairs.items[i], .pool_bytes = pairs.items[i + 1]};
        must(vec_push(&rejoin->held_buffers, held));
    }
}

/* Returns false if the message is not one of the lists. */
static bool keep_listed(struct scheduler *scheduler, const struct peer *worker,
                        const struct message *message)
{
    struct rejoin *rejoin = worker->rejoin;
    switch (message->type) {
    case MSG_running_attempt:
        defer_report(scheduler, worker, message->running_attempt.attempt, message);
        return true;
    case MSG_held_buffers:
        keep_held_buffers(rejoin, message->held_buffers.pairs);
        return true;
    case MSG_awaited_buffers:
        for (size_t i = 0; i < message->awaited_buffers.buffers.count; i++)
            must(vec_push(&rejoin->awaited_buffers, message->awaited_buffers.buffers.items[i]));
        return true;
    case MSG_known_functions:
        for (size_t i = 0; i < message->known_functions.functions.count; i++)
            must(vec_push(&rejoin->known_functions, message->known_functions.functions.items[i]));
        return true;
    default:
        return false;
    }
}

/* A peer may repeat a `rejoin` or `caught_up` that was meant for an earlier incarnation. */
static void advance_state(const struct scheduler *scheduler, struct rejoin *rejoin,
                          uint64_t incarnation, enum rejoin_state state)
{
    if (incarnation == scheduler->identity.incarnation)
        rejoin->state = state;
}

bool rejoin_intercept(struct scheduler *scheduler, struct peer *peer, const struct message *message)
{
    struct rejoin *rejoin = peer->rejoin;
    if (message->type == MSG_rejoin) {
        advance_state(scheduler, rejoin, message->rejoin.incarnation, REJOIN_LISTING);
        return true;
    }
    if (message->type == MSG_caught_up) {
        advance_state(scheduler, rejoin, message->caught_up.incarnation, REJOIN_CAUGHT_UP);
        return peer->role == PROGRAM_WORKER;
    }
    if (peer->role == PROGRAM_CLIENT)
        return false;

    look_for_unrecorded_work(scheduler, message);
    if (rejoin->state == REJOIN_LISTING)
        return keep_listed(scheduler, peer, message);
    if (rejoin->state == REJOIN_REPEATING)
        keep_repeated(scheduler, peer, message);
    else
        must(message_encode(&rejoin->later_messages, message->type, message_body(message)));
    return true;
}
