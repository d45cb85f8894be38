#include "client/lib/client.h"
#include "proto/codec/layout.h"

#include <stdio.h>

enum {
    RELEASES_PER_MESSAGE = 4096
};

/* ---- Records ---- */

static void failure_release(treadle_client *client, struct failure *failure)
{
    if (failure && failure != &client->the_end && --failure->references == 0)
        free(failure);
}

treadle_future *future_create(treadle_client *client, uint64_t id)
{
    treadle_future *future = malloc(sizeof *future);
    if (!future || !id_map_put(&client->futures, id, future)) {
        free(future);
        return NULL;
    }
    *future = (treadle_future){.client = client, .id = id};
    return future;
}

static void future_free(treadle_future *future)
{
    failure_release(future->client, future->failure);
    free(future->value);
    free(future->layout);
    free(future);
}

void future_destroy(treadle_future *future)
{
    id_map_remove(&future->client->futures, future->id);
    future_free(future);
}

void futures_free(treadle_client *client)
{
    id_map_each(future, &client->futures, treadle_future)
        future_free(future);
    id_map_free(&client->futures);
    for (size_t i = 0; i < COUNT_OF(client->last_failures); i++)
        failure_release(client, client->last_failures[i]);
}

bool check_futures(const treadle_client *client, treadle_future *const *futures, size_t count,
                   struct error *err)
{
    if (!check_client(client, err) || (count > 0 && !require(futures, "the list of futures", err)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!futures[i] || futures[i]->client != client || futures[i]->is_claim)
            return fail(err, TREADLE_INVALID, "future %zu of %zu is %s", i + 1, count,
                        !futures[i]            ? "NULL"
                        : futures[i]->is_claim ? "a lock's"
                                               : "another client's");
    return true;
}

uint64_t treadle_id(const treadle_future *future)
{
    return future ? local_part_of_id(future->id) : 0;
}

/* ---- Outcomes ---- */

static bool has_ended(const treadle_future *future)
{
    return future->is_ready || future->failure;
}

static void tell_watcher(treadle_future *future)
{
    if (future->is_watched && has_ended(future)) {
        future->is_watched = false;
        future->next_ended = future->client->ended;
        future->client->ended = future;
    }
}

void future_watch(treadle_future *future)
{
    future->is_watched = true;
    tell_watcher(future);
}

bool future_on_ready(treadle_client *client, const struct msg_ready *ready, struct error *err)
{
    treadle_future *future = id_map_get(&client->futures, ready->buffer);
    if (!future)
        return true;
    future->holder = ready->holder;
    future->stored_as = ready->stored_as ? ready->stored_as : ready->buffer;
    future->sightings++;
    if (future->is_ready && ready->size != future->size)
        return future_on_failed(
            client,
            &(struct msg_failed){
                .buffer = ready->buffer,
                .status = TREADLE_LOST,
                .function = "",
                .worker = "",
                .message = "the data was lost, and running its task again has given another size"},
            err);

    if (!future->is_ready && ready->layout.size > 0 &&
        !(future->layout = layout_decode(ready->layout, err)))
        return false;
    /* What was on a GPU may come inline, once a cpu worker has made it again. */
    if (!future->value && ready->size > 0 && ready->value.size == ready->size) {
        future->value = malloc(ready->size);
        if (!future->value)
            return fail_memory(err);
        memcpy(future->value, ready->value.data, ready->size);
    }
    if (!future->is_ready)
        future->size = ready->size;
    future->is_ready = true;
    tell_watcher(future);
    return true;
}

static struct failure *failure_create(const struct msg_failed *failed)
{
    struct failure *failure =
        malloc(sizeof *failure + strlen(failed->function) + strlen(failed->worker) +
               strlen(failed->message) + 3 + failed->detail.size);
    if (!failure)
        return NULL;
    char *function = (char *)(failure + 1);
    char *worker = stpcpy(function, failed->function) + 1;
    char *message = stpcpy(worker, failed->worker) + 1;
    char *detail = stpcpy(message, failed->message) + 1;
    if (failed->detail.size > 0)
        memcpy(detail, failed->detail.data, failed->detail.size);
    *failure = (struct failure){
        1,       failure_status(failed->status), local_part_of_id(failed->task), function, worker,
        message, {detail, failed->detail.size}};
    return failure;
}

/* The dependents of a failed task come in a run, which may be millions long. */
static struct failure *failure_for(treadle_client *client, const struct msg_failed *failed)
{
    bool has_detail = failed->detail.size > 0;
    for (size_t i = has_detail; i < COUNT_OF(client->last_failures); i++) {
        struct failure *last = client->last_failures[i];
        if (last && last->task == local_part_of_id(failed->task) &&
            strcmp(last->worker, failed->worker) == 0 &&
            strcmp(last->message, failed->message) == 0)
            return last;
    }
    failure_release(client, client->last_failures[has_detail]);
    return client->last_failures[has_detail] = failure_create(failed);
}

bool future_on_failed(treadle_client *client, const struct msg_failed *failed, struct error *err)
{
    struct failure *failure = failure_for(client, failed);
    treadle_future *future = id_map_get(&client->futures, failed->buffer);
    if (failure && future && !future->failure) {
        future->failure = failure;
        failure->references++;
        tell_watcher(future);
    }
    return failure || fail_memory(err);
}

void futures_on_session_end(treadle_client *client)
{
    client->the_end = (struct failure){.status = client->ending.status,
                                       .function = "",
                                       .worker = "",
                                       .message = client->ending.message};
    id_map_each(future, &client->futures, treadle_future) {
        if (!has_ended(future))
            future->failure = &client->the_end;
        tell_watcher(future);
    }
}

bool future_check(const treadle_future *future, struct error *err)
{
    const struct failure *failure = future->failure;
    if (!failure)
        return true;
    error_set(err, failure->status, "%s", failure->message);
    if (!failure->task)
        return false;

    const char *fate = failure->status == TREADLE_CANCELLED ? "was stopped"
                       : failure->status == TREADLE_LOST    ? "was lost"
                                                            : "failed";
    const char *on = *failure->worker ? " on worker " : "";
    if (!*failure->function)
        return fail_within(err, "put #%lu %s%s%s", failure->task, fate, on, failure->worker);
    return fail_within(err, "task \"%s\" (#%lu) %s%s%s", failure->function, failure->task, fate, on,
                       failure->worker);
}

/* ---- Waiting ---- */

static bool await_end(treadle_future *future, uint64_t deadline, struct error *err)
{
    while (!has_ended(future))
        if (!await_change(future->client, deadline))
            return fail(err, TREADLE_TIMEOUT, "#%lu has not finished yet", treadle_id(future)) ||
                   notice_explain_timeout(future->client, err);
    return true;
}

bool future_wait(treadle_future *future, uint64_t deadline, struct error *err)
{
    lock(future->client);
    bool is_ready = await_end(future, deadline, err) && future_check(future, err);
    unlock(future->client);
    return is_ready;
}

treadle_status treadle_wait_all(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = deadline_of(timeout_ms);
    bool ok = check_futures(client, futures, count, &err);
    if (ok) {
        lock(client);
        for (size_t i = 0; ok && i < count; i++)
            ok = await_end(futures[i], deadline, &err);
        for (size_t i = 0; ok && i < count; i++)
            ok = future_check(futures[i], &err);
        unlock(client);
    }
    return status_of(ok, &err);
}

static bool await_any(treadle_client *client, treadle_future *const *futures, size_t count,
                      uint64_t deadline, size_t *index, struct error *err)
{
    do {
        for (size_t i = 0; i < count; i++) {
            if (has_ended(futures[i])) {
                *index = i;
                return future_check(futures[i], err);
            }
        }
    } while (await_change(client, deadline));
    return fail(err, TREADLE_TIMEOUT, "none of the %zu futures has finished yet", count) ||
           notice_explain_timeout(client, err);
}

treadle_status treadle_wait_any(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms, size_t *index)
{
    struct error err;
    bool ok = check_futures(client, futures, count, &err) &&
              require(index, "the place for the index", &err) &&
              (count > 0 || fail(&err, TREADLE_INVALID, "there is no future to wait for"));
    if (ok) {
        lock(client);
        ok = await_any(client, futures, count, deadline_of(timeout_ms), index, &err);
        unlock(client);
    }
    return status_of(ok, &err);
}

static treadle_info info_of(const treadle_future *future, size_t struct_size)
{
    treadle_info info = {struct_size, .size = future->size, .layout = future->layout};
    if (future->failure) {
        info.failed_task = future->failure->task;
        info.failed_function = future->failure->function;
        info.failed_worker = future->failure->worker;
        info.message = future->failure->message;
    }
    return info;
}

treadle_status treadle_describe(treadle_client *client, treadle_future *future, treadle_info *info,
                                int64_t timeout_ms)
{
    struct error err;
    bool ok = check_futures(client, &future, 1, &err) && require(info, "the info", &err) &&
              struct_check(info, "treadle_info", &err);
    if (ok) {
        lock(client);
        ok = await_end(future, deadline_of(timeout_ms), &err) && future_check(future, &err);
        treadle_info ours = info_of(future, info->struct_size);
        if (has_ended(future))
            memcpy(info, &ours, min_u64(info->struct_size, sizeof ours));
        unlock(client);
    }
    return status_of(ok, &err);
}

/* ---- Giving up ---- */

treadle_status treadle_cancel(treadle_client *client, treadle_future *future)
{
    struct error err;
    bool ok = check_futures(client, &future, 1, &err);
    if (ok) {
        lock(client);
        ok = has_ended(future) || ENCODE(&client->outbox, cancel, .buffer = future->id) ||
             fail_memory(&err);
        unlock_and_send(client);
    }
    return status_of(ok, &err);
}

void treadle_release_many(treadle_client *client, treadle_future *const *futures, size_t count)
{
    if (!client || !futures || is_inherited(client))
        return;
    lock(client);
    for (size_t i = 0; i < count; i++) {
        /* Without memory to say so, the future lasts until the client disconnects. */
        if (futures[i] && futures[i]->client == client &&
            vec_push(&client->releases, futures[i]->id))
            future_destroy(futures[i]);
    }
    unlock_and_send(client);
}

bool futures_encode_releases(treadle_client *client)
{
    size_t start = client->outbox.size;
    for (size_t at = 0; at < client->releases.count; at += RELEASES_PER_MESSAGE) {
        if (!ENCODE(&client->outbox, release,
                    .buffers = {client->releases.items + at,
                                min_u64(client->releases.count - at, RELEASES_PER_MESSAGE)})) {
            client->outbox.size = start;
            return false;
        }
    }
    client->releases.count = 0;
    return true;
}

void treadle_release(treadle_client *client, treadle_future *future)
{
    treadle_release_many(client, &future, 1);
}
