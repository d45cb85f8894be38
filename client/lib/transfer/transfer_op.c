#include "client/lib/transfer/transfer_op.h"

#include "common/device/cuda.h"
#include "common/os/countdown.h"

#include <stdio.h>

enum {
    DELIVERY_LIMIT = 2 /* that wait for one patron: it stays busy, and the stages stay in cache */
};

/* Mapping GPU memory again costs a new link, so it is left mapped for a program that goes on. */
#define MAPPING_LIFE (30 * SECOND)

/* Under the client's lock. */
struct patron {
    size_t transfer_op_count; /* that are not done */
    struct error failure;     /* the first */
    struct list deliveries;
    size_t delivery_count;
};

/* ---- On the patron's thread, with the lock ---- */

static void deliver(treadle_client *client, struct patron *patron)
{
    struct delivery *delivery = list_pop(&patron->deliveries, struct delivery, entry);
    patron->delivery_count--;
    unlock(client);
    memcpy(delivery->to, delivery->from.data, delivery->from.size);
    lock(client);
    list_push_back(&client->delivered, &delivery->entry);
    io_wake(client);
}

static void await_errands(treadle_client *client, struct patron *patron)
{
    while (patron->transfer_op_count > 0) {
        if (patron->delivery_count > 0) {
            deliver(client, patron);
        } else if (patron->failure.status) {
            pthread_cond_wait(&client->changed, &client->lock);
        } else if (!await_change(client, NEVER)) {
            error_set(&patron->failure, TREADLE_CANCELLED, "interrupted");
            io_wake(client);
        }
    }
}

bool transfer_ops_run(struct transfer_op *const *errands, size_t count, struct error *err)
{
    treadle_client *client = errands[0]->future->client;
    struct patron patron = {.transfer_op_count = count};
    list_init(&patron.deliveries);
    lock(client);
    if (!check_session(client, err)) { /* the I/O thread may have ended too */
        unlock(client);
        return false;
    }
    client->patron_count++;
    for (size_t i = 0; i < count; i++) {
        errands[i]->patron = &patron;
        list_push_back(&client->new_errands, &errands[i]->entry);
    }
    unlock_and_send(client);

    lock(client);
    await_errands(client, &patron);
    client->patron_count--;
    unlock(client);
    *err = patron.failure;
    return err->status == TREADLE_OK;
}

/* ---- On the I/O thread ---- */

static void end_deliveries(treadle_client *client)
{
    struct list delivered;
    list_init(&delivered);
    lock(client);
    list_append_all(&delivered, &client->delivered);
    unlock(client);
    list_each(delivery, &delivered, struct delivery, entry)
        delivery_end(delivery);
}

bool transfer_op_delegate(struct transfer_op *errand, struct delivery *delivery)
{
    treadle_client *client = errand->future->client;
    struct patron *patron = errand->patron;
    end_deliveries(client); /* many chunks may arrive in one turn, and they want the stages */
    lock(client);
    bool has_room = patron->delivery_count < DELIVERY_LIMIT;
    if (has_room) {
        list_push_back(&patron->deliveries, &delivery->entry);
        patron->delivery_count++;
    }
    unlock_and_wake(client);
    return has_room;
}

static void look(treadle_client *client, struct transfer_op *errand)
{
    lock(client);
    errand->seen = *errand->future;
    if (errand->patron && errand->patron->failure.status)
        errand->failure = errand->patron->failure;
    if (!errand->failure.status && future_check(errand->future, &errand->failure))
        check_session(client, &errand->failure);
    unlock(client);
}

static void finish(treadle_client *client, struct transfer_op *errand)
{
    struct patron *patron = errand->patron;
    list_remove(&errand->entry);
    lock(client);
    if (!patron) {
        errand->done(errand);
        unlock(client);
        return;
    }
    if (errand->failure.status && !patron->failure.status) {
        patron->failure = errand->failure;
        loop_touch(&client->io.loop);
    }
    if (--patron->transfer_op_count == 0)
        unlock_and_wake(client);
    else
        unlock(client);
}

static void on_due(uv_timer_t *timer)
{
    loop_touch(&CONTAINER_OF(timer, struct io, timer)->loop);
}

/* Peers drop a process that is suspended. That is no fault of theirs, and uses up no time. */
static void attend(struct transfer_op *errand, uint64_t now)
{
    uint64_t suspension = errand->attended_at ? suspension_between(errand->attended_at, now) : 0;
    errand->attended_at = now;
    errand->deadline = time_after(errand->deadline, suspension);
    if (suspension)
        errand->retries = (struct retry_state){0};
}

/* Freed memory stays taken while a worker maps it. Returns when to look again. */
static uint64_t unmap_if_idle(struct io *io)
{
    if (!io->gpu_used_at || !list_is_empty(&io->errands))
        return NEVER;
    if (uv_hrtime() < io->gpu_used_at + MAPPING_LIFE)
        return io->gpu_used_at + MAPPING_LIFE;
    io->gpu_used_at = 0;
    exchange_drop_mappings(&io->exchange);
    return NEVER;
}

void transfer_ops_step(treadle_client *client)
{
    struct io *io = &client->io;
    uint64_t deadline = NEVER;
    if (!list_is_empty(&io->errands))
        end_deliveries(client);
    list_each(errand, &io->errands, struct transfer_op, entry) {
        look(client, errand);
        io->node.has_gpu |= errand->region.gpu != NULL;
        uint64_t now = uv_hrtime();
        io->gpu_used_at = errand->region.gpu ? now : io->gpu_used_at;
        attend(errand, now);
        uint64_t next = errand->step(errand, now);
        if (next == ERRAND_DONE)
            finish(client, errand);
        else
            deadline = min_u64(deadline, min_u64(next, now + COUNTDOWN_INTERVAL));
    }
    timer_set(&io->timer, on_due, min_u64(deadline, unmap_if_idle(io)));
}

uint64_t transfer_op_retry(struct transfer_op *errand, const struct error *cause)
{
    loop_touch(&errand->future->client->io.loop);
    attend(errand, uv_hrtime());
    errand->retries.timeout = errand->future->client->io.node.fetch_retry_timeout;
    uint64_t when = retry_time(&errand->retries, uv_hrtime(), cause);
    if (when == NEVER && !errand->failure.status) {
        errand->failure = *cause;
        error_add_context(&errand->failure, "cannot transfer #%lu", treadle_id(errand->future));
    }
    return when;
}

/* ---- The program's memory ---- */

static struct device *open_gpu(treadle_client *client, size_t index, struct error *err)
{
    while (client->gpus.count <= index)
        if (!vec_push(&client->gpus, NULL) && !fail_memory(err))
            return NULL;
    if (!client->gpus.items[index]) {
        char id[24];
        snprintf(id, sizeof id, "%zu", index);
        client->gpus.items[index] = cuda_device_open(id, err);
    }
    return client->gpus.items[index];
}

/* Only a GPU on which the program has a context already, and none for what fits one stage. */
static struct device *find_ferry(treadle_client *client, size_t size)
{
    int index = size > STAGE_SIZE ? cuda_probe_thread(client->probe) : -1;
    if (index < 0)
        return NULL;
    struct error ignored;
    lock(client);
    struct device *ferry = open_gpu(client, (size_t)index, &ignored);
    unlock(client);
    return ferry;
}

bool region_find(treadle_client *client, const void *data, size_t size, void *stream,
                 struct region *region, struct error *err)
{
    *region = (struct region){.data = (char *)data, .size = size};
    if (size == 0)
        return true;
    if (!require(data, "the memory", err))
        return false;
    int index = cuda_probe_pointer(client->probe, data);
    if (index < 0) {
        region->ferry = find_ferry(client, size);
        return true;
    }

    lock(client);
    region->gpu = open_gpu(client, (size_t)index, err);
    unlock(client);
    return region->gpu && region->gpu->ops->stream_wait(region->gpu, stream, err);
}
