/*
 * The worker's pool as the executor sees it: the slabs that this process has mapped, and its lease.
 * The lease is a range of the pool from which tasks allocate without asking the worker. A GPU
 * worker's host memory is one more slab, HOST_SLAB, whose blocks are asked for one at a time. The
 * worker owns all of this memory, and does the accounting from the executor's reports.
 */
#pragma once

#include "common/base/map.h"
#include "worker/executor/runtime/checked_device.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/ipc/launch.h"

/* The unused part of a lease or a reservation. Its users take blocks from its front. */
struct pool_range {
    char *start;
    uint64_t size;
};

/* Takes the first `size` bytes of a range that has at least so many. */
static inline char *pool_range_take(struct pool_range *range, uint64_t size)
{
    char *block = range->start;
    range->start += size;
    range->size -= size;
    return block;
}

struct mapped_pool {
    struct checked_device *device;
    struct reporter *reporter;
    struct map slabs; /* struct slab_memory, by the worker's id for the slab */
    struct pool_range lease;
    bool awaits_lease;      /* the worker has yet to answer a request for a lease */
    bool awaits_host_block; /* the worker has yet to answer a request for a host block */
    char *host_block;       /* its last answer, which is NULL if host memory had no room */
};

void mapped_pool_init(struct mapped_pool *pool, struct checked_device *device,
                      struct reporter *reporter);

/* ---- Slabs ---- */

bool mapped_pool_map_slab(struct mapped_pool *pool, const struct msg_map_slab *message,
                          struct error *err);

/* Unmaps a slab, and reports that it has done so, because the worker is waiting to free it. */
void mapped_pool_unmap_slab(struct mapped_pool *pool, uint64_t slab_id);

/* Returns this process's address for an offset in a slab, which must be mapped. */
static inline char *mapped_pool_address(const struct mapped_pool *pool, uint64_t slab_id,
                                        uint64_t offset)
{
    const struct slab_memory *slab = map_get(&pool->slabs, slab_id);
    return slab->base + offset;
}

/* Locates a part of a slab in this process. Slab 0 means "none", and gives an empty range. */
struct pool_range mapped_pool_range(const struct mapped_pool *pool, uint64_t slab_id,
                                    uint64_t offset, uint64_t size);

/* Returns the slab that contains `address`, or NULL. */
const struct slab_memory *mapped_pool_find_slab(const struct mapped_pool *pool,
                                                const char *address);

/* ---- The lease ---- */

/* Drops the lease, and sets `awaits_lease`. The caller sends the report that asks for another. */
void mapped_pool_expect_lease(struct mapped_pool *pool);

/* Takes the worker's answer, which is an empty lease if the pool has no room. */
void mapped_pool_set_lease(struct mapped_pool *pool, const struct msg_lease *message);

/* Gives what is left of the lease back to the worker, which has asked for it. */
void mapped_pool_end_lease(struct mapped_pool *pool);

/* Hands the lease over to the caller, and leaves the executor with none. */
struct pool_range mapped_pool_take_lease(struct mapped_pool *pool);

/* ---- Host blocks ---- */

/* Whether host blocks can be asked for. An executor of CPU tasks leases HOST_SLAB as its pool. */
static inline bool mapped_pool_has_host_slab(const struct mapped_pool *pool)
{
    return pool->device->is_gpu && map_get(&pool->slabs, HOST_SLAB) != NULL;
}

/* Sets `awaits_host_block`. The caller sends the report that asks for the block. */
void mapped_pool_expect_host_block(struct mapped_pool *pool);

/* Takes the worker's answer, and leaves it in `host_block`. */
void mapped_pool_set_host_block(struct mapped_pool *pool, const struct msg_host_block *message);
