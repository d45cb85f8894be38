/*
 * The I/O thread. It runs an event loop, in which the uplink and the exchange call the handlers
 * below. At the end of every turn, on_turn_end() takes what the program threads have left for it,
 * steps the transfer ops, and sends all that the turn has produced in one batch.
 */
#include "client/lib/io_thread.h"

#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/inbox.h"
#include "client/lib/transfer/put_op.h"
#include "client/lib/transfer/transfer_op.h"
#include "proto/messages/ids.h"

#include <errno.h>
#include <signal.h>

enum {
    SCHEDULER_PEER = 0 /* the id by which a report on a link names the scheduler */
};

/* The caller must not hold the lock, which on_session_ended() takes. */
static void end_session_for_lack_of_memory(struct io *io)
{
    struct error reason;
    (void)fail_memory(&reason);
    uplink_end(&io->uplink, &reason);
}

/* Tells the scheduler which transport a new link uses, for treadle_inspect(). */
static void report_link(struct io *io, uint64_t peer, const struct link *link)
{
    if (!link_encode_report(link, peer, &io->outbox))
        end_session_for_lack_of_memory(io);
}

/* ---- Events of the session with the scheduler ---- */

static treadle_client *client_of_uplink(struct uplink *uplink)
{
    return CONTAINER_OF(uplink, treadle_client, io.uplink);
}

static void on_scheduler_linked(struct uplink *uplink, const struct link *link)
{
    treadle_client *client = client_of_uplink(uplink);
    report_link(&client->io, SCHEDULER_PEER, link);
    client_lock(client);
    if (!client->last_id)
        client->last_id = id_for(client->io.node.id, 0);
    client_unlock_and_notify(client);
}

static bool on_messages(struct uplink *uplink, struct span messages, struct error *err)
{
    treadle_client *client = client_of_uplink(uplink);
    client_lock(client);
    bool ok = inbox_on_messages(client, messages, err);
    client_unlock_and_notify(client);
    return ok;
}

static void on_scheduler_restarted(struct uplink *uplink)
{
    treadle_client *client = client_of_uplink(uplink);
    struct error err;
    client_lock(client);
    bool ok = inbox_on_restart(client, uplink->incarnation, &err);
    client_unlock_and_notify(client);
    if (!ok)
        uplink_end(uplink, &err);
}

static void on_session_ended(struct uplink *uplink, const struct error *reason)
{
    treadle_client *client = client_of_uplink(uplink);
    loop_note_activity(&client->io.loop); /* the next turn aborts the transfer ops */
    client_lock(client);
    inbox_on_session_end(client, reason);
    client_unlock_and_notify(client);
}

static const struct uplink_events uplink_events = {
    .up = on_scheduler_linked,
    .messages = on_messages,
    .restarted = on_scheduler_restarted,
    .ended = on_session_ended,
};

/* ---- Events of the links to workers ---- */

static treadle_client *client_of_exchange(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, treadle_client, io.exchange);
}

static void on_worker_linked(struct exchange *exchange, uint64_t worker, const struct link *link)
{
    report_link(&client_of_exchange(exchange)->io, worker, link);
}

static struct transfer *on_fetch(struct exchange *exchange, const struct msg_fetch *fetch,
                                 struct error *err)
{
    return put_op_serve(client_of_exchange(exchange), fetch, err);
}

static void on_worker_unlinked(struct exchange *exchange, uint64_t worker,
                               const struct error *cause)
{
    put_op_on_unlinked(client_of_exchange(exchange), worker, cause);
}

static const struct exchange_events exchange_events = {
    .linked = on_worker_linked,
    .serve = on_fetch,
    .unlinked = on_worker_unlinked,
};

/* ---- The end of a turn ---- */

/*
 * Needs the lock. Moves the program threads' messages to the I/O thread's outbox, and returns false
 * if memory runs out. Releases can safely go last, since no later message can name their buffers.
 */
static bool take_messages(treadle_client *client)
{
    struct io *io = &client->io;
    bool ok = futures_encode_releases(client) &&
              bytes_append(&io->outbox, client->outbox.data, client->outbox.size);
    bytes_clear(&client->outbox);
    client->backlog = io->uplink.session.backlog + io->outbox.size;
    return ok;
}

/* Takes the program threads' messages, their new transfer ops, and their requests to stop. */
static void take_work(treadle_client *client)
{
    struct io *io = &client->io;
    client_lock(client);
    bool was_backlogged = client_is_backlogged(client);
    bool took_messages = take_messages(client);
    transfer_ops_take_new(client);
    io->is_stopping = client->should_stop;
    bool should_hang_up = client->should_hang_up;
    if (was_backlogged && !client_is_backlogged(client))
        client_unlock_and_notify(client);
    else
        client_unlock(client);

    if (!took_messages)
        end_session_for_lack_of_memory(io);
    if (should_hang_up) {
        struct error reason;
        error_set(&reason, TREADLE_CANCELLED, "the client has been closed");
        uplink_end(&io->uplink, &reason);
    }
}

static void on_turn_end(struct loop *loop)
{
    treadle_client *client = CONTAINER_OF(loop, treadle_client, io.loop);
    struct io *io = &client->io;
    if (io->is_stopping)
        return;

    take_work(client);
    transfer_ops_step(client);
    exchange_flush(&io->exchange);
    uplink_flush(&io->uplink, &io->outbox);
    if (io->is_stopping)
        uv_stop(&loop->uv);
}

/* ---- The thread ---- */

static void *thread_main(void *argument)
{
    treadle_client *client = argument;
    struct io *io = &client->io;
    pthread_setname_np(pthread_self(), "treadle-io");
    transfer_ops_attach(client);
    node_init(&io->node, &io->loop, PROGRAM_CLIENT, &client->settings, NULL);
    io->node.defers_ucx = client->nesting.parent && client->settings.transport == TRANSPORT_AUTO;
    exchange_init(&io->exchange, &io->node, &exchange_events, &io->uplink.route.address);
    uplink_start(&io->uplink, &io->node, &uplink_events);

    uv_run(&io->loop.uv, UV_RUN_DEFAULT);

    struct error reason;
    error_set(&reason, TREADLE_CANCELLED, "the client has disconnected");
    uplink_stop(&io->uplink);
    node_close_links(&io->node, &reason);
    exchange_free(&io->exchange);
    node_free(&io->node);
    uplink_free(&io->uplink);
    return NULL;
}

/*
 * The new thread has signals blocked, so that they go to the program's own threads. The signals for
 * faults stay open, so that a crash here still reaches the program's handler. Returns an errno.
 */
static int create_thread(treadle_client *client)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    sigset_t previous;
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int code = pthread_create(&client->io_thread, NULL, thread_main, client);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return code;
}

bool io_thread_start(treadle_client *client, struct error *err)
{
    if (!io_open(&client->io, client->settings.spin, on_turn_end, err))
        return false;
    int code = create_thread(client);
    if (code != 0) {
        io_close(&client->io);
        errno = code;
        return fail_errno(err, "cannot start the client's thread");
    }
    return true;
}

void io_thread_stop(treadle_client *client)
{
    if (!io_disable_wakeups(&client->io))
        return;
    client_lock(client);
    client->should_stop = true;
    client_unlock(client);
    io_wake_to_stop(&client->io);
    pthread_join(client->io_thread, NULL);
    io_close(&client->io);
}
