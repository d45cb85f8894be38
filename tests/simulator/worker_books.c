/* Counts a worker's records afresh, and compares that with its running totals and its limits. */
#include "tests/simulator/books.h"
#include "worker/core/internal.h"

static const char *copy_flaw(const struct copy *copy, uint64_t *buffer_bytes)
{
    const struct storage *storage = copy->storage;
    INSIST(copy->pins <= copy->readers);
    if (!storage)
        return NULL;
    INSIST(!storage->block || (copy->state == COPY_RESIDENT && storage->block->size >= copy->size));
    INSIST(copy->state != COPY_SPILLED || storage->host || storage->disk);
    INSIST(!!storage->victim_node.position == (storage->block && copy->pins + storage->lends == 0));
    *buffer_bytes += storage->block ? copy->size : 0;
    return NULL;
}

static uint64_t bytes_in_use(const struct block *first)
{
    uint64_t bytes = 0;
    for (const struct block *block = first; block; block = block->after)
        bytes += block->is_free ? 0 : block->size;
    return bytes;
}

const char *worker_flaw(const struct worker_core *core, bool should_be_empty)
{
    uint64_t buffer_bytes = 0;
    id_map_each(copy, &core->copies, struct copy) {
        const char *flaw = copy_flaw(copy, &buffer_bytes);
        if (flaw)
            return flaw;
    }
    size_t admitted = 0;
    id_map_each(duty, &core->duties, struct duty) {
        INSIST(!duty->lane || duty->stage == DUTY_ADMITTED);
        admitted += duty->stage == DUTY_ADMITTED;
    }
    const struct msg_usage *usage = &core->usage;
    INSIST(admitted == core->admitted_count && core->busy_share <= WHOLE_SHARE);
    INSIST(buffer_bytes == usage->buffer_bytes || core->forgotten_count > 0);
    INSIST(buffer_bytes <= usage->buffer_bytes && usage->buffer_bytes <= usage->pool_bytes);
    INSIST(!should_be_empty || core->forgotten_count == 0);
    INSIST(usage->host_bytes == bytes_in_use(core->spill.host.first));
    INSIST(usage->disk_bytes == bytes_in_use(core->spill.disk.first));
    INSIST(usage->host_bytes <= core->options.host_limit &&
           usage->disk_bytes <= core->options.disk_limit);
    INSIST(!should_be_empty || core->copies.count + core->duties.count == 0);
    INSIST(!should_be_empty || usage->pool_bytes + usage->host_bytes + usage->disk_bytes == 0);
    INSIST(!should_be_empty || (usage->quarantined_bytes == 0 && list_is_empty(&core->executors)));
    return NULL;
}

uint64_t worker_peak_bytes(const struct worker_core *core)
{
    return core->usage.peak_bytes;
}
