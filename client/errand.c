#include "client/errand.h"

#include "common/device/cuda.h"

#include <stdio.h>

bool errand_run(struct errand *errand, struct error *err)
{
    treadle_client *client = errand->future->client;
    lock(client);
    list_push_back(&client->new_errands, &errand->entry);
    unlock_and_send(client);

    lock(client);
    while (!errand->is_done && await_change(client, NEVER))
        continue;
    if (!errand->is_done) {
        errand->is_abandoned = true;
        uv_async_send(&client->bell);
    }
    while (!errand->is_done)
        pthread_cond_wait(&client->changed, &client->lock);
    unlock(client);
    *err = errand->failure;
    return err->status == TREADLE_OK;
}

static void look(treadle_client *client, struct errand *errand)
{
    lock(client);
    errand->seen = *errand->future;
    if (errand->is_abandoned)
        error_set(&errand->failure, TREADLE_CANCELLED, "interrupted");
    if (!errand->failure.status && future_check(errand->future, &errand->failure))
        check_session(client, &errand->failure);
    unlock(client);
}

static void finish(treadle_client *client, struct errand *errand)
{
    list_remove(&errand->entry);
    lock(client);
    errand->is_done = true;
    unlock_and_wake(client);
}

static void on_due(uv_timer_t *timer)
{
    loop_touch(&CONTAINER_OF(timer, struct io, timer)->loop);
}

void errands_step(treadle_client *client)
{
    struct io *io = &client->io;
    uint64_t deadline = NEVER;
    list_each(errand, &io->errands, struct errand, entry) {
        look(client, errand);
        io->node.has_gpu |= errand->region.gpu != NULL;
        uint64_t next = errand->step(errand, uv_hrtime());
        if (next == ERRAND_DONE)
            finish(client, errand);
        else
            deadline = min_u64(deadline, next);
    }
    timer_set(&io->timer, on_due, deadline);
}

uint64_t errand_retry(struct errand *errand, const struct error *cause)
{
    loop_touch(&errand->future->client->io.loop);
    errand->retries.patience = errand->future->client->io.node.fetch_patience;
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

bool region_copy(struct device *gpu, void *to, const void *from, size_t size, struct error *err)
{
    if (gpu)
        return device_copy_now(gpu, to, from, size, err);
    memcpy(to, from, size);
    return true;
}
