/* Recounts a worker's records, and compares the results with its running totals and its limits. */
#include "tests/simulator/books.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/core.h"

static const char *replica_flaw(const struct replica *replica)
{
    const struct storage *storage = replica->storage;
    INSIST(replica->pool_pins <= replica->readers);
    if (!storage)
        return NULL;

    if (storage->pool_block)
        INSIST(replica->state == REPLICA_RESIDENT && storage->pool_block->size >= replica->size);
    if (replica->state == REPLICA_SPILLED)
        INSIST(storage->host_block || storage->disk_block);

    bool is_victim = storage->pool_victim_node.position != 0;
    bool may_be_spilled =
        storage->pool_block && replica->pool_pins == 0 && storage->block_pins == 0;
    INSIST(is_victim == may_be_spilled);
    return NULL;
}

static const char *replicas_flaw(const struct memory *memory)
{
    uint64_t buffer_bytes = 0;
    id_map_each(replica, &memory->replicas.by_id, struct replica) {
        const char *flaw = replica_flaw(replica);
        if (flaw)
            return flaw;
        if (replica_pool_block(replica))
            buffer_bytes += replica->size;
    }

    /* Detached replicas count in the total, but this recount cannot find them. */
    const struct msg_usage *usage = &memory->usage;
    if (memory->replicas.detached_count == 0)
        INSIST(buffer_bytes == usage->buffer_bytes);
    INSIST(buffer_bytes <= usage->buffer_bytes && usage->buffer_bytes <= usage->pool_bytes);
    return NULL;
}

static const char *attempts_flaw(const struct pipeline *pipeline)
{
    size_t admitted_count = 0;
    id_map_each(attempt, &pipeline->attempts->by_id, struct attempt) {
        if (attempt->state == ATTEMPT_ADMITTED)
            admitted_count++;
        else
            INSIST(!attempt->lane);
    }
    INSIST(admitted_count == pipeline->admission.admitted_count);
    INSIST(pipeline->executors->busy_share <= WHOLE_SHARE);
    return NULL;
}

static uint64_t bytes_in_use(const struct tier_space *space)
{
    uint64_t bytes = 0;
    for (const struct block *block = space->first; block; block = block->after)
        if (!block->is_free)
            bytes += block->size;
    return bytes;
}

static const char *tiers_flaw(const struct memory *memory)
{
    const struct msg_usage *usage = &memory->usage;
    const struct worker_options *options = &memory->context->options;
    INSIST(usage->host_bytes == bytes_in_use(&memory->tiers.host_memory));
    INSIST(usage->disk_bytes == bytes_in_use(&memory->tiers.disk));
    INSIST(usage->host_bytes <= options->host_limit);
    INSIST(usage->disk_bytes <= options->disk_limit);
    return NULL;
}

static const char *leftover_flaw(const struct pipeline *pipeline)
{
    const struct memory *memory = pipeline->memory;
    const struct msg_usage *usage = &memory->usage;
    INSIST(pipeline->attempts->by_id.count == 0);
    INSIST(list_is_empty(&pipeline->executors->all));
    INSIST(memory->replicas.by_id.count == 0 && memory->replicas.detached_count == 0);
    INSIST(usage->pool_bytes == 0 && usage->host_bytes == 0 && usage->disk_bytes == 0);
    INSIST(usage->quarantined_bytes == 0);
    return NULL;
}

const char *worker_flaw(const struct worker_core *core, bool should_be_empty)
{
    const struct pipeline *pipeline = worker_core_pipeline(core);
    const char *flaw = replicas_flaw(pipeline->memory);
    if (!flaw)
        flaw = attempts_flaw(pipeline);
    if (!flaw)
        flaw = tiers_flaw(pipeline->memory);
    if (!flaw && should_be_empty)
        flaw = leftover_flaw(pipeline);
    return flaw;
}

uint64_t worker_peak_bytes(const struct worker_core *core)
{
    return worker_core_pipeline(core)->memory->usage.peak_bytes;
}
