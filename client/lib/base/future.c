/*
 * The life of a future: its creation, the scheduler's messages that end it, and its release.
 *
 * A release frees the future at once, but only notes its id. The I/O thread sends the ids of a
 * whole turn together, which costs far less than a message for each.
 */
#include "client/lib/base/future.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/notices.h"
#include "common/base/id_map.h"
#include "proto/codec/layout.h"
#include "proto/messages/ids.h"

enum {
    RELEASES_PER_MESSAGE = 4096
};

struct futures {
    struct id_map by_id;
    VEC(uint64_t) released_ids; /* which have yet to go into the outbox */
    treadle_future *ended;      /* the watched futures that have ended, the latest first */
    size_t watched_count;       /* of those that have not */
    struct first_cause_cache recent_causes;
    struct first_cause session_end; /* fails the futures that were pending when the session ended */
};

/* ---- Records ---- */

bool futures_init(treadle_client *client)
{
    client->futures = calloc(1, sizeof *client->futures);
    return client->futures != NULL;
}

static void free_future(treadle_future *future)
{
    first_cause_release(future->failure);
    free(future->value);
    free(future->layout);
    free(future);
}

void futures_free(treadle_client *client)
{
    struct futures *futures = client->futures;
    if (!futures)
        return;
    id_map_each(future, &futures->by_id, treadle_future)
        free_future(future);
    id_map_free(&futures->by_id);
    vec_free(&futures->released_ids);
    first_cause_cache_free(&futures->recent_causes);
    free(futures);
}

treadle_future *future_create(treadle_client *client, uint64_t id)
{
    treadle_future *future = malloc(sizeof *future);
    if (!future || !id_map_put(&client->futures->by_id, id, future)) {
        free(future);
        return NULL;
    }
    *future = (treadle_future){.client = client, .id = id};
    return future;
}

void future_destroy(treadle_future *future)
{
    id_map_remove(&future->client->futures->by_id, future->id);
    free_future(future);
}

static treadle_future *find_future(const treadle_client *client, uint64_t id)
{
    return id_map_get(&client->futures->by_id, id);
}

/* What is wrong with a future that a public call was given, or NULL if nothing is. */
static const char *defect_of(const treadle_client *client, const treadle_future *future)
{
    if (!future)
        return "NULL";
    if (future->is_lock_claim)
        return "a lock's";
    if (future->client != client)
        return "another client's";
    return NULL;
}

bool futures_check(const treadle_client *client, treadle_future *const *futures, size_t count,
                   struct error *err)
{
    if (!client_check(client, err))
        return false;
    if (count > 0 && !api_require(futures, "the list of futures", err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *defect = defect_of(client, futures[i]);
        if (defect)
            return fail(err, TREADLE_INVALID, "future %zu of %zu is %s", i + 1, count, defect);
    }
    return true;
}

uint64_t treadle_id(const treadle_future *future)
{
    return future ? local_part_of_id(future->id) : 0;
}

struct span future_inline_value(const treadle_future *future)
{
    client_lock(future->client);
    struct span value = {future->value, future->value ? future->size : 0};
    client_unlock(future->client);
    return value;
}

uint64_t future_stored_as(const treadle_future *future)
{
    client_lock(future->client);
    uint64_t id = future->state.stored_as;
    client_unlock(future->client);
    return id;
}

/* ---- Watching ---- */

static void list_if_watched_and_ended(treadle_future *future)
{
    if (!future->is_watched || !future_has_ended(future))
        return;
    struct futures *futures = future->client->futures;
    future->is_watched = false;
    futures->watched_count--;
    future->next_ended = futures->ended;
    futures->ended = future;
}

void future_watch(treadle_future *future)
{
    future->is_watched = true;
    future->client->futures->watched_count++;
    list_if_watched_and_ended(future);
}

bool futures_any_watched(const treadle_client *client)
{
    return client->futures->watched_count > 0;
}

bool futures_any_ended(const treadle_client *client)
{
    return client->futures->ended != NULL;
}

size_t futures_take_ended(treadle_client *client, treadle_future **ended, size_t capacity)
{
    struct futures *futures = client->futures;
    size_t count = 0;
    while (futures->ended && count < capacity) {
        ended[count++] = futures->ended;
        futures->ended = futures->ended->next_ended;
    }
    return count;
}

/* ---- The scheduler's messages ---- */

/* A future keeps its first failure. */
static void fail_future(treadle_future *future, struct first_cause *cause)
{
    if (future->failure)
        return;
    future->failure = first_cause_retain(cause);
    list_if_watched_and_ended(future);
}

bool futures_on_failed(treadle_client *client, const struct msg_failed *failed, struct error *err)
{
    /* Even if this future is gone, a later message may rely on the detail that this one has. */
    struct first_cause *cause = first_cause_intern(&client->futures->recent_causes, failed);
    if (!cause)
        return fail_memory(err);
    treadle_future *future = find_future(client, failed->buffer);
    if (future)
        fail_future(future, cause);
    return true;
}

/* The program may have sized its memory by the first result, so another size cannot replace it. */
static bool on_size_changed(treadle_future *future, struct error *err)
{
    struct msg_failed failed = {
        .buffer = future->id,
        .status = TREADLE_LOST,
        .function = "",
        .worker = "",
        .message = "the data was lost, and running its task again has given another size",
    };
    return futures_on_failed(future->client, &failed, err);
}

static bool store_inline_value(treadle_future *future, struct span value, struct error *err)
{
    future->value = malloc(value.size);
    if (!future->value)
        return fail_memory(err);
    memcpy(future->value, value.data, value.size);
    future->state.is_inline = true;
    return true;
}

/* A future gets another `ready` when its buffer has been located or made again. */
bool futures_on_ready(treadle_client *client, const struct msg_ready *ready, struct error *err)
{
    treadle_future *future = find_future(client, ready->buffer);
    if (!future)
        return true;
    struct buffer_state *state = &future->state;
    state->holder = ready->holder;
    state->stored_as = ready->stored_as ? ready->stored_as : ready->buffer;
    state->holder_version++;

    bool is_first = !state->is_ready;
    if (!is_first && ready->size != future->size)
        return on_size_changed(future, err);
    if (is_first && ready->layout.size > 0) {
        future->layout = layout_decode(ready->layout, err);
        if (!future->layout)
            return false;
    }

    /* A buffer that was on a GPU may come inline later, once a cpu worker has made it again. */
    bool has_value = ready->size > 0 && ready->value.size == ready->size;
    if (has_value && !future->value && !store_inline_value(future, ready->value, err))
        return false;

    if (is_first)
        future->size = ready->size;
    state->is_ready = true;
    list_if_watched_and_ended(future);
    return true;
}

bool futures_on_upload(treadle_client *client, const struct msg_upload *upload)
{
    treadle_future *future = find_future(client, upload->buffer);
    if (!future || future->state.is_ready)
        return false;
    future->state.holder = upload->holder;
    future->state.holder_version++;
    return true;
}

void futures_on_session_end(treadle_client *client)
{
    struct futures *futures = client->futures;
    futures->session_end = (struct first_cause){
        .reference_count = 1, /* never dropped, since this record is part of the table */
        .status = client->end_reason.status,
        .function = "",
        .worker = "",
        .message = client->end_reason.message,
    };
    id_map_each(future, &futures->by_id, treadle_future)
        if (!future_has_ended(future))
            fail_future(future, &futures->session_end);
}

/* ---- Waiting ---- */

bool future_check_failure(const treadle_future *future, struct error *err)
{
    if (!future->failure)
        return true;
    first_cause_describe(future->failure, err);
    return false;
}

bool future_await_end(treadle_future *future, uint64_t deadline, struct error *err)
{
    if (future_has_ended(future))
        return true;
    struct task_wait wait = {.patience = future->is_lock_claim ? LONG_PATIENCE : TASK_PATIENCE};
    while (nesting_await_change(future->client, &wait, deadline) && !future_has_ended(future))
        continue;
    nesting_end_wait(future->client, &wait);
    if (future_has_ended(future))
        return true;
    error_set(err, TREADLE_TIMEOUT, "#%lu has not finished yet", treadle_id(future));
    notices_explain_timeout(future->client, err);
    return false;
}

bool future_wait(treadle_future *future, uint64_t deadline, struct error *err)
{
    client_lock(future->client);
    bool is_ready = future_await_end(future, deadline, err) && future_check_failure(future, err);
    client_unlock(future->client);
    return is_ready;
}

/* ---- Cancelling and releasing ---- */

treadle_status treadle_cancel(treadle_client *client, treadle_future *future)
{
    struct error err;
    if (!futures_check(client, &future, 1, &err))
        return api_finish(false, &err);

    bool ok = true;
    client_lock(client);
    if (!future_has_ended(future) || future_is_handle(future))
        ok = ENCODE(&client->outbox, cancel, .buffer = future->id) || fail_memory(&err);
    client_unlock_and_send(client);
    return api_finish(ok, &err);
}

void treadle_release_many(treadle_client *client, treadle_future *const *futures, size_t count)
{
    if (!client || !futures || client_is_inherited(client))
        return;
    client_lock(client);
    for (size_t i = 0; i < count; i++) {
        treadle_future *future = futures[i];
        if (!future || future->client != client)
            continue;
        /* If there is no memory to note the id, the future lasts until the client disconnects. */
        if (vec_push(&client->futures->released_ids, future->id))
            future_destroy(future);
    }
    client_unlock_and_send(client);
}

void treadle_release(treadle_client *client, treadle_future *future)
{
    treadle_release_many(client, &future, 1);
}

bool futures_encode_releases(treadle_client *client)
{
    struct futures *futures = client->futures;
    size_t outbox_size = client->outbox.size;
    for (size_t start = 0; start < futures->released_ids.count; start += RELEASES_PER_MESSAGE) {
        size_t count = min_u64(futures->released_ids.count - start, RELEASES_PER_MESSAGE);
        struct numbers ids = {futures->released_ids.items + start, count};
        if (!ENCODE(&client->outbox, release, .buffers = ids)) {
            client->outbox.size = outbox_size;
            return false;
        }
    }
    futures->released_ids.count = 0;
    return true;
}
