#include "worker/driver/daemon.h"

struct slab_record {
    uint64_t id;
    struct slab_memory memory;
    void *registration;
    uint64_t mark; /* from exchange_drop_mappings(), once it is being destroyed */
};

static struct region whole_of(const struct daemon *daemon, const struct slab_record *slab)
{
    return (struct region){slab->memory.base, slab->memory.size,
                           daemon->device->is_gpu ? daemon->device : NULL, slab->registration};
}

struct region region_of(const struct daemon *daemon, uint64_t slab, uint64_t offset, uint64_t size)
{
    struct region region = whole_of(daemon, map_get(&daemon->slabs, slab));
    region.data += offset;
    region.size = size;
    return region;
}

void slab_create(struct daemon *daemon, uint64_t id, uint64_t size)
{
    struct slab_record *slab = NEW(struct slab_record);
    *slab = (struct slab_record){.id = id, .memory.size = size};
    struct worker_event event = {.kind = SLAB_CREATED, .id = id};
    struct error err;
    if (daemon->device->ops->slab_create(daemon->device, &slab->memory, &err)) {
        if (daemon->node.ucx)
            slab->registration = ucx_register(daemon->node.ucx, whole_of(daemon, slab));
        must(map_put(&daemon->slabs, id, slab));
        event.handle = (struct span){slab->memory.handle, sizeof slab->memory.handle};
        log_debug(&daemon->log, "took a slab of %s", format_size(size).text);
    } else {
        free(slab);
        event.failure = &err;
        log_debug(&daemon->log, "no slab of %s: %s", format_size(size).text, err.message);
    }
    tell_core(daemon, event, NULL);
}

static void free_slab(struct daemon *daemon, struct slab_record *slab)
{
    log_debug(&daemon->log, "gave back a slab of %s", format_size(slab->memory.size).text);
    ucx_unregister(daemon->node.ucx, slab->registration);
    daemon->device->ops->slab_destroy(daemon->device, &slab->memory);
    free(slab);
}

void slab_destroy(struct daemon *daemon, uint64_t id)
{
    struct slab_record *slab = map_get(&daemon->slabs, id);
    slab->mark = exchange_drop_mappings(&daemon->exchange);
    slabs_reap(daemon);
}

static struct slab_record *next_to_free(const struct daemon *daemon)
{
    map_each(slab, &daemon->slabs, struct slab_record)
        if (slab->mark && exchange_mappings_dropped(&daemon->exchange, slab->mark))
            return slab;
    return NULL;
}

void slabs_reap(struct daemon *daemon)
{
    for (struct slab_record *slab; (slab = next_to_free(daemon));) {
        uint64_t id = slab->id;
        free_slab(daemon, map_remove(&daemon->slabs, id));
        tell_core(daemon, (struct worker_event){.kind = SLAB_DESTROYED, .id = id}, NULL);
    }
}

void slabs_destroy_all(struct daemon *daemon)
{
    map_each(slab, &daemon->slabs, struct slab_record)
        free_slab(daemon, slab);
    map_free(&daemon->slabs);
}
