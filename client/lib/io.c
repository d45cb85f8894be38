#include "client/lib/transfer/transfer_op.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

static treadle_client *client_of_uplink(struct uplink *uplink)
{
    return CONTAINER_OF(uplink, treadle_client, io.uplink);
}

struct holder holder_of(const treadle_client *client, uint64_t worker)
{
    const char *address = map_get(&client->io.addresses, worker);
    return (struct holder){worker, address ? address : ""};
}

/* ---- Events ---- */

static bool on_messages(struct uplink *uplink, struct span messages, struct error *err)
{
    treadle_client *client = client_of_uplink(uplink);
    lock(client);
    bool ok = message_each(&client->io.decoder, messages, inbox_on_message, client, err);
    unlock_and_wake(client);
    return ok;
}

static void on_linked(struct exchange *exchange, uint64_t peer, const struct link *link)
{
    struct error err;
    struct io *io = &client_of(exchange)->io;
    if (!link_encode_report(link, peer, &io->outbox) && !fail_memory(&err))
        uplink_end(&io->uplink, &err);
}

static void on_up(struct uplink *uplink, const struct link *link)
{
    treadle_client *client = client_of_uplink(uplink);
    on_linked(&client->io.exchange, 0, link);
    lock(client);
    if (!client->last_id)
        client->last_id = client->io.node.id << LOCAL_ID_BITS;
    unlock_and_wake(client);
}

static void on_ended(struct uplink *uplink, const struct error *cause)
{
    treadle_client *client = client_of_uplink(uplink);
    loop_touch(&client->io.loop);
    lock(client);
    client->ending = *cause;
    inbox_on_session_end(client);
    unlock_and_wake(client);
}

static void on_restarted(struct uplink *uplink)
{
    treadle_client *client = client_of_uplink(uplink);
    struct error err;
    lock(client);
    bool ok = inbox_on_restart(client, uplink->incarnation);
    unlock_and_wake(client);
    if (!ok && !fail_memory(&err))
        uplink_end(uplink, &err);
}

static void on_bell(uv_async_t *bell)
{
    loop_touch(&CONTAINER_OF(bell, treadle_client, bell)->io.loop);
}

/* ---- Turns ---- */

/* Releases go last: nothing that was said after one can name its buffer. */
static bool take_messages(treadle_client *client)
{
    bool ok = futures_encode_releases(client) &&
              bytes_append(&client->io.outbox, client->outbox.data, client->outbox.size);
    bytes_clear(&client->outbox);
    return ok;
}

static void flush(struct loop *loop)
{
    treadle_client *client = CONTAINER_OF(loop, treadle_client, io.loop);
    struct io *io = &client->io;
    if (io->is_stopping)
        return;

    lock(client);
    bool was_full = client->outbox.size + client->backlog > BACKLOG_LIMIT;
    bool ok = take_messages(client);
    client->backlog = io->uplink.session.backlog + io->outbox.size;
    list_append_all(&io->errands, &client->new_errands);
    io->is_stopping = client->wants_to_stop;
    bool hangs_up = client->wants_to_hang_up;
    if (was_full && client->backlog <= BACKLOG_LIMIT)
        unlock_and_wake(client);
    else
        unlock(client);

    struct error err;
    if (!ok && !fail_memory(&err))
        uplink_end(&io->uplink, &err);
    if (hangs_up && !fail(&err, TREADLE_CANCELLED, "the client has been closed"))
        uplink_end(&io->uplink, &err);
    transfer_ops_step(client);
    exchange_flush(&io->exchange);
    uplink_flush(&io->uplink, &io->outbox);
    if (io->is_stopping)
        uv_stop(&loop->uv);
}

/* ---- The thread ---- */

static void *run(void *argument)
{
    static const struct uplink_events uplink_events = {on_up, on_messages, on_ended, on_restarted};
    static const struct exchange_events exchange_events = {
        .serve = put_serve, .linked = on_linked, .unlinked = put_on_unlinked};
    treadle_client *client = argument;
    struct io *io = &client->io;
    pthread_setname_np(pthread_self(), "treadle-io");
    list_init(&io->errands);
    uv_timer_init(&io->loop.uv, &io->timer);
    node_init(&io->node, &io->loop, PROGRAM_CLIENT, &client->settings, NULL);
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

/* The program's signals are for its own threads. A fault still reaches its handler. */
static int start_thread(treadle_client *client)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int code = pthread_create(&client->thread, NULL, run, client);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

bool io_start(treadle_client *client, struct error *err)
{
    struct loop *loop = &client->io.loop;
    if (!loop_init(loop, client->settings.spin, flush, err))
        return false;
    int code = -uv_async_init(&loop->uv, &client->bell, on_bell);
    if (code == 0 && (code = start_thread(client)) == 0)
        return true;
    loop_close(loop);
    errno = code;
    return fail_errno(err, "cannot start the client's thread");
}

void io_wake(treadle_client *client)
{
    client->ringer_count++;
    if (!client->is_stopped)
        uv_async_send(&client->bell);
    client->ringer_count--;
}

void io_stop(treadle_client *client)
{
    struct io *io = &client->io;
    if (atomic_exchange(&client->is_stopped, true))
        return;
    while (client->ringer_count > 0)
        sched_yield();
    lock(client);
    client->wants_to_stop = true;
    unlock(client);
    uv_async_send(&client->bell);
    pthread_join(client->thread, NULL);

    loop_close(&io->loop);
    map_each(address, &io->addresses, char)
        free(address);
    map_free(&io->addresses);
    bytes_free(&io->outbox);
    bytes_free(&io->report);
    decoder_free(&io->decoder);
}
