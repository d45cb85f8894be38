/* The public calls that wait for futures, and that say what has become of them. */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/notices.h"
#include "client/lib/base/request.h"

#include <stdio.h>

/* Needs the lock. A failure is reported only once every future has ended. */
static bool await_all(treadle_future *const *futures, size_t count, uint64_t deadline,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!future_await_end(futures[i], deadline, err))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!future_check_failure(futures[i], err))
            return false;
    return true;
}

treadle_status treadle_wait_all(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = api_deadline(timeout_ms);
    if (!futures_check(client, futures, count, &err))
        return api_finish(false, &err);

    client_lock(client);
    bool ok = await_all(futures, count, deadline, &err);
    client_unlock(client);
    return api_finish(ok, &err);
}

/* Needs the lock. Returns `count` if none has ended. */
static size_t first_ended(treadle_future *const *futures, size_t count)
{
    size_t index = 0;
    while (index < count && !future_has_ended(futures[index]))
        index++;
    return index;
}

/* Needs the lock. */
static bool await_any(treadle_client *client, treadle_future *const *futures, size_t count,
                      uint64_t deadline, size_t *index, struct error *err)
{
    struct task_wait wait = {.patience = TASK_PATIENCE};
    size_t first = first_ended(futures, count);
    while (first == count && nesting_await_change(client, &wait, deadline))
        first = first_ended(futures, count);
    nesting_end_wait(client, &wait);
    if (first < count) {
        *index = first;
        return future_check_failure(futures[first], err);
    }
    error_set(err, TREADLE_TIMEOUT, "none of the %zu futures has finished yet", count);
    notices_explain_timeout(client, err);
    return false;
}

treadle_status treadle_wait_any(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms, size_t *index)
{
    struct error err;
    if (!futures_check(client, futures, count, &err) ||
        !api_require(index, "the place for the index", &err))
        return api_finish(false, &err);
    if (count == 0)
        return api_finish(fail(&err, TREADLE_INVALID, "there is no future to wait for"), &err);

    client_lock(client);
    bool ok = await_any(client, futures, count, api_deadline(timeout_ms), index, &err);
    client_unlock(client);
    return api_finish(ok, &err);
}

/* Needs the lock. Fills only the fields that the program's release of the struct has. */
static void fill_info(const treadle_future *future, treadle_info *info)
{
    treadle_info full = {
        .struct_size = info->struct_size,
        .size = future->size,
        .layout = future->layout,
    };
    if (future->failure) {
        full.failed_task = future->failure->task;
        full.failed_function = future->failure->function;
        full.failed_worker = future->failure->worker;
        full.message = future->failure->message;
        full.failed_rank = future->failure->rank;
        full.failed_ranks = future->failure->ranks;
    }
    memcpy(info, &full, min_u64(info->struct_size, sizeof full));
}

treadle_status treadle_describe(treadle_client *client, treadle_future *future, treadle_info *info,
                                int64_t timeout_ms)
{
    struct error err;
    if (!futures_check(client, &future, 1, &err) || !api_require(info, "the info", &err) ||
        !api_check_struct(info, "treadle_info", &err))
        return api_finish(false, &err);

    client_lock(client);
    bool ok = future_await_end(future, api_deadline(timeout_ms), &err) &&
              future_check_failure(future, &err);
    if (future_has_ended(future))
        fill_info(future, info);
    client_unlock(client);
    return api_finish(ok, &err);
}

treadle_status treadle_explain(treadle_client *client, treadle_future *future, char *text,
                               size_t capacity, int64_t timeout_ms)
{
    struct error err;
    if (!futures_check(client, &future, 1, &err) ||
        !api_require(text, "the place for the text", &err))
        return api_finish(false, &err);

    struct msg_explain message = {.buffer = future->id};
    treadle_future *answer = request_send_and_wait(client, MSG_explain, &message, &message.request,
                                                   api_deadline(timeout_ms), &err);
    if (!answer)
        return api_finish(false, &err);
    const char *sentence = answer->value ? answer->value : "";
    snprintf(text, capacity, "%.*s", (int)answer->size, sentence);
    treadle_release(client, answer);
    return TREADLE_OK;
}
