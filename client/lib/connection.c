/* Puts a client together from its modules, starts its I/O thread, and takes it apart again. */
#include "client/lib/connection.h"

#include "client/lib/base/api.h"
#include "client/lib/base/future.h"
#include "client/lib/base/notices.h"
#include "client/lib/base/request.h"
#include "client/lib/calls/inspection.h"
#include "client/lib/code/function.h"
#include "client/lib/io_thread.h"
#include "client/lib/transfer/kept_copies.h"
#include "client/lib/transfer/transfer_op.h"
#include "client/lib/transfer/user_memory.h"
#include "common/config/settings.h"

#include <limits.h>
#include <stdlib.h>

static bool init_modules(treadle_client *client, struct error *err)
{
    bool ok = futures_init(client) && notices_init(client) && functions_init(client) &&
              user_memory_init(client) && transfer_ops_init(client) && kept_copies_init(client) &&
              inspection_init(client);
    return ok || fail_memory(err);
}

/* This also serves after init_modules() has failed: a module that has no state frees nothing. */
static void destroy_client(treadle_client *client)
{
    if (client->nesting.is_nested)
        client->nesting.parent->remove_listener(client->nesting.parent, &client->nesting.listener);
    inspection_free(client);
    kept_copies_free(client);
    transfer_ops_free(client);
    user_memory_free(client);
    functions_free(client);
    notices_free(client);
    futures_free(client);
    client_free(client);
}

/* ---- Clients of tasks ---- */

/*
 * The task's end must not overtake what its client has sent. The scheduler would take the parent
 * for one that has crashed, and might end an actor whose handle is still on its way.
 */
static void on_parent_return(struct parent_listener *listener, enum parent_event event)
{
    treadle_client *client = CONTAINER_OF(listener, treadle_client, nesting.listener);
    struct nesting *nesting = &client->nesting;
    client_lock(client);
    bool has_sent = nesting->has_sent;
    nesting->has_sent = false;
    nesting->polling = (struct polling){0};
    if (has_sent && event != PARENT_GOES_ON &&
        ENCODE(&client->outbox, unnest, .has_failed = event == PARENT_FAILED))
        nesting->task.attempt = 0;
    client_unlock(client);
    if (!has_sent)
        return;

    struct msg_barrier barrier = {.request = 0};
    struct error ignored; /* if the session has ended, so have the subtasks */
    treadle_release(client, request_send_and_wait(client, MSG_barrier, &barrier, &barrier.request,
                                                  NEVER, &ignored));
}

static void adopt_parent(treadle_client *client, treadle_parent *parent)
{
    char path[PATH_MAX];
    client->nesting = (struct nesting){
        .parent = parent,
        .is_nested = parent && parent->cluster_file &&
                     realpath(client->settings.cluster_file, path) &&
                     strcmp(path, parent->cluster_file) == 0,
        .listener = {.on_return = on_parent_return},
    };
    if (client->nesting.is_nested)
        parent->add_listener(parent, &client->nesting.listener);
}

/* ---- Connecting ---- */

static bool apply_options(treadle_client *client, const treadle_options *given, struct error *err)
{
    treadle_options options;
    if (!api_read_struct(&options, sizeof options, given, "treadle_options", err))
        return false;
    struct setting_override overrides[] = {
        {"config", options.config},       {"cluster-file", options.cluster_file},
        {"transport", options.transport}, {"connect-timeout", options.connect_timeout},
        {"name", options.name},           {"interface", options.interface},
    };
    if (!settings_load(&client->settings, PROGRAM_CLIENT, overrides, COUNT_OF(overrides), err))
        return false;
    adopt_parent(client, options.parent);
    return true;
}

/* Waits until the I/O thread has connected or has given up. That thread keeps the timeout. */
static bool await_session(treadle_client *client, struct error *err)
{
    client_lock(client);
    while (!client->last_id && !client_has_ended(client))
        if (!client_await_change(client, NEVER))
            break;
    bool ok = client_check_session(client, err);
    if (ok && !client->last_id)
        ok = fail(err, TREADLE_CANCELLED, "interrupted");
    client_unlock(client);
    return ok;
}

bool connection_open(const treadle_options *options, struct interrupter interrupter,
                     treadle_client **client, struct error *err)
{
    if (!api_require(client, "the place for the client", err))
        return false;
    *client = NULL;
    treadle_client *new_client = client_new(interrupter);
    if (!new_client)
        return fail_memory(err);

    if (!init_modules(new_client, err) || !apply_options(new_client, options, err) ||
        !io_thread_start(new_client, err)) {
        destroy_client(new_client);
        return false;
    }
    if (!await_session(new_client, err)) {
        treadle_disconnect(new_client);
        return false;
    }
    *client = new_client;
    return true;
}

treadle_status treadle_connect(const treadle_options *options, treadle_client **client)
{
    struct error err;
    struct interrupter no_interrupter = {0};
    return api_finish(connection_open(options, no_interrupter, client, &err), &err);
}

/* ---- Ending ---- */

void connection_hang_up(treadle_client *client)
{
    client_lock(client);
    client->should_hang_up = true;
    io_wake(&client->io);
    while (!client_has_ended(client))
        client_await_change_uninterruptibly(client);
    bool has_waiters = transfer_ops_have_waiters(client);
    client_unlock(client);

    /* Waiters need the I/O thread to abort their ops, so it runs until treadle_disconnect(). */
    if (has_waiters)
        return;
    io_thread_stop(client);
    client_lock(client);
    kept_copies_clear(client);
    client_unlock(client);
}

void treadle_disconnect(treadle_client *client)
{
    if (!client || client_is_inherited(client))
        return;
    io_thread_stop(client);
    destroy_client(client);
}
