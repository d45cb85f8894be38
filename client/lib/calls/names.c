/*
 * The public calls for named buffers. The scheduler keeps the names, so each call is one request.
 * Deleting a name is a `publish` with no buffer.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"

enum {
    NO_BUFFER = 0
};

static bool check_arguments(const treadle_client *client, const char *name, struct error *err)
{
    return client_check(client, err) && api_check_name(name, "a buffer", err);
}

static bool set_name(treadle_client *client, const char *name, uint64_t buffer, uint64_t deadline,
                     struct error *err)
{
    struct msg_publish message = {.buffer = buffer, .name = name};
    treadle_future *answer =
        request_send_and_wait(client, MSG_publish, &message, &message.request, deadline, err);
    bool is_set = answer != NULL;
    treadle_release(client, answer);
    return is_set;
}

treadle_status treadle_publish(treadle_client *client, treadle_future *future, const char *name,
                               int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = api_deadline(timeout_ms);
    if (!check_arguments(client, name, &err) || !futures_check(client, &future, 1, &err))
        return api_finish(false, &err);
    if (!future_wait(future, deadline, &err))
        return api_finish(false, &err);
    return api_finish(set_name(client, name, future->id, deadline, &err), &err);
}

static uint64_t read_restart_count(treadle_client *client)
{
    client_lock(client);
    uint64_t count = client->restart_count;
    client_unlock(client);
    return count;
}

static bool delete_name(treadle_client *client, const char *name, uint64_t deadline,
                        struct error *err)
{
    uint64_t restarts_before = read_restart_count(client);
    if (set_name(client, name, NO_BUFFER, deadline, err))
        return true;
    /* A restart makes the request go out again, and the first may have deleted the name already. */
    return err->status == TREADLE_NOT_FOUND && read_restart_count(client) != restarts_before;
}

treadle_status treadle_unpublish(treadle_client *client, const char *name, int64_t timeout_ms)
{
    struct error err;
    if (!check_arguments(client, name, &err))
        return api_finish(false, &err);
    return api_finish(delete_name(client, name, api_deadline(timeout_ms), &err), &err);
}

/* The request's own future becomes the future of the named buffer. */
treadle_status treadle_lookup(treadle_client *client, const char *name, treadle_future **future,
                              int64_t timeout_ms)
{
    struct error err;
    if (!check_arguments(client, name, &err) ||
        !api_require(future, "the place for the future", &err))
        return api_finish(false, &err);

    struct msg_lookup message = {.name = name};
    *future = request_send_and_wait(client, MSG_lookup, &message, &message.request,
                                    api_deadline(timeout_ms), &err);
    return api_finish(*future != NULL, &err);
}
