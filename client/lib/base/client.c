/*
 * The client's record, and how program threads wait on it.
 *
 * All waits share one condition variable. A thread spins briefly before it sleeps, because waking a
 * sleeping thread can take longer than a task. It also sleeps only for a short while at a time if
 * it has a deadline or an interrupter, so that it notices a suspension of the process or an
 * interrupt.
 */
#include "client/lib/base/client.h"

#include "client/lib/base/api.h"
#include "common/os/countdown.h"
#include "common/os/spin.h"
#include "proto/messages/ids.h"
#include "proto/messages/limits.h"

#define INTERRUPT_POLL_INTERVAL (50 * MILLISECOND)

/* ---- Forks ---- */

/*
 * How many forks have led to this process since the first client was created. It changes only in a
 * new child, which has a single thread, so it needs no lock.
 */
static unsigned fork_depth;

static void on_fork_in_child(void)
{
    fork_depth++;
}

static void start_counting_forks(void)
{
    pthread_atfork(NULL, NULL, on_fork_in_child);
}

bool client_is_inherited(const treadle_client *client)
{
    return client->fork_depth != fork_depth;
}

bool client_check(const treadle_client *client, struct error *err)
{
    if (!api_require(client, "the client", err))
        return false;
    if (client_is_inherited(client))
        return fail(err, TREADLE_INVALID, "a forked process cannot use its parent's client");
    return true;
}

/* ---- The record ---- */

treadle_client *client_new(struct interrupter interrupter)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_counting_forks);

    treadle_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    client->fork_depth = fork_depth;
    client->interrupter = interrupter;
    return client;
}

void client_free(treadle_client *client)
{
    free(client->journal_problem);
    bytes_free(&client->outbox);
    settings_free(&client->settings);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

/* ---- The lock ---- */

void client_unlock_and_send(treadle_client *client)
{
    client_unlock(client);
    io_wake(&client->io);
}

void client_unlock_and_notify(treadle_client *client)
{
    client->change_count++;
    client_unlock(client);
    pthread_cond_broadcast(&client->changed);
}

/* ---- Waiting ---- */

/* Polls without the lock, and returns whether a change came before the deadline. */
static bool spin_for_change(treadle_client *client, uint64_t deadline)
{
    uint64_t seen = client->change_count;
    client_unlock(client);
    while (client->change_count == seen && uv_hrtime() < deadline)
        spin_yield();
    client_lock(client);
    return client->change_count != seen;
}

/* Calls the interrupter without the lock, and returns whether the wait must end. */
static bool poll_for_interrupt(treadle_client *client)
{
    /* The call runs Python's signal handlers. If one of them waits, that wait must not poll. */
    client->interrupter.next_poll = NEVER;
    client_unlock(client);
    bool is_interrupted = client->interrupter.is_interrupted();
    client_lock(client);
    client->interrupter.next_poll = is_interrupted ? 0 : deadline_in(INTERRUPT_POLL_INTERVAL);
    return is_interrupted;
}

/*
 * The calling thread's countdown to `deadline`. One wait is many calls with the same deadline, and
 * the countdown must last through them all to add up the time for which the process was suspended.
 */
static struct countdown *countdown_to(uint64_t deadline, uint64_t now)
{
    static _Thread_local uint64_t latest_deadline;
    static _Thread_local struct countdown countdown;
    if (deadline != latest_deadline)
        countdown = (struct countdown){.deadline = deadline, .checked_at = now};
    latest_deadline = deadline;
    return &countdown;
}

bool client_await_change(treadle_client *client, uint64_t deadline)
{
    uint64_t now = uv_hrtime();
    struct countdown *countdown = countdown_to(deadline, now);
    if (countdown_check_expired(countdown, now))
        return false;
    uint64_t wake_at = countdown_next_check(countdown);

    const struct interrupter *interrupter = &client->interrupter;
    if (interrupter->is_interrupted && pthread_equal(interrupter->thread, pthread_self())) {
        if (now >= interrupter->next_poll)
            return !poll_for_interrupt(client);
        wake_at = min_u64(wake_at, interrupter->next_poll);
    }

    uint64_t spin = client->io.loop.spin; /* which never changes, so any thread may read it */
    bool should_spin = spin > 0 && spin_is_allowed(now);
    if (should_spin && spin_for_change(client, min_u64(time_after(now, spin), wake_at)))
        return true;

    struct timespec until = {(time_t)(wake_at / SECOND), (long)(wake_at % SECOND)};
    pthread_cond_clockwait(&client->changed, &client->lock, CLOCK_MONOTONIC, &until);
    return true;
}

void client_await_change_uninterruptibly(treadle_client *client)
{
    pthread_cond_wait(&client->changed, &client->lock);
}

bool client_await_room(treadle_client *client, struct error *err)
{
    while (client_is_backlogged(client) && !client_has_ended(client)) {
        if (client->journal_problem)
            return fail(err, TREADLE_SYSTEM, "it is refused: %s", client->journal_problem);
        if (!client_await_change(client, NEVER))
            return fail(err, TREADLE_CANCELLED, "interrupted");
    }
    return client_check_session(client, err) && nesting_announce(client, err);
}

/* ---- The session ---- */

bool client_check_session(const treadle_client *client, struct error *err)
{
    if (!client_has_ended(client))
        return true;
    *err = client->end_reason;
    return false;
}

bool client_allocate_ids(treadle_client *client, uint64_t count, uint64_t *first, struct error *err)
{
    if (owner_of_id(client->last_id + count) != owner_of_id(client->last_id))
        return fail(err, TREADLE_UNSUPPORTED, "the client has used all its ids: connect again");
    *first = client->last_id + 1;
    client->last_id += count;
    return true;
}

bool client_set_journal_problem(treadle_client *client, const char *problem, struct error *err)
{
    free(client->journal_problem);
    client->journal_problem = NULL;
    if (!*problem)
        return true;
    client->journal_problem = strdup(problem);
    return client->journal_problem || fail_memory(err);
}

bool client_send(treadle_client *client, struct span messages, struct error *err)
{
    client_lock(client);
    bool ok = client_await_room(client, err);
    if (ok && !bytes_append(&client->outbox, messages.data, messages.size))
        ok = fail_memory(err);
    client_unlock_and_send(client);
    return ok;
}
