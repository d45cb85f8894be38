#include "client/lib/client.h"
#include "common/device/cuda.h"
#include "common/os/countdown.h"
#include "common/os/spin.h"

#define INTERRUPT_INTERVAL (50 * MILLISECOND)

/* ---- Under the lock ---- */

void unlock_and_send(treadle_client *client)
{
    unlock(client);
    io_wake(client);
}

void unlock_and_wake(treadle_client *client)
{
    client->change_count++;
    unlock(client);
    pthread_cond_broadcast(&client->changed);
}

static bool spin_for_change(treadle_client *client, uint64_t deadline)
{
    uint64_t seen = client->change_count;
    unlock(client);
    while (client->change_count == seen && uv_hrtime() < deadline)
        spin_yield();
    lock(client);
    return client->change_count != seen;
}

static bool poll_for_interrupt(treadle_client *client)
{
    client->interrupter.next_poll = NEVER; /* a signal's handler may itself wait */
    unlock(client);
    bool is_interrupted = client->interrupter.is_interrupted();
    lock(client);
    client->interrupter.next_poll = is_interrupted ? 0 : deadline_in(INTERRUPT_INTERVAL);
    return is_interrupted;
}

/*
 * The time for which the program is suspended does not count. A wait is many calls with one
 * deadline, so each thread remembers what has become of its latest.
 */
static struct countdown *countdown_to(uint64_t deadline, uint64_t now)
{
    static _Thread_local uint64_t latest;
    static _Thread_local struct countdown countdown;
    if (deadline != latest)
        countdown = (struct countdown){deadline, now};
    latest = deadline;
    return &countdown;
}

bool await_change(treadle_client *client, uint64_t deadline)
{
    uint64_t now = uv_hrtime();
    uint64_t spin = client->io.loop.spin;
    struct countdown *countdown = countdown_to(deadline, now);
    if (countdown_has_ended(countdown, now))
        return false;
    deadline = countdown_next_check(countdown);
    const struct interrupter *interrupter = &client->interrupter;
    if (interrupter->is_interrupted && pthread_equal(interrupter->thread, pthread_self())) {
        if (now >= interrupter->next_poll)
            return !poll_for_interrupt(client);
        deadline = min_u64(deadline, interrupter->next_poll);
    }
    if (spin > 0 && spin_is_welcome(now) &&
        spin_for_change(client, min_u64(time_after(now, spin), deadline)))
        return true;
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    pthread_cond_clockwait(&client->changed, &client->lock, CLOCK_MONOTONIC, &until);
    return true;
}

bool check_session(const treadle_client *client, struct error *err)
{
    if (client->ending.status != TREADLE_OK)
        *err = client->ending;
    return client->ending.status == TREADLE_OK;
}

bool await_room(treadle_client *client, struct error *err)
{
    while (client->outbox.size + client->backlog > BACKLOG_LIMIT && !client->ending.status) {
        if (client->journal_problem)
            return fail(err, TREADLE_SYSTEM, "it is refused: %s", client->journal_problem);
        if (!await_change(client, NEVER))
            return fail(err, TREADLE_CANCELLED, "interrupted");
    }
    return check_session(client, err);
}

bool claim_ids(treadle_client *client, uint64_t count, uint64_t *first, struct error *err)
{
    if (owner_of_id(client->last_id + count) != owner_of_id(client->last_id))
        return fail(err, TREADLE_UNSUPPORTED, "the client has used all its ids: connect again");
    *first = client->last_id + 1;
    client->last_id += count;
    return true;
}

/* ---- Connecting and disconnecting ---- */

static void destroy(treadle_client *client)
{
    records_free(client);
    vec_each(gpu, &client->gpus)
        device_close(*gpu);
    vec_free(&client->gpus);
    bytes_free(&client->outbox);
    cuda_probe_close(client->probe);
    settings_free(&client->settings);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static bool load_settings(struct settings *settings, const treadle_options *given,
                          struct error *err)
{
    treadle_options options;
    if (!struct_read(&options, sizeof options, given, "treadle_options", err))
        return false;
    struct setting_override overrides[] = {
        {"config", options.config},       {"cluster-file", options.cluster_file},
        {"transport", options.transport}, {"connect-timeout", options.connect_timeout},
        {"name", options.name},           {"interface", options.interface},
    };
    return settings_load(settings, PROGRAM_CLIENT, overrides, COUNT_OF(overrides), err);
}

static bool await_session(treadle_client *client, struct error *err)
{
    lock(client);
    while (!client->last_id && !client->ending.status && await_change(client, NEVER))
        continue;
    bool ok = check_session(client, err) &&
              (client->last_id || fail(err, TREADLE_CANCELLED, "interrupted"));
    unlock(client);
    return ok;
}

bool connect_client(const treadle_options *options, struct interrupter interrupter,
                    treadle_client **out, struct error *err)
{
    if (!require(out, "the place for the client", err))
        return false;
    *out = NULL;
    treadle_client *client = calloc(1, sizeof *client);
    if (!client)
        return fail_memory(err);
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    records_init(client);
    client->interrupter = interrupter;
    client->probe = cuda_probe_open();

    if (!load_settings(&client->settings, options, err) || !io_start(client, err)) {
        destroy(client);
        return false;
    }
    if (!await_session(client, err)) {
        treadle_disconnect(client);
        return false;
    }
    *out = client;
    return true;
}

treadle_status treadle_connect(const treadle_options *options, treadle_client **client)
{
    struct error err;
    return status_of(connect_client(options, (struct interrupter){0}, client, &err), &err);
}

void treadle_disconnect(treadle_client *client)
{
    if (!client || is_inherited(client))
        return;
    io_stop(client);
    destroy(client);
}
