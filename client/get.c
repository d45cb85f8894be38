/* If a fetch fails, the scheduler is asked where the buffer is now, and it is fetched again. */
#include "client/errand.h"

struct get {
    struct errand errand;
    struct transfer transfer;
    uint64_t offset, deadline;
    enum {
        GET_LOCATING,
        GET_FETCHING,
        GET_RETRYING,
        GET_FETCHED
    } state;
    bool is_touching; /* the region: from a fetch's start until it is released */
    uint32_t stale_sightings;
    uint64_t retry_at;
};

static void on_ended(struct transfer *transfer, const struct error *failure)
{
    struct get *get = CONTAINER_OF(transfer, struct get, transfer);
    get->state = failure ? GET_RETRYING : GET_FETCHED;
    if (failure)
        get->retry_at = errand_retry(&get->errand, failure);
}

static void on_released(struct transfer *transfer)
{
    struct get *get = CONTAINER_OF(transfer, struct get, transfer);
    get->is_touching = false;
    loop_touch(&get->errand.seen.client->io.loop);
}

static void fetch(struct get *get)
{
    const treadle_future *future = &get->errand.seen;
    get->state = GET_FETCHING;
    get->is_touching = true;
    get->transfer =
        (struct transfer){.region = get->errand.region, .ended = on_ended, .released = on_released};
    exchange_fetch(&future->client->io.exchange, holder_of(future->client, future->holder),
                   future->stored_as, get->offset, &get->transfer);
}

static void locate(struct get *get)
{
    const treadle_future *future = &get->errand.seen;
    get->state = GET_LOCATING;
    get->stale_sightings = future->sightings;
    if (!ENCODE(&future->client->io.outbox, locate, future->id))
        (void)fail_memory(&get->errand.failure);
}

static uint64_t step(struct errand *errand, uint64_t now)
{
    struct get *get = CONTAINER_OF(errand, struct get, errand);
    if (errand->seen.value && !get->is_touching && get->state != GET_FETCHED)
        return ERRAND_DONE;
    if (get->state == GET_FETCHED)
        errand->failure.status = TREADLE_OK; /* whatever has happened to the buffer since */
    else if (now >= get->deadline && !errand->failure.status)
        error_set(&errand->failure, TREADLE_TIMEOUT, "#%lu has not been copied in time",
                  treadle_id(errand->future));

    if (get->state == GET_RETRYING && now >= get->retry_at && !errand->failure.status)
        locate(get);
    if (errand->failure.status && get->state == GET_FETCHING)
        transfer_abort(&get->transfer, &errand->failure);
    if (errand->failure.status || get->state == GET_FETCHED)
        return get->is_touching ? NEVER : ERRAND_DONE;

    if (get->state == GET_LOCATING && !get->is_touching &&
        errand->seen.sightings != get->stale_sightings)
        fetch(get);
    return get->state == GET_RETRYING ? min_u64(get->retry_at, get->deadline) : get->deadline;
}

/* NULL unless it has come inline. */
static const char *value_of(const treadle_future *future)
{
    lock(future->client);
    const char *value = future->value;
    unlock(future->client);
    return value;
}

/* `size` is the room in `out` if the whole buffer is wanted. */
static bool get(treadle_client *client, treadle_future *future, void *out, size_t size,
                const treadle_get_options *given, bool is_whole, int64_t timeout_ms,
                struct error *err)
{
    uint64_t deadline = deadline_of(timeout_ms);
    treadle_get_options options;
    if (!check_futures(client, &future, 1, err) ||
        !struct_read(&options, sizeof options, given, "treadle_get_options", err))
        return false;
    if (!future_wait(future, deadline, err))
        return false;

    if (is_whole && size < future->size)
        return fail(err, TREADLE_INVALID, "#%lu has %lu bytes, but there is room for only %zu",
                    treadle_id(future), future->size, size);
    size = is_whole ? future->size : size;
    if (!range_fits(options.offset, size, future->size))
        return fail(err, TREADLE_INVALID, "#%lu has %lu bytes, so not %zu from offset %zu",
                    treadle_id(future), future->size, size, options.offset);

    struct region to;
    if (!region_find(client, out, size, options.stream, &to, err))
        return false;
    if (size == 0)
        return true;

    struct get request = {
        .errand = {.step = step, .future = future, .region = to},
        .offset = options.offset,
        .deadline = max_u64(deadline, deadline_in(SHORTEST_ROUND_TRIP)),
    };
    if (!value_of(future) && !errand_run(&request.errand, err))
        return false;
    return request.state == GET_FETCHED ||
           region_copy(to.gpu, out, value_of(future) + options.offset, size, err);
}

treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms)
{
    struct error err;
    return status_of(get(client, future, out, capacity, NULL, true, timeout_ms, &err), &err);
}

treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options, int64_t timeout_ms)
{
    struct error err;
    return status_of(get(client, future, out, size, options, false, timeout_ms, &err), &err);
}
