/* Calls that the scheduler answers. Each has a future of its own, which the answer ends. */
#include "client/lib/client.h"

#include <stdio.h>

treadle_future *send_request(treadle_client *client, enum message_type type, void *body,
                             uint64_t *request, struct error *err)
{
    if (!await_room(client, err) || !claim_ids(client, 1, request, err))
        return NULL;
    treadle_future *future = future_create(client, *request);
    if (future && message_encode(&client->outbox, type, body))
        return future;
    if (future)
        future_destroy(future);
    (void)fail_memory(err);
    return NULL;
}

treadle_future *future_request(treadle_client *client, enum message_type type, void *body,
                               uint64_t *request, struct error *err)
{
    lock(client);
    treadle_future *future = send_request(client, type, body, request, err);
    unlock_and_send(client);
    return future;
}

/* False if the scheduler has restarted before it came. */
static bool await_answer(const treadle_future *answer, uint64_t restarts, uint64_t deadline)
{
    treadle_client *client = answer->client;
    while (!answer->is_ready && !answer->failure && client->restarts == restarts &&
           await_change(client, deadline))
        continue;
    return answer->is_ready || answer->failure || client->restarts == restarts;
}

treadle_future *client_ask(treadle_client *client, enum message_type type, void *body,
                           uint64_t *request, uint64_t deadline, struct error *err)
{
    treadle_future *answer = NULL;
    for (bool is_settled = false; !is_settled;) {
        treadle_release(client, answer);
        lock(client);
        answer = send_request(client, type, body, request, err);
        io_wake(client);
        is_settled = !answer || await_answer(answer, client->restarts,
                                             max_u64(deadline, deadline_in(SHORTEST_ROUND_TRIP)));
        unlock(client);
    }
    if (!answer || future_wait(answer, 0, err))
        return answer;
    if (err->status == TREADLE_TIMEOUT)
        error_set(err, TREADLE_TIMEOUT, "the scheduler has not answered in time");
    treadle_release(client, answer);
    return NULL;
}

bool client_send(treadle_client *client, struct span messages, struct error *err)
{
    lock(client);
    bool ok = await_room(client, err) &&
              (bytes_append(&client->outbox, messages.data, messages.size) || fail_memory(err));
    unlock_and_send(client);
    return ok;
}

treadle_status treadle_explain(treadle_client *client, treadle_future *future, char *text,
                               size_t capacity, int64_t timeout_ms)
{
    struct error err;
    treadle_future *answer = NULL;
    if (check_futures(client, &future, 1, &err) && require(text, "the place for the text", &err)) {
        struct msg_explain message = {.buffer = future->id};
        answer = client_ask(client, MSG_explain, &message, &message.request,
                            deadline_of(timeout_ms), &err);
    }
    if (!answer)
        return status_of(false, &err);
    snprintf(text, capacity, "%.*s", (int)answer->size, answer->value ? (char *)answer->value : "");
    treadle_release(client, answer);
    return TREADLE_OK;
}

treadle_status treadle_drain(treadle_client *client, const char *worker, int64_t timeout_ms)
{
    struct error err;
    struct msg_drain message = {.worker = worker};
    treadle_future *answer = NULL;
    bool has_left = check_client(client, &err) && require(worker, "the worker's name", &err) &&
                    check_worker_name(worker, &err) &&
                    (answer = client_ask(client, MSG_drain, &message, &message.request,
                                         deadline_of(timeout_ms), &err));
    if (!has_left && err.status == TREADLE_TIMEOUT)
        error_set(&err, TREADLE_TIMEOUT, "%s is still draining", worker);
    treadle_release(client, answer);
    return status_of(has_left, &err);
}

/* ---- Named buffers ---- */

static bool check_name(const treadle_client *client, const char *name, struct error *err)
{
    return check_client(client, err) && check_label(name, "a buffer", err);
}

static bool set_name(treadle_client *client, const char *name, uint64_t buffer, uint64_t deadline,
                     struct error *err)
{
    struct msg_publish message = {.buffer = buffer, .name = name};
    treadle_future *answer =
        client_ask(client, MSG_publish, &message, &message.request, deadline, err);
    bool is_set = answer != NULL;
    treadle_release(client, answer);
    return is_set;
}

treadle_status treadle_publish(treadle_client *client, treadle_future *future, const char *name,
                               int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = deadline_of(timeout_ms);
    return status_of(check_name(client, name, &err) && check_futures(client, &future, 1, &err) &&
                         future_wait(future, deadline, &err) &&
                         set_name(client, name, future->id, deadline, &err),
                     &err);
}

static uint64_t restart_count(treadle_client *client)
{
    lock(client);
    uint64_t count = client->restarts;
    unlock(client);
    return count;
}

/* A request that a restart has made it repeat may find that the first has done the work. */
static bool delete_name(treadle_client *client, const char *name, uint64_t deadline,
                        struct error *err)
{
    uint64_t restarts = restart_count(client);
    return set_name(client, name, 0, deadline, err) ||
           (err->status == TREADLE_NOT_FOUND && restart_count(client) != restarts);
}

treadle_status treadle_unpublish(treadle_client *client, const char *name, int64_t timeout_ms)
{
    struct error err;
    return status_of(check_name(client, name, &err) &&
                         delete_name(client, name, deadline_of(timeout_ms), &err),
                     &err);
}

treadle_status treadle_lookup(treadle_client *client, const char *name, treadle_future **future,
                              int64_t timeout_ms)
{
    struct error err;
    struct msg_lookup message = {.name = name};
    return status_of(check_name(client, name, &err) &&
                         require(future, "the place for the future", &err) &&
                         (*future = client_ask(client, MSG_lookup, &message, &message.request,
                                               deadline_of(timeout_ms), &err)),
                     &err);
}
