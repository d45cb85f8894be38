/* A claim to a lock is a future, which is ready once it holds it, and is withdrawn by release. */
#include "client/lib/client.h"

/* With the lock. A release that came earlier may be of this very lock, so it goes first. */
static treadle_future *send_claim(treadle_client *client, struct msg_lock message,
                                  struct error *err)
{
    if (!futures_encode_releases(client) && !fail_memory(err))
        return NULL;
    treadle_future *claim = send_request(client, MSG_lock, &message, &message.request, err);
    if (claim)
        claim->is_claim = true;
    return claim;
}

static treadle_future *await_grant(treadle_client *client, struct msg_lock message,
                                   uint64_t deadline, struct error *err)
{
    lock(client);
    treadle_future *claim = send_claim(client, message, err);
    unlock_and_send(client);
    if (!claim || future_wait(claim, deadline, err))
        return claim;
    treadle_release(client, claim);
    if (err->status == TREADLE_TIMEOUT)
        error_set(err, TREADLE_TIMEOUT, "the lock '%s' has not come free in time", message.name);
    return NULL;
}

/* A wait that is too short for the scheduler to have answered ends with a try. */
static treadle_future *acquire(treadle_client *client, const char *name, int64_t timeout_ms,
                               struct error *err)
{
    if (timeout_ms != 0) {
        uint64_t deadline = deadline_of(timeout_ms);
        bool is_short = deadline < deadline_in(SHORTEST_ROUND_TRIP);
        treadle_future *held = await_grant(client, (struct msg_lock){.name = name}, deadline, err);
        if (held || !is_short || err->status != TREADLE_TIMEOUT || uv_hrtime() < deadline)
            return held;
    }
    return await_grant(client, (struct msg_lock){.name = name, .is_try = true},
                       deadline_in(SHORTEST_ROUND_TRIP), err);
}

treadle_status treadle_lock(treadle_client *client, const char *name, int64_t timeout_ms,
                            treadle_future **held)
{
    struct error err;
    if (!require(held, "the place for the future", &err))
        return status_of(false, &err);
    *held = NULL;
    return status_of(check_client(client, &err) && check_label(name, "a lock", &err) &&
                         (*held = acquire(client, name, timeout_ms, &err)),
                     &err);
}
