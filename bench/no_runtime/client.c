/*
 * The functions of libtreadle that the examples use, as no_runtime.h describes them.
 * treadle_submit() is in call.c.
 */
#include "bench/no_runtime/no_runtime.h"
#include "common/base/must.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

static void exit_unless(bool ok, const struct error *failure)
{
    if (!ok)
        errx(EXIT_FAILURE, "%s", failure->message);
}

/* ---- The cluster ---- */

treadle_status treadle_connect(const treadle_options *options, treadle_client **client)
{
    (void)options;
    /* The device is never closed, since the program may have memory of its own there. */
    static struct device *device;
    struct error failure;
    const char *id = getenv("TREADLE_DEVICE");
    if (!device)
        device = device_open(id ? id : "cpu", &failure);
    exit_unless(device, &failure);
    device->ops->bind(device);

    treadle_client *created = NEW(treadle_client);
    *created = (treadle_client){
        .device = device,
        .worker = {.name = "no runtime", .device = device->model, .is_gpu = device->is_gpu},
        .workers = {&created->worker},
        .cluster = {.worker_count = 1, .workers = created->workers},
    };
    *client = created;
    return TREADLE_OK;
}

void treadle_disconnect(treadle_client *client)
{
    vec_each(buffer, &client->buffers) {
        client->device->ops->slab_destroy(client->device, &(*buffer)->memory);
        free(*buffer);
    }
    vec_each(function, &client->functions)
        free(*function);
    vec_free(&client->buffers);
    vec_free(&client->functions);
    free(client);
}

treadle_status treadle_inspect(treadle_client *client, size_t min_workers, int64_t timeout_ms,
                               treadle_cluster **cluster)
{
    (void)min_workers, (void)timeout_ms;
    *cluster = &client->cluster;
    return TREADLE_OK;
}

void treadle_cluster_free(treadle_cluster *cluster)
{
    (void)cluster;
}

treadle_status treadle_load(treadle_client *client, const char *path, const char *name,
                            treadle_function **function)
{
    char symbol[256];
    snprintf(symbol, sizeof symbol, "treadle_%s_%s", client->device->is_gpu ? "cuda" : "cpu", name);
    void *plugin = dlopen(path, RTLD_NOW);
    *function = NEW(treadle_function);
    must(vec_push(&client->functions, *function));
    (*function)->run = plugin ? dlsym(plugin, symbol) : NULL;
    if (!(*function)->run)
        errx(EXIT_FAILURE, "%s", dlerror());
    return TREADLE_OK;
}

/* ---- Buffers. There is only one stream, so a released buffer can be used again at once. ---- */

treadle_future *buffer_create(treadle_client *client, size_t size)
{
    uint64_t room = round_up(max_u64(size, 1), TREADLE_ALIGNMENT);
    vec_each(kept, &client->buffers) {
        if (!(*kept)->is_used && (*kept)->memory.size == room) {
            (*kept)->size = size;
            (*kept)->is_used = true;
            return *kept;
        }
    }
    struct error failure;
    treadle_future *buffer = NEW(treadle_future);
    *buffer = (treadle_future){.memory = {.size = room}, .size = size, .is_used = true};
    exit_unless(client->device->ops->slab_create(client->device, &buffer->memory, &failure),
                &failure);
    must(vec_push(&client->buffers, buffer));
    return buffer;
}

void buffer_copy(treadle_client *client, void *to, const void *from, size_t size)
{
    struct error failure;
    if (size > 0)
        exit_unless(device_copy_now(client->device, to, from, size, &failure), &failure);
}

void treadle_release(treadle_client *client, treadle_future *future)
{
    (void)client;
    if (future)
        future->is_used = false;
}

void treadle_release_many(treadle_client *client, treadle_future *const *futures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        treadle_release(client, futures[i]);
}

treadle_status treadle_put_with(treadle_client *client, const void *data, size_t size,
                                const treadle_put_options *options, treadle_future **future)
{
    (void)options;
    *future = buffer_create(client, size);
    buffer_copy(client, (*future)->memory.base, data, size);
    return TREADLE_OK;
}

treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options, int64_t timeout_ms)
{
    (void)timeout_ms;
    buffer_copy(client, out, future->memory.base + (options ? options->offset : 0), size);
    return TREADLE_OK;
}

treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms)
{
    return treadle_get_part(client, future, out, min_u64(capacity, future->size), NULL, timeout_ms);
}

treadle_status treadle_get_many(treadle_client *client, const treadle_part *parts, size_t count,
                                int64_t timeout_ms)
{
    struct error failure;
    struct device *device = client->device;
    for (const treadle_part *part = parts; part < parts + count; part++)
        exit_unless(device->ops->copy(device, part->out, part->future->memory.base + part->offset,
                                      part->size, device->ops->own_stream(device), &failure),
                    &failure);
    return treadle_wait_all(client, NULL, 0, timeout_ms);
}

treadle_status treadle_describe(treadle_client *client, treadle_future *future, treadle_info *info,
                                int64_t timeout_ms)
{
    (void)client, (void)timeout_ms;
    info->size = future->size;
    return TREADLE_OK;
}

treadle_status treadle_wait_all(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms)
{
    (void)futures, (void)count, (void)timeout_ms;
    struct error failure;
    struct device *device = client->device;
    exit_unless(device->ops->stream_wait(device, device->ops->own_stream(device), &failure),
                &failure);
    return TREADLE_OK;
}
