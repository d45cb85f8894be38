/* Sends requests, and repeats those whose answers a restart of the scheduler may have lost. */
#include "client/lib/base/request.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"

treadle_future *request_enqueue(treadle_client *client, enum message_type type, void *body,
                                uint64_t *id_field, struct error *err)
{
    bool has_room =
        type == MSG_barrier ? client_check_session(client, err) : client_await_room(client, err);
    if (!has_room || !client_allocate_ids(client, 1, id_field, err))
        return NULL;
    treadle_future *future = future_create(client, *id_field);
    if (future && message_encode(&client->outbox, type, body))
        return future;

    if (future)
        future_destroy(future);
    (void)fail_memory(err);
    return NULL;
}

treadle_future *request_send(treadle_client *client, enum message_type type, void *body,
                             uint64_t *id_field, struct error *err)
{
    client_lock(client);
    treadle_future *future = request_enqueue(client, type, body, id_field, err);
    client_unlock_and_send(client);
    return future;
}

/* Needs the lock. Waits for the answer, the deadline or a restart, whichever comes first. */
static void await_answer(const treadle_future *answer, uint64_t restart_count, uint64_t deadline)
{
    treadle_client *client = answer->client;
    while (!future_has_ended(answer) && client->restart_count == restart_count)
        if (!client_await_change(client, deadline))
            return;
}

/* Returns the future of the last request that it sent, which may still be pending. */
static treadle_future *send_across_restarts(treadle_client *client, enum message_type type,
                                            void *body, uint64_t *id_field, uint64_t deadline,
                                            struct error *err)
{
    for (;;) {
        bool is_lost = false;
        client_lock(client);
        treadle_future *answer = request_enqueue(client, type, body, id_field, err);
        io_wake(&client->io);
        if (answer) {
            uint64_t restart_count = client->restart_count;
            await_answer(answer, restart_count, api_round_trip_deadline(deadline));
            is_lost = !future_has_ended(answer) && client->restart_count != restart_count;
        }
        client_unlock(client);
        if (!is_lost)
            return answer;
        treadle_release(client, answer);
    }
}

treadle_future *request_send_and_wait(treadle_client *client, enum message_type type, void *body,
                                      uint64_t *id_field, uint64_t deadline, struct error *err)
{
    treadle_future *answer = send_across_restarts(client, type, body, id_field, deadline, err);
    if (!answer)
        return NULL;
    if (future_wait(answer, 0, err))
        return answer;

    if (err->status == TREADLE_TIMEOUT)
        error_set(err, TREADLE_TIMEOUT, "the scheduler has not answered in time");
    treadle_release(client, answer);
    return NULL;
}
