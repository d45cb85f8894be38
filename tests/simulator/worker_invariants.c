/* Recounts a worker's records, and compares the results with its running totals and its limits. */
#include "tests/simulator/worker_invariants.h"

#include "tests/simulator/invariants.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

static const char *check_replica(const struct replica *replica)
{
    const struct storage *storage = replica->storage;
    REQUIRE(replica->pool_pins + replica->host_pins <= replica->readers);
    if (!storage)
        return NULL;

    if (storage->pool_block)
        REQUIRE(replica->state == REPLICA_RESIDENT && storage->pool_block->size >= replica->size);
    if (storage->host_block)
        REQUIRE(storage->host_block->size >= replica->size);
    if (replica->state == REPLICA_SPILLED)
        REQUIRE(storage->host_block || storage->disk_block);

    bool is_victim = storage->pool_victim_node.position != 0;
    bool may_be_spilled =
        storage->pool_block && replica->pool_pins == 0 && storage->block_pins == 0;
    REQUIRE(is_victim == may_be_spilled);
    bool is_host_victim = storage->host_victim_node.position != 0;
    REQUIRE(is_host_victim == (storage->host_block && replica->pool_pins == 0 &&
                               replica->host_pins == 0 && storage->block_pins == 0));
    return NULL;
}

static const char *check_replicas(const struct memory *memory)
{
    uint64_t buffer_bytes = 0;
    id_map_each(replica, &memory->replicas.by_id, struct replica) {
        RETURN_IF_VIOLATED(check_replica(replica));
        if (replica_pool_block(replica))
            buffer_bytes += replica->size;
    }

    /* Detached replicas count in the total, but this recount cannot find them. */
    const struct msg_usage *usage = &memory->usage;
    if (memory->replicas.detached_count == 0)
        REQUIRE(buffer_bytes == usage->buffer_bytes);
    REQUIRE(buffer_bytes <= usage->buffer_bytes && usage->buffer_bytes <= usage->pool_bytes);
    return NULL;
}

/* Among those are the tasks that have waited for others, and have gone on without a turn. */
static uint64_t share_of_lone_launches(const struct pipeline *pipeline)
{
    uint64_t share = 0;
    list_each(executor, &pipeline->executors->all, struct executor, entry)
        for (size_t i = 0; i < LANE_COUNT && executor->lanes[i] && executor->has_lone_launch; i++)
            share += executor->lanes[i]->share;
    return share;
}

static const char *check_attempts(const struct pipeline *pipeline)
{
    size_t admitted_count = 0;
    uint64_t host_bytes = 0;
    id_map_each(attempt, &pipeline->attempts->by_id, struct attempt) {
        if (attempt->state != ATTEMPT_ADMITTED) {
            REQUIRE(!attempt->lane && !attempt->is_aside);
        } else if (!attempt->is_aside) {
            admitted_count++;
            host_bytes += attempt->host_bytes;
        }
    }
    REQUIRE(host_bytes == pipeline->admission.host_bytes);
    REQUIRE(admitted_count ==
            pipeline->admission.admitted_count + pipeline->cpu_admission.admitted_count);
    REQUIRE(pipeline->executors->busy_share <= WHOLE_SHARE + share_of_lone_launches(pipeline));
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

static const char *check_tiers(const struct memory *memory)
{
    const struct msg_usage *usage = &memory->usage;
    const struct worker_options *options = &memory->context->options;
    REQUIRE(usage->host_bytes == bytes_in_use(&memory->tiers.host_memory));
    REQUIRE(usage->disk_bytes == bytes_in_use(&memory->tiers.disk));
    REQUIRE(usage->host_bytes <= options->host_limit);
    REQUIRE(usage->disk_bytes <= options->disk_limit);
    return NULL;
}

static const char *check_leftover(const struct pipeline *pipeline)
{
    const struct memory *memory = pipeline->memory;
    const struct msg_usage *usage = &memory->usage;
    REQUIRE(pipeline->attempts->by_id.count == 0);
    REQUIRE(list_is_empty(&pipeline->executors->all));
    REQUIRE(memory->replicas.by_id.count == 0 && memory->replicas.detached_count == 0);
    REQUIRE(usage->pool_bytes == 0 && usage->host_bytes == 0 && usage->disk_bytes == 0);
    REQUIRE(usage->quarantined_bytes == 0);
    REQUIRE(!headroom_is_reserved(&pipeline->headroom) && memory->slabs.ceiling == NO_CEILING);
    return NULL;
}

const char *worker_invariants_check(const struct worker_core *core, bool should_be_empty)
{
    const struct pipeline *pipeline = worker_core_pipeline(core);
    RETURN_IF_VIOLATED(check_replicas(pipeline->memory));
    RETURN_IF_VIOLATED(check_attempts(pipeline));
    RETURN_IF_VIOLATED(check_tiers(pipeline->memory));
    return should_be_empty ? check_leftover(pipeline) : NULL;
}

uint64_t worker_peak_bytes(const struct worker_core *core)
{
    return worker_core_pipeline(core)->memory->usage.peak_bytes;
}

bool worker_is_idle(const struct worker_core *core)
{
    return worker_core_pipeline(core)->attempts->by_id.count == 0;
}

bool worker_can_spill(const struct worker_core *core)
{
    const struct replica *victim =
        replicas_pool_victim(&worker_core_pipeline(core)->memory->replicas);
    return victim && victim->readers == 0;
}
