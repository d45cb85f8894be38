/*
 * The state machine of a get, which runs on the I/O thread:
 *
 *     LOCATING -> FETCHING -> FETCHED
 *         ^          |
 *         +---- BACKING_OFF
 *
 * A ready future already has a holder, so the first step goes straight on to fetching.
 */
#include "client/lib/transfer/get_op.h"

#include "client/lib/base/client.h"

static struct get_op *get_of_transfer(struct transfer *transfer)
{
    return CONTAINER_OF(transfer, struct get_op, transfer);
}

static void on_fetch_ended(struct transfer *transfer, const struct error *failure)
{
    struct get_op *get = get_of_transfer(transfer);
    if (!failure) {
        get->phase = GET_FETCHED;
        return;
    }
    get->phase = GET_BACKING_OFF;
    get->retry_at = transfer_op_schedule_retry(&get->op, failure);
}

static void on_fetch_released(struct transfer *transfer)
{
    struct get_op *get = get_of_transfer(transfer);
    get->is_region_in_use = false;
    loop_note_activity(&get->op.client->io.loop);
}

static bool delegate_to_waiter(struct transfer *transfer, struct delivery *delivery)
{
    return transfer_op_delegate(&get_of_transfer(transfer)->op, delivery);
}

static void start_fetching(struct get_op *get)
{
    struct io *io = &get->op.client->io;
    const struct buffer_state *seen = &get->op.seen;
    retry_note_start(&get->op.retries, uv_hrtime());
    get->phase = GET_FETCHING;
    get->is_region_in_use = true;
    get->transfer = (struct transfer){
        .region = get->op.region,
        .ended = on_fetch_ended,
        .released = on_fetch_released,
        .delegate = delegate_to_waiter,
    };
    exchange_fetch(&io->exchange, io_find_holder(io, seen->holder), seen->stored_as, get->offset,
                   &get->transfer);
}

static void start_locating(struct get_op *get)
{
    struct transfer_op *op = &get->op;
    get->phase = GET_LOCATING;
    get->stale_version = op->seen.holder_version;
    if (!ENCODE(&op->client->io.outbox, locate, .buffer = op->buffer))
        (void)fail_memory(&op->failure);
}

/* The op cannot be done while a transfer, even an aborted one, may still write to the region. */
static uint64_t done_once_released(const struct get_op *get)
{
    return get->is_region_in_use ? NEVER : TRANSFER_OP_DONE;
}

static uint64_t step_get(struct transfer_op *op, uint64_t now)
{
    struct get_op *get = CONTAINER_OF(op, struct get_op, op);
    if (get->phase == GET_FETCHED) {
        /* The bytes are here, so it does not matter what has happened to the buffer since. */
        op->failure.status = TREADLE_OK;
        return done_once_released(get);
    }
    if (op->seen.is_inline && !get->is_region_in_use)
        return TRANSFER_OP_DONE;

    if (!transfer_op_has_failed(op) && now >= op->deadline)
        error_set(&op->failure, TREADLE_TIMEOUT, "#%lu has not been copied in time",
                  treadle_id(op->future));
    if (!transfer_op_has_failed(op) && get->phase == GET_BACKING_OFF && now >= get->retry_at)
        start_locating(get);
    if (transfer_op_has_failed(op)) {
        if (get->phase == GET_FETCHING)
            transfer_abort(&get->transfer, &op->failure);
        return done_once_released(get);
    }

    bool is_located = op->seen.holder_version != get->stale_version;
    if (get->phase == GET_LOCATING && is_located && !get->is_region_in_use)
        start_fetching(get);

    /* A fetch may fail as it starts, so this looks at the phase again. */
    if (get->phase == GET_BACKING_OFF)
        return min_u64(get->retry_at, op->deadline);
    return op->deadline;
}

void get_op_init(struct get_op *get, const treadle_future *future, uint64_t offset,
                 struct region to, uint64_t deadline)
{
    *get = (struct get_op){
        .op.client = future->client,
        .op.buffer = future->id,
        .op.state = &future->state,
        .op.future = future,
        .op.region = to,
        .op.deadline = deadline,
        .op.step = step_get,
        .offset = offset,
        .phase = GET_LOCATING,
    };
}
