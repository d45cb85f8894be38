/*
 * The public calls that copy the program's memory into the cluster. There are three ways. A small
 * value goes inline, in the `put` message. A larger one is uploaded to a worker while the caller
 * waits. With `keep_copy` it is copied instead, and the copy is uploaded in the background.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/request.h"
#include "client/lib/transfer/kept_copies.h"
#include "client/lib/transfer/put_op.h"
#include "client/lib/transfer/user_memory.h"
#include "proto/codec/layout.h"

enum {
    /* The replicas that protect a put in place of a copy for which there was no room. */
    FALLBACK_REPLICAS = 2
};

static treadle_future *put_inline(treadle_client *client, struct region from,
                                  struct msg_put message, struct error *err)
{
    char value[INLINE_LIMIT];
    if (from.size > 0 && !device_copy_now(from.gpu, value, from.data, from.size, err))
        return NULL;
    message.value = (struct span){value, from.size};
    return request_send(client, MSG_put, &message, &message.buffer, err);
}

static treadle_future *put_by_upload(treadle_client *client, struct region from,
                                     struct msg_put message, struct error *err)
{
    treadle_future *future = request_send(client, MSG_put, &message, &message.buffer, err);
    if (!future)
        return NULL;

    struct put_op put = {
        .op.client = client,
        .op.buffer = future->id,
        .op.state = &future->state,
        .op.future = future,
        .op.region = from,
        .layout = message.layout,
    };
    put_op_prepare(&put);
    struct transfer_op *op = &put.op;
    if (!transfer_ops_run(&op, 1, err)) {
        treadle_cancel(client, future);
        treadle_release(client, future);
        return NULL;
    }
    return future;
}

static treadle_future *put_region(treadle_client *client, struct region from, struct span layout,
                                  const treadle_put_options *options, struct error *err)
{
    struct msg_put message = {
        .size = from.size,
        .layout = layout,
        .worker = options->worker,
        .replicas = options->replicas,
    };
    if (from.size <= INLINE_LIMIT)
        return put_inline(client, from, message, err);

    if (options->keep_copy) {
        if (kept_copies_reserve(client, from.size))
            return kept_copies_put(client, from, message, err);
        if (message.replicas < FALLBACK_REPLICAS) {
            message.replicas = FALLBACK_REPLICAS;
            message.lacks_copy = true;
        }
    }
    return put_by_upload(client, from, message, err);
}

static bool put_memory(treadle_client *client, const void *data, size_t size,
                       const treadle_put_options *given, treadle_future **future, struct error *err)
{
    if (!client_check(client, err) || !api_require(future, "the place for the future", err))
        return false;
    *future = NULL;
    if (size > ALLOCATION_LIMIT)
        return fail(err, TREADLE_INVALID, "no worker can hold %zu bytes", size);

    treadle_put_options options;
    if (!api_read_struct(&options, sizeof options, given, "treadle_put_options", err) ||
        !api_check_worker_name(options.worker, err))
        return false;
    struct region from;
    if (!user_memory_locate(client, data, size, options.stream, &from, err))
        return false;
    if (options.replicas > REPLICA_LIMIT)
        return fail(err, TREADLE_INVALID, "a put may have %d replicas", REPLICA_LIMIT);

    struct bytes layout = {0};
    if (!options.layout || layout_encode(options.layout, size, &layout, err))
        *future = put_region(client, from, bytes_span(&layout), &options, err);
    bytes_free(&layout);
    return *future != NULL;
}

treadle_status treadle_put_with(treadle_client *client, const void *data, size_t size,
                                const treadle_put_options *options, treadle_future **future)
{
    struct error err;
    return api_finish(put_memory(client, data, size, options, future, &err), &err);
}

treadle_status treadle_put(treadle_client *client, const void *data, size_t size,
                           treadle_future **future)
{
    return treadle_put_with(client, data, size, NULL, future);
}
