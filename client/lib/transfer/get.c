/* If a fetch fails, the scheduler is asked where the buffer is now, and it is fetched again. */
#include "client/lib/transfer/transfer_op.h"

enum {
    BATCH_LIMIT = 64 /* gets that one call has under way: each turn of the loop looks at them all */
};

struct get {
    struct transfer_op errand;
    struct transfer transfer;
    uint64_t offset;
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

/* ---- On the I/O thread ---- */

static void on_ended(struct transfer *transfer, const struct error *failure)
{
    struct get *get = CONTAINER_OF(transfer, struct get, transfer);
    get->state = failure ? GET_RETRYING : GET_FETCHED;
    if (failure)
        get->retry_at = transfer_op_retry(&get->errand, failure);
}

static void on_released(struct transfer *transfer)
{
    struct get *get = CONTAINER_OF(transfer, struct get, transfer);
    get->is_touching = false;
    loop_touch(&get->errand.seen.client->io.loop);
}

static bool delegate(struct transfer *transfer, struct delivery *delivery)
{
    return transfer_op_delegate(&CONTAINER_OF(transfer, struct get, transfer)->errand, delivery);
}

static void fetch(struct get *get)
{
    const treadle_future *future = &get->errand.seen;
    get->state = GET_FETCHING;
    get->is_touching = true;
    get->transfer = (struct transfer){get->errand.region, on_ended, on_released, delegate};
    exchange_fetch(&future->client->io.exchange, holder_of(future->client, future->holder),
                   future->stored_as, get->offset, &get->transfer);
}

static void locate(struct get *get)
{
    const treadle_future *future = &get->errand.seen;
    get->state = GET_LOCATING;
    get->stale_sightings = future->sightings;
    if (!ENCODE(&future->client->io.outbox, locate, .buffer = future->id))
        (void)fail_memory(&get->errand.failure);
}

static uint64_t step(struct transfer_op *errand, uint64_t now)
{
    struct get *get = CONTAINER_OF(errand, struct get, errand);
    if (errand->seen.value && !get->is_touching && get->state != GET_FETCHED)
        return ERRAND_DONE;
    if (get->state == GET_FETCHED)
        errand->failure.status = TREADLE_OK; /* whatever has happened to the buffer since */
    else if (now >= errand->deadline && !errand->failure.status)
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
    return get->state == GET_RETRYING ? min_u64(get->retry_at, errand->deadline) : errand->deadline;
}

/* ---- On the program's thread ---- */

/* NULL unless it has come inline. */
static const char *value_of(const treadle_future *future)
{
    lock(future->client);
    const char *value = future->value;
    unlock(future->client);
    return value;
}

static bool await_part(treadle_client *client, const treadle_part *part, uint64_t deadline,
                       struct error *err)
{
    treadle_future *future = part->future;
    if (!check_futures(client, &future, 1, err) || !future_wait(future, deadline, err))
        return false;
    if (!range_fits(part->offset, part->size, future->size))
        return fail(err, TREADLE_INVALID, "#%lu has %lu bytes, so not %zu from offset %zu",
                    treadle_id(future), future->size, part->size, part->offset);
    return part->size == 0 || require(part->out, "the memory", err);
}

static bool prepare(struct get *get, const treadle_part *part, uint64_t deadline, struct error *err)
{
    *get = (struct get){{step, part->future, .deadline = deadline}, .offset = part->offset};
    return region_find(part->future->client, part->out, part->size, part->stream,
                       &get->errand.region, err);
}

static bool run_batch(struct get *gets, size_t count, struct error *err)
{
    struct transfer_op *errands[BATCH_LIMIT];
    size_t transfer_op_count = 0;
    for (struct get *get = gets; get < gets + count; get++)
        if (get->errand.region.size > 0 && !value_of(get->errand.future))
            errands[transfer_op_count++] = &get->errand;
    if (transfer_op_count > 0 && !transfer_ops_run(errands, transfer_op_count, err))
        return false;

    for (struct get *get = gets; get < gets + count; get++) {
        struct region to = get->errand.region;
        if (to.size > 0 && get->state != GET_FETCHED &&
            !device_copy_now(to.gpu, to.data, value_of(get->errand.future) + get->offset, to.size,
                             err))
            return false;
    }
    return true;
}

/* A part that has a ferry ends its batch. It fills PCIe alone, and its stages take GPU memory. */
static bool copy_parts(const treadle_part *parts, size_t count, uint64_t deadline,
                       struct error *err)
{
    struct get *gets = malloc(min_u64(count, BATCH_LIMIT) * sizeof *gets);
    bool ok = gets || fail_memory(err);
    deadline = max_u64(deadline, deadline_in(SHORTEST_ROUND_TRIP));
    for (size_t i = 0, batched = 0; ok && i < count; i++) {
        struct get *get = &gets[batched++];
        ok = prepare(get, &parts[i], deadline, err);
        if (ok && (get->errand.region.ferry || batched == BATCH_LIMIT || i + 1 == count)) {
            ok = run_batch(gets, batched, err);
            batched = 0;
        }
    }
    free(gets);
    return ok;
}

static bool get_one(treadle_client *client, const treadle_part *part, uint64_t deadline,
                    struct error *err)
{
    return await_part(client, part, deadline, err) && copy_parts(part, 1, deadline, err);
}

treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = deadline_of(timeout_ms);
    bool ok = check_futures(client, &future, 1, &err) && future_wait(future, deadline, &err) &&
              (future->size <= capacity ||
               fail(&err, TREADLE_INVALID, "#%lu has %lu bytes, but there is room for only %zu",
                    treadle_id(future), future->size, capacity)) &&
              get_one(client, &TREADLE_PART(future, out, future->size), deadline, &err);
    return status_of(ok, &err);
}

treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options, int64_t timeout_ms)
{
    struct error err;
    treadle_get_options chosen;
    bool ok = struct_read(&chosen, sizeof chosen, options, "treadle_get_options", &err) &&
              get_one(client, &TREADLE_PART(future, out, size, chosen.offset, chosen.stream),
                      deadline_of(timeout_ms), &err);
    return status_of(ok, &err);
}

static bool get_many(treadle_client *client, const treadle_part *given, treadle_part *parts,
                     size_t count, uint64_t deadline, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!struct_read(&parts[i], sizeof *parts, (const char *)given + i * given->struct_size,
                         "treadle_part", err) ||
            !await_part(client, &parts[i], deadline, err))
            return fail_within(err, "cannot get part %zu of %zu", i + 1, count);
    return copy_parts(parts, count, deadline, err);
}

treadle_status treadle_get_many(treadle_client *client, const treadle_part *parts, size_t count,
                                int64_t timeout_ms)
{
    struct error err;
    if (count == 0)
        return TREADLE_OK;
    treadle_part *copies = calloc(count, sizeof *copies);
    bool ok = require(parts, "the list of parts", &err) && (copies || fail_memory(&err)) &&
              get_many(client, parts, copies, count, deadline_of(timeout_ms), &err);
    free(copies);
    return status_of(ok, &err);
}
