/*
 * Pieces of output wait here until the follower has dealt with them. Only then are they confirmed
 * to the command's executor, which keeps a copy of each and sends no more than a window ahead. So a
 * slow follower holds the commands back, and the journal is not involved: after a restart the
 * executors send the pieces again.
 */
#include "scheduler/core/steps/followers.h"

#include "proto/codec/extent.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* The most output in one reply. */
#define PAGE_BYTES MIB

/*
 * The backlog may hold this much for each attempt: a window, and all that two pipes can hold when
 * their command ends.
 */
#define BYTES_PER_COMMAND (OUTPUT_WINDOW + 3 * MIB)

/*
 * It may also hold this much from commands that have been stopped, which do not wait for their last
 * pieces to be confirmed. Past that, the follower is dropped.
 */
#define LEFTOVER_LIMIT (64 * MIB)

/*
 * Workers keep all that they send until the journal has it. So while the journal cannot be written,
 * only this much more output is confirmed.
 */
#define UNRECORDED_LIMIT (16 * MIB)

struct backlog {
    struct bytes pieces; /* encoded messages */
    size_t taken;        /* the bytes at the front that have been dealt with, but not yet removed */
    uint64_t cursor;     /* rises by one for each piece that is taken */
    uint64_t unrecorded; /* the bytes that have come since the journal last worked */
    struct reply_to waiter; /* of an `await_pieces` that has no reply yet; or zeros */
};

static bool has_follower(const struct scheduler *scheduler, const struct job *job)
{
    const struct client *client = client_by_id(scheduler, job->follower);
    return client && client->last_job == job->number && job->run == 1;
}

enum following followers_mode(const struct scheduler *scheduler, const struct job *job)
{
    return has_follower(scheduler, job) ? job->following : FOLLOW_NOTHING;
}

/* ---- The backlog ---- */

static struct backlog *get_or_create_backlog(const struct scheduler *scheduler, struct job *job)
{
    if (!job->backlog) {
        job->backlog = NEW(struct backlog);
        job->backlog->cursor = job_first_version(scheduler);
    }
    return job->backlog;
}

static struct span untaken_pieces(const struct backlog *backlog)
{
    struct span pieces = bytes_span(&backlog->pieces);
    if (backlog->taken > 0)
        span_skip(&pieces, backlog->taken);
    return pieces;
}

static bool has_untaken_pieces(const struct backlog *backlog)
{
    return backlog->taken < backlog->pieces.size;
}

/* Takes the oldest piece off the backlog. */
static struct msg_piece take_piece(struct scheduler *scheduler, struct backlog *backlog)
{
    struct span rest = untaken_pieces(backlog);
    struct message message;
    struct error err;
    must(message_decode(&scheduler->jobs->decoder, &rest, &message, &err));
    assert(message.type == MSG_piece);
    backlog->taken = backlog->pieces.size - rest.size;
    backlog->cursor++;
    return message.piece;
}

static bool is_held_back(const struct scheduler *scheduler, const struct backlog *backlog)
{
    return scheduler->journal_log->problem && backlog->unrecorded > UNRECORDED_LIMIT;
}

static void wake_waiter(struct scheduler *scheduler, struct backlog *backlog)
{
    if (!has_untaken_pieces(backlog) || is_held_back(scheduler, backlog))
        return;
    reply_done(scheduler, backlog->waiter);
    backlog->waiter = (struct reply_to){0};
}

/* ---- Losing the follower ---- */

void followers_detach(struct scheduler *scheduler, struct job *job)
{
    struct backlog *backlog = job->backlog;
    job->follower = 0;
    if (!backlog)
        return;
    while (has_untaken_pieces(backlog)) {
        const struct attempt *attempt =
            attempt_by_id(scheduler, take_piece(scheduler, backlog).attempt);
        if (attempt)
            SEND(scheduler, &attempt->worker->peer, unfollowed, .attempt = attempt->id);
    }
    bytes_free(&backlog->pieces);
    free(backlog);
    job->backlog = NULL;
}

void followers_on_client_removed(struct scheduler *scheduler, const struct client *client)
{
    struct job *job = job_by_number(scheduler, client->last_job);
    if (job && job->follower == client->peer.id)
        followers_detach(scheduler, job);
}

/* ---- From the commands ---- */

bool followers_pass_on(struct scheduler *scheduler, const struct step *step, struct msg_piece piece)
{
    struct job *job = step->stage->job;
    if (!has_follower(scheduler, job))
        return false;
    struct backlog *backlog = get_or_create_backlog(scheduler, job);
    uint64_t limit = LEFTOVER_LIMIT + scheduler->attempts->by_id.count * BYTES_PER_COMMAND;
    if (untaken_pieces(backlog).size > limit) {
        followers_detach(scheduler, job);
        return false;
    }

    piece.step = step_index(step);
    must(message_encode(&backlog->pieces, MSG_piece, &piece));
    if (scheduler->journal_log->problem)
        backlog->unrecorded += piece.text.size;
    else
        backlog->unrecorded = 0;
    wake_waiter(scheduler, backlog);
    return true;
}

bool followers_on_piece(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_piece *piece, struct error *err)
{
    const struct attempt *attempt = attempt_find(scheduler, worker, piece->attempt, err);
    if (!attempt)
        return false;
    const struct step *step = step_of_attempt(scheduler, attempt);
    bool is_followed = step && followers_pass_on(scheduler, step, *piece);
    if (!is_followed)
        SEND(scheduler, &worker->peer, unfollowed, .attempt = attempt->id);
    return true;
}

/* ---- To the follower ---- */

/* Refuses the request, and returns NULL, unless it comes from the follower of that job. */
static struct backlog *backlog_for_request(struct scheduler *scheduler, struct reply_to to,
                                           uint64_t number)
{
    struct job *job = job_for_request(scheduler, to, number);
    if (!job)
        return NULL;
    if (job->follower != to.client) {
        reply_error(scheduler, to, TREADLE_FAILED,
                    "the output of job %lu was read too slowly, and the rest has been dropped",
                    number);
        return NULL;
    }
    return get_or_create_backlog(scheduler, job);
}

static void confirm_up_to(struct scheduler *scheduler, struct backlog *backlog, uint64_t cursor)
{
    while (backlog->cursor < cursor && has_untaken_pieces(backlog)) {
        struct msg_piece piece = take_piece(scheduler, backlog);
        const struct attempt *attempt = attempt_by_id(scheduler, piece.attempt);
        bool is_from_executor = piece.number > 0;
        if (attempt && is_from_executor)
            SEND(scheduler, &attempt->worker->peer, piece_taken, .attempt = attempt->id,
                 .number = piece.number);
    }
    if (backlog->taken >= backlog->pieces.size / 2) {
        bytes_consume(&backlog->pieces, backlog->taken);
        backlog->taken = 0;
    }
}

/* Appends a `piece_page`, and the oldest pieces. */
static void encode_page(struct bytes *out, const struct backlog *backlog)
{
    struct span pieces = untaken_pieces(backlog);
    struct span rest = pieces;
    uint64_t count = 0;
    while (rest.size > 0 && pieces.size - rest.size < PAGE_BYTES) {
        span_skip(&rest, message_extent(rest));
        count++;
    }
    must(ENCODE(out, piece_page, .cursor = backlog->cursor + count));
    must(bytes_append(out, pieces.data, pieces.size - rest.size));
}

void followers_on_read_pieces(struct scheduler *scheduler, const struct client *client,
                              const struct msg_read_pieces *request)
{
    struct reply_to to = reply_to(client, request->request);
    struct backlog *backlog = backlog_for_request(scheduler, to, request->job);
    if (!backlog)
        return;
    confirm_up_to(scheduler, backlog, request->cursor);

    struct bytes out = {0};
    if (is_held_back(scheduler, backlog))
        must(ENCODE(&out, piece_page, .cursor = backlog->cursor,
                    .obstacle = scheduler->journal_log->problem));
    else
        encode_page(&out, backlog);
    reply_messages(scheduler, to, &out);
}

void followers_on_await_pieces(struct scheduler *scheduler, const struct client *client,
                               const struct msg_await_pieces *request)
{
    struct reply_to to = reply_to(client, request->request);
    struct backlog *backlog = backlog_for_request(scheduler, to, request->job);
    if (!backlog)
        return;
    backlog->waiter = to;
    wake_waiter(scheduler, backlog);
}
