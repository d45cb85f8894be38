/*
 * The public call that takes one of the cluster's named locks. A claim on such a lock is a future,
 * which becomes ready when the scheduler grants the lock. Releasing the future withdraws the claim,
 * or unlocks.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"

/* Needs the client's lock. */
static treadle_future *enqueue_claim(treadle_client *client, struct msg_lock message,
                                     struct error *err)
{
    /* A release that has yet to be sent may unlock this very name, so it must go first. */
    if (!futures_encode_releases(client)) {
        (void)fail_memory(err);
        return NULL;
    }
    treadle_future *claim = request_enqueue(client, MSG_lock, &message, &message.request, err);
    if (claim)
        claim->is_lock_claim = true;
    return claim;
}

/* Returns a claim that has been granted. Otherwise withdraws the claim, and returns NULL. */
static treadle_future *claim_and_wait(treadle_client *client, struct msg_lock message,
                                      uint64_t deadline, struct error *err)
{
    client_lock(client);
    treadle_future *claim = enqueue_claim(client, message, err);
    client_unlock_and_send(client);
    if (!claim)
        return NULL;
    if (future_wait(claim, deadline, err))
        return claim;

    treadle_release(client, claim);
    if (err->status == TREADLE_TIMEOUT)
        error_set(err, TREADLE_TIMEOUT, "the lock '%s' has not come free in time", message.name);
    return NULL;
}

/* Takes the lock only if it is free. The scheduler answers either way. */
static treadle_future *try_lock(treadle_client *client, const char *name, struct error *err)
{
    struct msg_lock message = {.name = name, .is_try = true};
    return claim_and_wait(client, message, deadline_in(ROUND_TRIP_TIMEOUT), err);
}

static treadle_future *acquire_lock(treadle_client *client, const char *name, int64_t timeout_ms,
                                    struct error *err)
{
    if (timeout_ms == 0)
        return try_lock(client, name, err);

    uint64_t deadline = api_deadline(timeout_ms);
    bool is_short = deadline < deadline_in(ROUND_TRIP_TIMEOUT);
    treadle_future *held = claim_and_wait(client, (struct msg_lock){.name = name}, deadline, err);
    if (held)
        return held;

    /*
     * A short wait may have ended before the scheduler could grant even a free lock, so it is
     * followed by a try. An interrupt also gives TREADLE_TIMEOUT, but before the deadline.
     */
    bool has_timed_out = err->status == TREADLE_TIMEOUT && uv_hrtime() >= deadline;
    if (is_short && has_timed_out)
        return try_lock(client, name, err);
    return NULL;
}

treadle_status treadle_lock(treadle_client *client, const char *name, int64_t timeout_ms,
                            treadle_future **held)
{
    struct error err;
    if (!api_require(held, "the place for the future", &err))
        return api_finish(false, &err);
    *held = NULL;
    if (!client_check(client, &err) || !api_check_name(name, "a lock", &err))
        return api_finish(false, &err);

    *held = acquire_lock(client, name, timeout_ms, &err);
    return api_finish(*held != NULL, &err);
}
