/*
 * Every change that bears on spilling ends in update_storage(). From the replica's state and pins,
 * that works out which of its blocks are still needed, and where it ranks as a victim.
 */
#include "worker/core/memory/replica.h"

#include "worker/core/memory/memory.h"

#include <assert.h>

/* ---- Blocks in the lower tiers, and ranks as a victim ---- */

static void discard_disk_block(struct memory *memory, struct storage *storage)
{
    assert(storage->block_pins == 0);
    tiers_queue_discard(&memory->tiers, storage->disk_block);
    storage->disk_block = NULL;
    storage->is_disk_block_damaged = false;
    free(storage->checksums);
    storage->checksums = NULL;
}

/*
 * Host memory is scarce, so it keeps a replica that is in the pool only if tasks use it on the host
 * too. The disk keeps one that has been read back, so that it can leave again without being
 * written.
 */
static void free_unneeded_blocks(struct memory *memory, struct storage *storage)
{
    bool has_bytes = replica_has_bytes(storage->replica);
    bool is_used_on_host = storage->is_used_on_host || storage->replica->host_pins > 0;
    bool needs_host_block = has_bytes && (!storage->pool_block || is_used_on_host);
    if (storage->host_block && !needs_host_block) {
        tiers_free_host(memory, storage->host_block);
        storage->host_block = NULL;
    }
    bool needs_disk_block = has_bytes && !storage->is_disk_block_damaged;
    if (storage->disk_block && !needs_disk_block)
        discard_disk_block(memory, storage);
}

/* The lower the urgency, the sooner a replica is spilled. */
static uint64_t urgency_of(const struct replica *replica)
{
    if (replica->readers > 0)
        return UINT64_MAX;
    if (replica->next_use == 0)
        return 0;
    return UINT64_MAX - replica->next_use;
}

static void rank_as_victim(struct replicas *replicas, struct storage *storage)
{
    bool may_move = storage->block_pins == 0 && storage->replica->pool_pins == 0;
    uint64_t urgency = urgency_of(storage->replica);

    if (may_move && storage->pool_block)
        must(heap_set(&replicas->pool_victims, &storage->pool_victim_node, urgency,
                      ++replicas->use_count));
    else
        heap_remove(&replicas->pool_victims, &storage->pool_victim_node);

    if (may_move && storage->host_block && storage->replica->host_pins == 0)
        must(heap_set(&replicas->host_victims, &storage->host_victim_node, urgency,
                      ++replicas->use_count));
    else
        heap_remove(&replicas->host_victims, &storage->host_victim_node);
}

static void update_storage(struct memory *memory, struct replica *replica)
{
    struct storage *storage = replica->storage;
    if (!storage)
        return;
    bool is_pinned = storage->block_pins > 0;
    if (!is_pinned)
        free_unneeded_blocks(memory, storage);
    rank_as_victim(&memory->replicas, storage);

    list_remove(&storage->duplicate_entry);
    bool is_in_memory = storage->pool_block || storage->host_block;
    if (!is_pinned && is_in_memory && storage->disk_block)
        list_push_back(&memory->replicas.duplicates, &storage->duplicate_entry);
}

struct replica *replicas_pool_victim(const struct replicas *replicas)
{
    struct storage *storage = heap_first(&replicas->pool_victims, struct storage, pool_victim_node);
    return storage ? storage->replica : NULL;
}

struct replica *replicas_host_victim(const struct replicas *replicas)
{
    struct storage *storage = heap_first(&replicas->host_victims, struct storage, host_victim_node);
    return storage ? storage->replica : NULL;
}

void replicas_discard_duplicate(struct memory *memory)
{
    struct storage *storage =
        list_first(&memory->replicas.duplicates, struct storage, duplicate_entry);
    if (!storage)
        return;
    assert((storage->pool_block || storage->host_block) && storage->disk_block);
    discard_disk_block(memory, storage);
    update_storage(memory, storage->replica);
}

void replica_set_next_use(struct memory *memory, uint64_t id, uint64_t next_use)
{
    struct replica *replica = replicas_get(&memory->replicas, id);
    if (replica && replica->next_use != next_use) {
        replica->next_use = next_use;
        update_storage(memory, replica);
    }
}

/* ---- Contents ---- */

static struct storage *create_storage(struct replica *replica)
{
    struct storage *storage = NEW(struct storage);
    storage->replica = replica;
    list_init(&storage->duplicate_entry);
    room_request_init(&storage->fetch.request);
    list_init(&storage->fetch.retry_entry);
    return storage;
}

void replica_describe(struct replica *replica, uint64_t size, struct span layout, struct span value)
{
    assert(!replica_has_bytes(replica) && replica->state != REPLICA_FETCHING);
    span_free(replica->layout);
    span_free(replica->value);
    replica->size = size;
    replica->layout = must_copy(layout);
    replica->value = must_copy(value);
    if (!replica_is_inline(replica) && !replica->storage)
        replica->storage = create_storage(replica);
}

static void attach_block(struct memory *memory, struct replica *replica, struct block *block)
{
    struct storage *storage = replica->storage;
    assert(!block->is_free && block->size >= replica->size);
    if (block_tier(block) == IN_HOST_MEMORY) {
        assert(!storage->host_block);
        replica->state = REPLICA_SPILLED;
        storage->host_block = block;
        storage->is_used_on_host = true;
        return;
    }
    block->owner = replica;
    storage->pool_block = block;
    memory->usage.buffer_bytes += replica->size;
    memory->usage.peak_bytes = max_u64(memory->usage.peak_bytes, memory->usage.buffer_bytes);
}

void replica_fill(struct memory *memory, struct replica *replica, struct block *block)
{
    assert(!replica_pool_block(replica));
    replica->state = REPLICA_RESIDENT;
    if (block) {
        attach_block(memory, replica, block);
        update_storage(memory, replica);
    }
    attempt_table_wake_all(memory->attempts, &replica->waiters);
}

struct block *replica_take_block(struct memory *memory, struct replica *replica,
                                 enum replica_state state)
{
    assert(state == REPLICA_ABSENT || state == REPLICA_SPILLED);
    assert(state == REPLICA_ABSENT || replica->storage->host_block || replica->storage->disk_block);
    struct block *block = replica_pool_block(replica);
    if (block) {
        assert(memory->usage.buffer_bytes >= replica->size);
        memory->usage.buffer_bytes -= replica->size;
        replica->storage->pool_block = NULL;
        block->owner = NULL;
    }
    replica->state = state;
    update_storage(memory, replica);
    return block;
}

struct block *replica_surrender_block(struct memory *memory, struct replica *replica)
{
    struct block *host_block = replica_host_block(replica);
    if (replica_pool_block(replica) || !host_block)
        return replica_take_block(memory, replica, REPLICA_ABSENT);
    replica->storage->host_block = NULL;
    replica_take_block(memory, replica, REPLICA_ABSENT);
    return host_block;
}

void replica_drop_host_block(struct memory *memory, struct replica *replica)
{
    struct storage *storage = replica->storage;
    assert(replica->pool_pins == 0 && replica->host_pins == 0);
    assert(storage->pool_block || storage->disk_block);
    tiers_free_host(memory, storage->host_block);
    storage->host_block = NULL;
    update_storage(memory, replica);
}

struct extent replica_extent(const struct replica *replica)
{
    const struct storage *storage = replica->storage;
    if (storage->pool_block)
        return block_extent(storage->pool_block, IN_POOL, replica->size);
    if (storage->host_block)
        return block_extent(storage->host_block, IN_HOST_MEMORY, replica->size);

    assert(storage->disk_block);
    struct extent extent = block_extent(storage->disk_block, ON_DISK, replica->size);
    extent.checksums = storage->checksums;
    return extent;
}

/* ---- Lifetime ---- */

void replicas_init(struct replicas *replicas)
{
    *replicas = (struct replicas){0};
    list_init(&replicas->duplicates);
}

void replicas_free(struct memory *memory)
{
    struct replicas *replicas = &memory->replicas;
    size_t cursor = 0;
    while (replicas->by_id.count > 0) {
        const struct replica *replica = id_map_any(&replicas->by_id, &cursor);
        assert(replica->is_registered && replica->references == 1);
        replica_discard(memory, replica->id);
    }
    assert(replicas->detached_count == 0);
    id_map_free(&replicas->by_id);
    heap_free(&replicas->pool_victims);
    heap_free(&replicas->host_victims);
}

struct replica *replica_acquire(struct memory *memory, uint64_t id)
{
    struct replica *replica = replicas_get(&memory->replicas, id);
    if (!replica) {
        replica = NEW(struct replica);
        replica->id = id;
        replica->state = REPLICA_ABSENT;
        list_init(&replica->waiters);
        must(id_map_put(&memory->replicas.by_id, id, replica));
    }
    replica->references++;
    return replica;
}

static void free_storage(struct memory *memory, struct replica *replica)
{
    struct storage *storage = replica->storage;
    assert(storage->block_pins == 0);
    assert(list_is_empty(&storage->fetch.request.entry));
    assert(list_is_empty(&storage->fetch.retry_entry));

    if (replica_has_bytes(replica))
        stall_note_progress(&memory->stall);
    /* An absent replica keeps no block in the lower tiers either. */
    pool_free(&memory->pool, replica_take_block(memory, replica, REPLICA_ABSENT));
    assert(!storage->host_block && !storage->disk_block);
    free(storage->fetch.address);
    free(storage);
}

void replica_release(struct memory *memory, struct replica *replica)
{
    assert(replica->references > 0);
    if (--replica->references > 0)
        return;
    assert(!replica->is_registered && !replica->producer);
    assert(replica->readers == 0 && list_is_empty(&replica->waiters));

    if (replica->storage)
        free_storage(memory, replica);
    if (replica->is_detached) {
        assert(memory->replicas.detached_count > 0);
        memory->replicas.detached_count--;
    } else {
        id_map_remove(&memory->replicas.by_id, replica->id);
    }
    span_free(replica->layout);
    span_free(replica->value);
    free(replica);
}

void replica_register(struct replica *replica)
{
    if (replica->is_registered)
        return;
    replica->is_registered = true;
    replica->references++;
}

void replica_unregister(struct memory *memory, struct replica *replica)
{
    if (!replica->is_registered)
        return;
    if (replica->state == REPLICA_REMOTE || replica->state == REPLICA_RETRYING)
        replica->state = REPLICA_ABSENT;
    if (replica->storage) {
        struct fetch_state *fetch = &replica->storage->fetch;
        room_request_cancel(&fetch->request);
        list_remove(&fetch->retry_entry);
        fetch->retries = (struct retry_state){0};
    }
    replica->is_registered = false;
    replica_release(memory, replica);
}

void replica_detach(struct replicas *replicas, struct replica *replica)
{
    if (replica->is_detached)
        return;
    assert(replicas_get(replicas, replica->id) == replica);
    id_map_remove(&replicas->by_id, replica->id);
    replica->is_detached = true;
    replicas->detached_count++;
}

void replica_discard(struct memory *memory, uint64_t id)
{
    struct replica *replica = replicas_get(&memory->replicas, id);
    if (!replica)
        return;
    bool is_placeholder = !replica->is_registered && replica->state == REPLICA_ABSENT;
    if (is_placeholder)
        return;
    replica_detach(&memory->replicas, replica);
    replica_unregister(memory, replica);
}

void replica_report_loss(struct memory *memory, struct replica *replica, const char *why)
{
    if (replica->is_registered)
        SEND_TO_SCHEDULER(memory->context, replica_lost, .buffer = replica->id, .message = why);
    replica_unregister(memory, replica);
}

/* ---- Readers and pins ---- */

void replica_add_reader(struct memory *memory, struct replica *replica)
{
    assert(replica->readers < replica->references);
    replica->readers++;
    update_storage(memory, replica);
}

void replica_remove_reader(struct memory *memory, struct replica *replica)
{
    assert(replica->readers > replica->pool_pins + replica->host_pins);
    replica->readers--;
    update_storage(memory, replica);
}

void replica_pin_in_pool(struct memory *memory, struct replica *replica)
{
    assert(replica->pool_pins < replica->readers);
    replica->pool_pins++;
    update_storage(memory, replica);
}

void replica_unpin_from_pool(struct memory *memory, struct replica *replica)
{
    assert(replica->pool_pins > 0);
    replica->pool_pins--;
    update_storage(memory, replica);
}

void replica_pin_on_host(struct memory *memory, struct replica *replica)
{
    assert(replica->host_pins < replica->readers);
    replica->host_pins++;
    update_storage(memory, replica);
}

void replica_unpin_from_host(struct memory *memory, struct replica *replica)
{
    assert(replica->host_pins > 0);
    replica->host_pins--;
    update_storage(memory, replica);
}

void replica_pin_blocks(struct memory *memory, struct replica *replica)
{
    assert(replica->storage && replica->references > 0);
    replica->references++;
    replica->storage->block_pins++;
    update_storage(memory, replica);
}

void replica_unpin_blocks(struct memory *memory, struct replica *replica)
{
    assert(replica->storage->block_pins > 0);
    replica->storage->block_pins--;
    update_storage(memory, replica);
    replica_release(memory, replica);
}
