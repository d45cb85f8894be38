/* Puts a client together from its modules, starts its I/O thread, and takes it apart again. */
#include "client/lib/connection.h"

#include "client/lib/base/api.h"
#include "client/lib/base/future.h"
#include "client/lib/base/notices.h"
#include "client/lib/calls/inspection.h"
#include "client/lib/code/function.h"
#include "client/lib/io_thread.h"
#include "client/lib/transfer/kept_copies.h"
#include "client/lib/transfer/transfer_op.h"
#include "client/lib/transfer/user_memory.h"
#include "common/config/settings.h"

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
    inspection_free(client);
    kept_copies_free(client);
    transfer_ops_free(client);
    user_memory_free(client);
    functions_free(client);
    notices_free(client);
    futures_free(client);
    client_free(client);
}

/* ---- Connecting ---- */

static bool load_settings(struct settings *settings, const treadle_options *given,
                          struct error *err)
{
    treadle_options options;
    if (!api_read_struct(&options, sizeof options, given, "treadle_options", err))
        return false;
    struct setting_override overrides[] = {
        {"config", options.config},       {"cluster-file", options.cluster_file},
        {"transport", options.transport}, {"connect-timeout", options.connect_timeout},
        {"name", options.name},           {"interface", options.interface},
    };
    return settings_load(settings, PROGRAM_CLIENT, overrides, COUNT_OF(overrides), err);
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

    if (!init_modules(new_client, err) || !load_settings(&new_client->settings, options, err) ||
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
