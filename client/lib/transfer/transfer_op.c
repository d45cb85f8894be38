/*
 * Passes transfer ops between the threads, and steps them.
 *
 * A waiter puts its ops on the `new_ops` list and sleeps. The I/O thread moves them to `running`,
 * steps each on every turn, and wakes the waiter when the last is done. Meanwhile the waiter helps
 * with a large get: it copies chunks out of the staging buffers, and returns those on `copied`.
 */
#include "client/lib/transfer/transfer_op.h"

#include "client/lib/base/client.h"
#include "common/os/countdown.h"
#include "proto/messages/ids.h"

enum {
    /*
     * How many chunks may queue for one waiter. Two keep it busy, and are few enough that the
     * staging buffers stay in the cache.
     */
    DELIVERY_LIMIT = 2
};

/*
 * How long GPU memory stays mapped between this process and the workers after its last transfer.
 * Mapping it again takes milliseconds. But memory that the program has freed stays taken while a
 * worker maps it, and so does a worker's slab if the program is suspended while it maps that.
 */
#define MAPPING_IDLE_TIMEOUT (2 * SECOND)

/* A program thread inside transfer_ops_run(). The lock guards its record. */
struct waiter {
    size_t pending_count;   /* of its ops that are not done */
    struct error failure;   /* the first among its ops, or an interrupt */
    struct list deliveries; /* chunks for it to copy */
    size_t delivery_count;
};

struct transfer_ops {
    /* The lock guards these. */
    struct list new_ops; /* which the I/O thread has yet to take */
    struct list copied;  /* deliveries that waiters have finished with */
    size_t waiter_count;

    /* Only the I/O thread uses these. */
    struct list running;
    struct loop *loop;
    uv_timer_t timer;     /* causes a turn when an op or the mappings next need one */
    uint64_t gpu_used_at; /* when an op last used GPU memory; 0 if none can still be mapped */
};

bool transfer_ops_init(treadle_client *client)
{
    struct transfer_ops *ops = calloc(1, sizeof *ops);
    if (!ops)
        return false;
    list_init(&ops->new_ops);
    list_init(&ops->copied);
    list_init(&ops->running);
    client->transfer_ops = ops;
    return true;
}

void transfer_ops_free(treadle_client *client)
{
    free(client->transfer_ops);
}

/* ---- On the waiter's thread ---- */

/* Needs the lock, but gives it up while it copies. */
static void copy_next_delivery(treadle_client *client, struct waiter *waiter)
{
    struct delivery *delivery = list_pop(&waiter->deliveries, struct delivery, entry);
    waiter->delivery_count--;
    client_unlock(client);
    memcpy(delivery->to, delivery->from.data, delivery->from.size);
    client_lock(client);
    list_push_back(&client->transfer_ops->copied, &delivery->entry);
    io_wake(&client->io);
}

/* Needs the lock. Even after an interrupt, it waits until no op touches its region. */
static void await_ops(treadle_client *client, struct waiter *waiter)
{
    /* A lost buffer may have to be made again. */
    struct task_wait wait = {.patience = LONG_PATIENCE};
    while (waiter->pending_count > 0) {
        if (waiter->delivery_count > 0) {
            copy_next_delivery(client, waiter);
        } else if (waiter->failure.status != TREADLE_OK) {
            client_await_change_uninterruptibly(client);
        } else if (!nesting_await_change(client, &wait, NEVER)) {
            error_set(&waiter->failure, TREADLE_CANCELLED, "interrupted");
            io_wake(&client->io);
        }
    }
    nesting_end_wait(client, &wait);
}

bool transfer_ops_run(struct transfer_op *const *ops, size_t count, struct error *err)
{
    treadle_client *client = ops[0]->client;
    struct waiter waiter = {.pending_count = count};
    list_init(&waiter.deliveries);

    client_lock(client);
    /* Once the session has ended, there may be no I/O thread to run the ops. */
    if (!client_check_session(client, err)) {
        client_unlock(client);
        return false;
    }
    client->transfer_ops->waiter_count++;
    for (size_t i = 0; i < count; i++) {
        ops[i]->waiter = &waiter;
        list_push_back(&client->transfer_ops->new_ops, &ops[i]->entry);
    }
    client_unlock_and_send(client);

    client_lock(client);
    await_ops(client, &waiter);
    client->transfer_ops->waiter_count--;
    client_unlock(client);
    *err = waiter.failure;
    return err->status == TREADLE_OK;
}

bool transfer_ops_have_waiters(const treadle_client *client)
{
    return client->transfer_ops->waiter_count > 0;
}

/* ---- On the I/O thread: starting ---- */

void transfer_ops_attach(treadle_client *client)
{
    struct transfer_ops *ops = client->transfer_ops;
    ops->loop = &client->io.loop;
    uv_timer_init(&ops->loop->uv, &ops->timer);
}

void transfer_op_start(struct transfer_op *op, void (*on_done)(struct transfer_op *op))
{
    struct transfer_ops *ops = op->client->transfer_ops;
    op->on_done = on_done;
    list_push_back(&ops->new_ops, &op->entry);
    loop_note_activity(ops->loop);
}

void transfer_ops_take_new(treadle_client *client)
{
    list_append_all(&client->transfer_ops->running, &client->transfer_ops->new_ops);
}

struct list *transfer_ops_running(const treadle_client *client)
{
    return &client->transfer_ops->running;
}

/* ---- On the I/O thread: chunks that waiters copy ---- */

/* Frees the staging buffers of the chunks that have been copied. */
static void end_copied_deliveries(treadle_client *client)
{
    struct list copied;
    list_init(&copied);
    client_lock(client);
    list_append_all(&copied, &client->transfer_ops->copied);
    client_unlock(client);
    list_each(delivery, &copied, struct delivery, entry)
        delivery_end(delivery);
}

bool transfer_op_delegate(struct transfer_op *op, struct delivery *delivery)
{
    treadle_client *client = op->client;
    struct waiter *waiter = op->waiter;
    /* Many chunks may arrive in one turn, and each needs a staging buffer. */
    end_copied_deliveries(client);

    client_lock(client);
    bool has_room = waiter->delivery_count < DELIVERY_LIMIT;
    if (has_room) {
        list_push_back(&waiter->deliveries, &delivery->entry);
        waiter->delivery_count++;
    }
    client_unlock_and_notify(client);
    return has_room;
}

/* ---- On the I/O thread: time and retries ---- */

/*
 * Peers drop their links to a process that is suspended, as by Ctrl-Z. That says nothing about the
 * peers, so a suspension uses up neither the op's time nor its retries.
 */
static void discount_suspension(struct transfer_op *op, uint64_t now)
{
    uint64_t suspension =
        op->last_active_at ? countdown_suspension_between(op->last_active_at, now) : 0;
    op->last_active_at = now;
    if (suspension > 0) {
        op->deadline = time_after(op->deadline, suspension);
        op->retries = (struct retry_state){0};
    }
}

uint64_t transfer_op_schedule_retry(struct transfer_op *op, const struct error *cause)
{
    struct io *io = &op->client->io;
    loop_note_activity(&io->loop);
    discount_suspension(op, uv_hrtime());
    op->retries.timeout = io->node.fetch_retry_timeout;
    uint64_t retry_at = retry_schedule(&op->retries, uv_hrtime(), cause);
    if (retry_at == NEVER && !transfer_op_has_failed(op)) {
        op->failure = *cause;
        error_add_context(&op->failure, "cannot transfer #%lu", local_part_of_id(op->buffer));
    }
    return retry_at;
}

/* ---- On the I/O thread: stepping ---- */

/* Needs the lock. Fails the op if its waiter, its future or the session has failed. */
static void inherit_failure(struct transfer_op *op)
{
    if (op->waiter && op->waiter->failure.status != TREADLE_OK)
        op->failure = op->waiter->failure;
    if (!transfer_op_has_failed(op) && op->future)
        future_check_failure(op->future, &op->failure);
    if (!transfer_op_has_failed(op))
        client_check_session(op->client, &op->failure);
}

/* Hands an op back to its owner, which may free it as soon as the lock is given up. */
static void finish_op(treadle_client *client, struct transfer_op *op)
{
    struct waiter *waiter = op->waiter;
    list_remove(&op->entry);
    client_lock(client);
    if (!waiter) {
        op->on_done(op);
        client_unlock(client);
        return;
    }

    if (transfer_op_has_failed(op) && waiter->failure.status == TREADLE_OK) {
        waiter->failure = op->failure;
        loop_note_activity(&client->io.loop); /* the next turn aborts the waiter's other ops */
    }
    waiter->pending_count--;
    if (waiter->pending_count == 0)
        client_unlock_and_notify(client);
    else
        client_unlock(client);
}

/* This thread unmaps long after a call has returned, when the program may be capturing a graph. */
static void note_gpu_use(treadle_client *client, struct region region, uint64_t now)
{
    struct device *gpu = region.gpu ? region.gpu : region.ferry;
    if (!gpu)
        return;
    gpu->ops->ignore_captures(gpu);
    client->transfer_ops->gpu_used_at = now;
    if (region.gpu)
        node_use_gpu(&client->io.node);
}

/* Returns when the op next needs a turn, or NEVER if it is done. */
static uint64_t step_op(treadle_client *client, struct transfer_op *op)
{
    client_lock(client);
    op->seen = *op->state;
    inherit_failure(op);
    client_unlock(client);

    uint64_t now = uv_hrtime();
    note_gpu_use(client, op->region, now);
    discount_suspension(op, now);

    uint64_t next_step_at = op->step(op, now);
    if (next_step_at == TRANSFER_OP_DONE) {
        finish_op(client, op);
        return NEVER;
    }
    /* Only with regular steps can a long gap between two be taken for a suspension. */
    return min_u64(next_step_at, now + COUNTDOWN_INTERVAL);
}

/* Ends the mappings of GPU memory once they have been idle. Returns when to call it again. */
static uint64_t drop_idle_mappings(treadle_client *client)
{
    struct transfer_ops *ops = client->transfer_ops;
    if (!ops->gpu_used_at)
        return NEVER;
    uint64_t drop_at = ops->gpu_used_at + MAPPING_IDLE_TIMEOUT;
    if (uv_hrtime() < drop_at)
        return drop_at;
    ops->gpu_used_at = 0;
    exchange_drop_mappings(&client->io.exchange);
    return NEVER;
}

static void on_timer(uv_timer_t *timer)
{
    loop_note_activity(CONTAINER_OF(timer, struct transfer_ops, timer)->loop);
}

void transfer_ops_step(treadle_client *client)
{
    struct transfer_ops *ops = client->transfer_ops;
    if (!list_is_empty(&ops->running))
        end_copied_deliveries(client);

    uint64_t next_turn_at = NEVER;
    list_each(op, &ops->running, struct transfer_op, entry)
        next_turn_at = min_u64(next_turn_at, step_op(client, op));
    next_turn_at = min_u64(next_turn_at, drop_idle_mappings(client));
    loop_set_timer(&ops->timer, on_timer, next_turn_at);
}
