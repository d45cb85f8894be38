/*
 * A small value rides inline. For a larger one the scheduler names a worker, the client offers it
 * the buffer, and the worker fetches that when it has room.
 */
#include "client/lib/transfer/put.h"
#include "proto/codec/layout.h"

struct upload {
    struct transfer transfer;
    struct list entry;
    struct loop *loop;
};

static uint64_t step(struct transfer_op *errand, uint64_t now)
{
    struct put *put = CONTAINER_OF(errand, struct put, errand);
    const treadle_future *future = &errand->seen;
    if (errand->failure.status)
        list_each(upload, &put->transfers, struct upload, entry)
            transfer_abort(&upload->transfer, &errand->failure);
    if (errand->failure.status || future->is_ready)
        return list_is_empty(&put->transfers) ? ERRAND_DONE : NEVER;
    if (!future->holder)
        return NEVER;

    if (put->sightings != future->sightings) {
        put->offer_at = now;
        errand->retries = (struct retry_state){0};
    }
    put->sightings = future->sightings;
    if (now >= put->offer_at) {
        struct error cause;
        struct msg_offer offer = {
            .buffer = future->id, .size = errand->region.size, .layout = put->layout};
        bool offered = exchange_offer(&future->client->io.exchange,
                                      holder_of(future->client, future->holder), &offer, &cause);
        put->offer_at = offered ? NEVER : transfer_op_retry(errand, &cause);
    }
    return put->offer_at;
}

void put_init(struct put *put, treadle_future *future, struct region from, struct span layout)
{
    *put =
        (struct put){.errand = {.step = step, .future = future, .region = from}, .layout = layout};
    list_init(&put->transfers);
}

/* NULL if the errand is a get. */
static struct put *as_put(struct transfer_op *errand)
{
    return errand->step == step ? CONTAINER_OF(errand, struct put, errand) : NULL;
}

void put_on_unlinked(struct exchange *exchange, uint64_t peer, const struct error *cause)
{
    list_each(errand, &client_of(exchange)->io.errands, struct transfer_op, entry)
        if (as_put(errand) && errand->seen.holder == peer && !errand->seen.is_ready)
            as_put(errand)->offer_at = transfer_op_retry(errand, cause);
}

/* ---- Serving the worker's fetch ---- */

/* The worker tells the scheduler how its fetch has gone, and a link's end comes as `unlinked`. */
static void on_ended(struct transfer *transfer, const struct error *failure)
{
    (void)transfer, (void)failure;
}

static void on_released(struct transfer *transfer)
{
    struct upload *upload = CONTAINER_OF(transfer, struct upload, transfer);
    loop_touch(upload->loop);
    list_remove(&upload->entry);
    free(upload);
}

static struct put *find_put(treadle_client *client, const struct msg_fetch *fetch)
{
    list_each(errand, &client->io.errands, struct transfer_op, entry)
        if (errand->future->id == fetch->buffer && !errand->failure.status &&
            range_fits(fetch->offset, fetch->size, errand->region.size))
            return as_put(errand);
    return NULL;
}

struct transfer *put_serve(struct exchange *exchange, const struct msg_fetch *fetch,
                           struct error *err)
{
    treadle_client *client = client_of(exchange);
    struct put *put = find_put(client, fetch);
    if (!put) {
        error_set(err, TREADLE_CANCELLED, "the client has given up that put");
        return NULL;
    }
    struct upload *upload = malloc(sizeof *upload);
    if (!upload) {
        (void)fail_memory(err);
        return NULL;
    }
    struct region part = put->errand.region;
    part.data += fetch->offset;
    part.size = fetch->size;
    *upload = (struct upload){{.region = part, .ended = on_ended, .released = on_released},
                              .loop = &client->io.loop};
    list_push_back(&put->transfers, &upload->entry);
    return &upload->transfer;
}

/* ---- The call ---- */

static bool send_buffer(treadle_client *client, struct region from, struct span layout,
                        const treadle_put_options *options, treadle_future **out, struct error *err)
{
    char value[INLINE_LIMIT];
    size_t inline_size = from.size <= INLINE_LIMIT ? from.size : 0;
    if (inline_size > 0 && !device_copy_now(from.gpu, value, from.data, inline_size, err))
        return false;

    struct msg_put message = {.size = from.size,
                              .layout = layout,
                              .value = {value, inline_size},
                              .worker = options->worker,
                              .replicas = options->replicas};
    if (options->keep_copy && from.size > INLINE_LIMIT) {
        if (copies_reserve(client, from.size))
            return (*out = copy_put(client, from, message, err)) != NULL;
        message.lacks_copy = message.replicas < 2;
        message.replicas = max_u64(message.replicas, 2);
    }
    treadle_future *future = future_request(client, MSG_put, &message, &message.buffer, err);
    if (!future)
        return false;

    struct put put;
    put_init(&put, future, from, layout);
    if (from.size > INLINE_LIMIT &&
        !transfer_ops_run(&(struct transfer_op *){&put.errand}, 1, err)) {
        treadle_cancel(client, future);
        treadle_release(client, future);
        return false;
    }
    *out = future;
    return true;
}

static bool put(treadle_client *client, const void *data, size_t size,
                const treadle_put_options *given, treadle_future **out, struct error *err)
{
    treadle_put_options options;
    struct region from;
    if (!check_client(client, err) || !require(out, "the place for the future", err))
        return false;
    *out = NULL;
    if (size > ALLOCATION_LIMIT)
        return fail(err, TREADLE_INVALID, "no worker can hold %zu bytes", size);
    if (!struct_read(&options, sizeof options, given, "treadle_put_options", err) ||
        !check_worker_name(options.worker, err) ||
        !region_find(client, data, size, options.stream, &from, err))
        return false;
    if (options.replicas > REPLICA_LIMIT)
        return fail(err, TREADLE_INVALID, "a put may have %d replicas", REPLICA_LIMIT);

    struct bytes layout = {0};
    bool ok = (!options.layout || layout_encode(options.layout, size, &layout, err)) &&
              send_buffer(client, from, bytes_span(&layout), &options, out, err);
    bytes_free(&layout);
    return ok;
}

treadle_status treadle_put_with(treadle_client *client, const void *data, size_t size,
                                const treadle_put_options *options, treadle_future **future)
{
    struct error err;
    return status_of(put(client, data, size, options, future, &err), &err);
}

treadle_status treadle_put(treadle_client *client, const void *data, size_t size,
                           treadle_future **future)
{
    return treadle_put_with(client, data, size, NULL, future);
}
