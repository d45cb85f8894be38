/*
 * treadle_inspect(), and the answers that it waits for. Only the latest answer is kept, still
 * encoded, and each waiting thread decodes a snapshot of its own from it. Requests are numbered,
 * and a thread accepts the answer to its own request or to any later one.
 */
#include "client/lib/calls/inspection.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/calls/cluster_snapshot.h"

/* How often the scheduler is asked again while too few workers have joined. */
#define POLL_INTERVAL (10 * MILLISECOND)

/* The lock guards all of this. */
struct inspection {
    uint64_t last_request;  /* the number of the latest request */
    uint64_t last_answered; /* the number of the request that `answer` is for */
    struct bytes answer;
    struct bytes partial_answer; /* the messages so far of the next answer */
};

bool inspection_init(treadle_client *client)
{
    client->inspection = calloc(1, sizeof *client->inspection);
    return client->inspection != NULL;
}

void inspection_free(treadle_client *client)
{
    if (!client->inspection)
        return;
    bytes_free(&client->inspection->answer);
    bytes_free(&client->inspection->partial_answer);
    free(client->inspection);
}

/* ---- On the I/O thread ---- */

bool inspection_on_part(treadle_client *client, enum message_type type, const void *body,
                        struct error *err)
{
    return message_encode(&client->inspection->partial_answer, type, body) || fail_memory(err);
}

bool inspection_on_end(treadle_client *client, const struct msg_inspected *inspected,
                       struct error *err)
{
    struct inspection *inspection = client->inspection;
    if (!inspection_on_part(client, MSG_inspected, inspected, err))
        return false;
    bytes_free(&inspection->answer);
    inspection->answer = inspection->partial_answer;
    inspection->partial_answer = (struct bytes){0};
    inspection->last_answered = inspected->request;
    return true;
}

bool inspection_on_restart(treadle_client *client)
{
    struct inspection *inspection = client->inspection;
    bytes_clear(&inspection->partial_answer);
    if (inspection->last_answered == inspection->last_request)
        return true;
    return ENCODE(&client->io.outbox, inspect, .request = inspection->last_request);
}

/* ---- On program threads, with the lock ---- */

static bool take_snapshot(treadle_client *client, uint64_t deadline, treadle_cluster **cluster,
                          struct error *err)
{
    struct inspection *inspection = client->inspection;
    uint64_t request = ++inspection->last_request;
    if (!ENCODE(&client->outbox, inspect, .request = request))
        return fail_memory(err);
    io_wake(&client->io);

    deadline = api_round_trip_deadline(deadline);
    while (inspection->last_answered < request) {
        if (!client_check_session(client, err))
            return false;
        if (!client_await_change(client, deadline))
            return fail(err, TREADLE_TIMEOUT, "the scheduler has not answered in time");
    }
    return cluster_snapshot_decode(bytes_span(&inspection->answer), cluster, err);
}

static bool await_workers(treadle_client *client, size_t min_workers, uint64_t deadline,
                          treadle_cluster **cluster, struct error *err)
{
    while (take_snapshot(client, deadline, cluster, err)) {
        size_t worker_count = (*cluster)->worker_count;
        if (worker_count >= min_workers)
            return true;
        treadle_cluster_free(*cluster);
        *cluster = NULL;
        if (uv_hrtime() >= deadline)
            return fail(err, TREADLE_TIMEOUT, "only %zu of %zu workers have joined", worker_count,
                        min_workers);

        uint64_t next_poll = min_u64(deadline, deadline_in(POLL_INTERVAL));
        while (client_await_change(client, next_poll))
            continue;
    }
    return false;
}

treadle_status treadle_inspect(treadle_client *client, size_t min_workers, int64_t timeout_ms,
                               treadle_cluster **cluster)
{
    struct error err;
    if (!client_check(client, &err) || !api_require(cluster, "the place for the snapshot", &err))
        return api_finish(false, &err);
    *cluster = NULL;

    client_lock(client);
    bool ok = await_workers(client, min_workers, api_deadline(timeout_ms), cluster, &err);
    client_unlock(client);
    return api_finish(ok, &err);
}
