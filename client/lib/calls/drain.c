/* The public call that drains a worker. The scheduler answers it once the worker has left. */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/request.h"

static bool drain_worker(treadle_client *client, const char *worker, int64_t timeout_ms,
                         struct error *err)
{
    if (!client_check(client, err) || !api_require(worker, "the worker's name", err) ||
        !api_check_worker_name(worker, err))
        return false;

    struct msg_drain message = {.worker = worker};
    treadle_future *answer = request_send_and_wait(client, MSG_drain, &message, &message.request,
                                                   api_deadline(timeout_ms), err);
    if (!answer) {
        if (err->status == TREADLE_TIMEOUT)
            error_set(err, TREADLE_TIMEOUT, "%s is still draining", worker);
        return false;
    }
    treadle_release(client, answer);
    return true;
}

treadle_status treadle_drain(treadle_client *client, const char *worker, int64_t timeout_ms)
{
    struct error err;
    return api_finish(drain_worker(client, worker, timeout_ms, &err), &err);
}
