/*
 * The public calls that copy buffers into the program's memory. A call first waits for its futures.
 * It then copies the parts in batches: a value that came inline is copied from its future, and any
 * other is fetched by the I/O thread.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/future.h"
#include "client/lib/transfer/get_op.h"
#include "client/lib/transfer/user_memory.h"

enum {
    /* How many fetches one call has under way. Every turn of the I/O thread steps them all. */
    BATCH_LIMIT = 64
};

/* Waits until the part's buffer exists, and checks that the part lies inside it. */
static bool await_part(treadle_client *client, const treadle_part *part, uint64_t deadline,
                       struct error *err)
{
    treadle_future *future = part->future;
    if (!futures_check(client, &future, 1, err) || !future_wait(future, deadline, err))
        return false;
    if (!range_fits(part->offset, part->size, future->size))
        return fail(err, TREADLE_INVALID, "#%lu has %lu bytes, so not %zu from offset %zu",
                    treadle_id(future), future->size, part->size, part->offset);
    return part->size == 0 || api_require(part->out, "the memory", err);
}

/* ---- Copying ---- */

/* A part that is being copied. */
struct batch_entry {
    const treadle_part *part;
    struct region to;
    bool has_op; /* an op is large, so it is set up only for a value that is not inline */
    struct get_op get;
};

static bool fetch_remote_values(struct batch_entry *batch, size_t count, uint64_t deadline,
                                struct error *err)
{
    struct transfer_op *ops[BATCH_LIMIT];
    size_t op_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct batch_entry *entry = &batch[i];
        const treadle_part *part = entry->part;
        entry->has_op = part->size > 0 && !future_inline_value(part->future).data;
        if (entry->has_op) {
            get_op_init(&entry->get, part->future, part->offset, entry->to, deadline);
            ops[op_count++] = &entry->get.op;
        }
    }
    return op_count == 0 || transfer_ops_run(ops, op_count, err);
}

/* Every part that has not been fetched has an inline value by now, or is empty. */
static bool copy_inline_values(const struct batch_entry *batch, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct batch_entry *entry = &batch[i];
        const treadle_part *part = entry->part;
        bool is_fetched = entry->has_op && entry->get.phase == GET_FETCHED;
        if (is_fetched || part->size == 0)
            continue;
        const char *value = future_inline_value(part->future).data;
        if (!device_copy_now(entry->to.gpu, part->out, value + part->offset, part->size, err))
            return false;
    }
    return true;
}

/* `batch` has room for the entries of one batch. */
static bool copy_in_batches(const treadle_part *parts, size_t count, struct batch_entry *batch,
                            uint64_t deadline, struct error *err)
{
    size_t batch_size = 0;
    for (size_t i = 0; i < count; i++) {
        const treadle_part *part = &parts[i];
        treadle_client *client = part->future->client;
        struct batch_entry *entry = &batch[batch_size++];
        entry->part = part;
        if (!user_memory_locate(client, part->out, part->size, part->stream, &entry->to, err))
            return false;

        /*
         * A batch has at most one part with a ferry. That part fills the PCIe link by itself, and
         * its staging buffers take GPU memory.
         */
        bool ends_batch = entry->to.ferry || batch_size == BATCH_LIMIT || i + 1 == count;
        if (!ends_batch)
            continue;
        if (!fetch_remote_values(batch, batch_size, deadline, err) ||
            !copy_inline_values(batch, batch_size, err))
            return false;
        batch_size = 0;
    }
    return true;
}

/* Each part must have passed await_part(). */
static bool copy_parts(const treadle_part *parts, size_t count, uint64_t deadline,
                       struct error *err)
{
    struct batch_entry *batch = malloc(min_u64(count, BATCH_LIMIT) * sizeof *batch);
    if (!batch)
        return fail_memory(err);
    bool ok = copy_in_batches(parts, count, batch, api_round_trip_deadline(deadline), err);
    free(batch);
    return ok;
}

/* ---- The calls ---- */

static bool get_part(treadle_client *client, const treadle_part *part, uint64_t deadline,
                     struct error *err)
{
    return await_part(client, part, deadline, err) && copy_parts(part, 1, deadline, err);
}

static bool get_whole(treadle_client *client, treadle_future *future, void *out, size_t capacity,
                      uint64_t deadline, struct error *err)
{
    if (!futures_check(client, &future, 1, err) || !future_wait(future, deadline, err))
        return false;
    if (future->size > capacity)
        return fail(err, TREADLE_INVALID, "#%lu has %lu bytes, but there is room for only %zu",
                    treadle_id(future), future->size, capacity);
    treadle_part whole = TREADLE_PART(.future = future, .out = out, .size = future->size);
    return get_part(client, &whole, deadline, err);
}

treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms)
{
    struct error err;
    uint64_t deadline = api_deadline(timeout_ms);
    return api_finish(get_whole(client, future, out, capacity, deadline, &err), &err);
}

treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options, int64_t timeout_ms)
{
    struct error err;
    treadle_get_options chosen;
    if (!api_read_struct(&chosen, sizeof chosen, options, "treadle_get_options", &err))
        return api_finish(false, &err);
    treadle_part part = TREADLE_PART(.future = future, .out = out, .size = size,
                                     .offset = chosen.offset, .stream = chosen.stream);
    return api_finish(get_part(client, &part, api_deadline(timeout_ms), &err), &err);
}

/* Copies the program's array `given` to `parts`, and waits for each part's buffer. */
static bool read_and_await_parts(treadle_client *client, const treadle_part *given,
                                 treadle_part *parts, size_t count, uint64_t deadline,
                                 struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        /* The program may have been compiled against a release whose struct has another size. */
        const void *given_part = (const char *)given + i * given->struct_size;
        if (!api_read_struct(&parts[i], sizeof parts[i], given_part, "treadle_part", err) ||
            !await_part(client, &parts[i], deadline, err))
            return fail_within(err, "cannot get part %zu of %zu", i + 1, count);
    }
    return true;
}

static bool get_parts(treadle_client *client, const treadle_part *given, size_t count,
                      uint64_t deadline, struct error *err)
{
    if (count == 0)
        return true;
    if (!api_require(given, "the list of parts", err))
        return false;
    treadle_part *parts = calloc(count, sizeof *parts);
    if (!parts)
        return fail_memory(err);
    bool ok = read_and_await_parts(client, given, parts, count, deadline, err) &&
              copy_parts(parts, count, deadline, err);
    free(parts);
    return ok;
}

treadle_status treadle_get_many(treadle_client *client, const treadle_part *parts, size_t count,
                                int64_t timeout_ms)
{
    struct error err;
    return api_finish(get_parts(client, parts, count, api_deadline(timeout_ms), &err), &err);
}
