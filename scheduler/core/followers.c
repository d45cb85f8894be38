/*
 * A job's follower is the client that started it, if that wants all that its commands print. The
 * pieces wait here until it has dealt with them, and only then are they confirmed to the commands'
 * executors, which keep a copy and send no more than a window. So a slow follower holds the
 * commands back, and nothing of this needs the journal: after a restart the pieces come again.
 */
#include "scheduler/core/jobs.h"

#define PAGE_BYTES MIB

/* A command that is stopped does not wait for its last pieces, which are outside any window. */
#define LEFTOVER_LIMIT (64 * MIB)
/* A window, and all that two pipes can hold when their command ends. */
#define BYTES_PER_COMMAND (OUTPUT_WINDOW + 3 * MIB)

/* Workers keep all that they say until the journal has it, which a full disk puts off. */
#define UNRECORDED_LIMIT (16 * MIB)

struct backlog {
    struct bytes pieces; /* encoded */
    size_t taken;        /* bytes at their front, which are yet to be removed */
    uint64_t cursor; /* counts the pieces that have been taken, from a base for each incarnation */
    uint64_t unrecorded; /* bytes that have come since the journal last worked */
    struct asker waiter; /* of an `await_pieces`, or zeros */
};

static struct client *follower_of(const struct scheduler *scheduler, const struct job *job)
{
    struct client *client = client_by_id(scheduler, job->follower);
    return client && client->last_job == job->number && job->run == 1 ? client : NULL;
}

enum following job_following(const struct scheduler *scheduler, const struct job *job)
{
    return follower_of(scheduler, job) ? job->following : FOLLOW_NOTHING;
}

static struct backlog *backlog_of(const struct scheduler *scheduler, struct job *job)
{
    if (!job->backlog) {
        job->backlog = NEW(struct backlog);
        job->backlog->cursor = scheduler->inheritance.incarnation << VERSION_BITS;
    }
    return job->backlog;
}

static struct span untaken(const struct backlog *backlog)
{
    struct span pieces = bytes_span(&backlog->pieces);
    if (backlog->taken > 0)
        span_skip(&pieces, backlog->taken);
    return pieces;
}

/* Takes the oldest piece. Gives the attempt that waits to hear of it, or NULL. */
static const struct attempt *take(struct scheduler *scheduler, struct backlog *backlog,
                                  uint64_t *number)
{
    struct span rest = untaken(backlog);
    struct message message;
    struct error err;
    must(message_decode(&scheduler->job_decoder, &rest, &message, &err));
    backlog->taken = backlog->pieces.size - rest.size;
    backlog->cursor++;
    *number = message.piece.number;
    return id_map_get(&scheduler->attempts, message.piece.attempt);
}

/* ---- Leaving ---- */

void job_unfollow(struct scheduler *scheduler, struct job *job)
{
    struct backlog *backlog = job->backlog;
    job->follower = 0;
    if (!backlog)
        return;
    for (uint64_t number; untaken(backlog).size > 0;) {
        const struct attempt *attempt = take(scheduler, backlog, &number);
        if (attempt)
            SEND(scheduler, &attempt->worker->peer, unfollowed, .attempt = attempt->id);
    }
    bytes_free(&backlog->pieces);
    free(backlog);
    job->backlog = NULL;
}

void followers_on_client_removed(struct scheduler *scheduler, const struct client *client)
{
    struct job *job = map_get(&scheduler->history.jobs, client->last_job);
    if (job && job->follower == client->peer.id)
        job_unfollow(scheduler, job);
}

/* ---- From the commands ---- */

static bool is_held_back(const struct scheduler *scheduler, const struct backlog *backlog)
{
    return scheduler->recorder.problem && backlog->unrecorded > UNRECORDED_LIMIT;
}

static void wake_waiter(struct scheduler *scheduler, struct backlog *backlog)
{
    if (untaken(backlog).size == 0 || is_held_back(scheduler, backlog))
        return;
    answer(scheduler, backlog->waiter, (struct span){0});
    backlog->waiter = (struct asker){0};
}

bool step_pass_on(struct scheduler *scheduler, const struct step *step, struct msg_piece piece)
{
    struct job *job = step->stage->job;
    if (!follower_of(scheduler, job))
        return false;
    struct backlog *backlog = backlog_of(scheduler, job);
    if (untaken(backlog).size > LEFTOVER_LIMIT + scheduler->attempts.count * BYTES_PER_COMMAND) {
        job_unfollow(scheduler, job);
        return false;
    }
    piece.step = step - job->steps;
    must(message_encode(&backlog->pieces, MSG_piece, &piece));
    backlog->unrecorded = scheduler->recorder.problem ? backlog->unrecorded + piece.text.size : 0;
    wake_waiter(scheduler, backlog);
    return true;
}

bool followers_on_piece(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_piece *piece, struct error *err)
{
    const struct attempt *attempt = attempt_of(scheduler, worker, piece->attempt, err);
    if (!attempt)
        return false;
    const struct step *step = step_of_attempt(scheduler, attempt);
    if (!step || !step_pass_on(scheduler, step, *piece))
        SEND(scheduler, &worker->peer, unfollowed, .attempt = attempt->id);
    return true;
}

/* ---- To the follower ---- */

/* NULL, after a refusal, unless the asker follows that job. */
static struct backlog *backlog_asked_for(struct scheduler *scheduler, struct asker asker,
                                         uint64_t number)
{
    struct job *job = job_asked_for(scheduler, asker, number);
    if (job && job->follower == asker.client)
        return backlog_of(scheduler, job);
    if (job)
        refuse(scheduler, asker, TREADLE_FAILED,
               "the output of job %lu was read too slowly, and the rest has been dropped", number);
    return NULL;
}

static void confirm_up_to(struct scheduler *scheduler, struct backlog *backlog, uint64_t cursor)
{
    for (uint64_t number; backlog->cursor < cursor && untaken(backlog).size > 0;) {
        const struct attempt *attempt = take(scheduler, backlog, &number);
        if (attempt && number > 0)
            SEND(scheduler, &attempt->worker->peer, piece_taken, .attempt = attempt->id,
                 .number = number);
    }
    if (backlog->taken >= backlog->pieces.size / 2) {
        bytes_consume(&backlog->pieces, backlog->taken);
        backlog->taken = 0;
    }
}

void followers_read(struct scheduler *scheduler, struct asker asker,
                    const struct msg_read_pieces *request)
{
    struct backlog *backlog = backlog_asked_for(scheduler, asker, request->job);
    if (!backlog)
        return;
    bool is_held = is_held_back(scheduler, backlog);
    confirm_up_to(scheduler, backlog, request->cursor);

    struct span page = untaken(backlog), rest = page;
    uint64_t count = 0;
    for (; rest.size > 0 && page.size - rest.size < PAGE_BYTES && !is_held; count++)
        span_skip(&rest, message_extent(rest));
    struct bytes out = {0};
    must(ENCODE(&out, piece_page, .cursor = backlog->cursor + count,
                .obstacle = is_held ? scheduler->recorder.problem : NULL) &&
         bytes_append(&out, page.data, page.size - rest.size));
    answer(scheduler, asker, bytes_span(&out));
    bytes_free(&out);
}

void followers_await(struct scheduler *scheduler, struct asker asker, uint64_t job)
{
    struct backlog *backlog = backlog_asked_for(scheduler, asker, job);
    if (!backlog)
        return;
    backlog->waiter = asker;
    wake_waiter(scheduler, backlog);
}
