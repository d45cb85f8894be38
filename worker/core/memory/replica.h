/*
 * A replica is this worker's copy of a buffer. Its record exists from the moment that an attempt or
 * the scheduler names the buffer, which may be long before the bytes arrive.
 *
 * Records are counted by reference. An attempt holds one for each of its inputs and outputs, a pin
 * on the blocks holds one, and so does the scheduler while the replica is registered.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/id_map.h"
#include "proto/link/retry.h"
#include "worker/core/model/attempt.h"
#include "worker/core/model/extent.h"
#include "worker/core/model/room_request.h"

struct memory;

/* Outside this module, only fetch.c and spill.c change a replica's state. */
enum replica_state {
    REPLICA_ABSENT,   /* Nobody has said where the bytes are, or an attempt here will make them. */
    REPLICA_RETRYING, /* A fetch has failed, and the scheduler has not named a holder since. */
    REPLICA_REMOTE,   /* A holder is known, and the fetch can start once there is room. */
    REPLICA_FETCHING,
    REPLICA_SPILLED,  /* The bytes are only in host memory or on disk, spilled or made there. */
    REPLICA_LOADING,  /* They are being read into the pool, or from disk into host memory. */
    REPLICA_RESIDENT, /* They are in the pool, or inline. */
};

/* What fetch.c keeps for a replica. */
struct fetch_state {
    uint64_t holder;             /* the peer that has the buffer */
    char *address;               /* the holder's; "" for a client. It is freed with the replica. */
    struct room_request request; /* for its block, if no attempt here reads the replica */
    struct retry_state retries;
    uint64_t retry_at;
    struct list retry_entry; /* in fetches.retries, until `retry_at` */
};

/* The fields that only a replica too large to be inline needs. */
struct storage {
    struct replica *replica;
    struct block *pool_block, *host_block, *disk_block; /* any of them may be NULL */
    uint64_t *checksums;                                /* of the bytes in `disk_block` */
    bool is_disk_block_damaged; /* a read has failed; the block goes once nothing pins it */
    bool is_bound_for_host;     /* the last fetch or load had its destination in host memory */
    bool is_copying_to_host;    /* a move from the pool to host memory is under way */
    bool is_used_on_host;       /* so `host_block` stays even while the bytes are in the pool too */
    size_t block_pins; /* transfers, moves and executors that use these blocks where they are */
    struct heap_node pool_victim_node, host_victim_node;
    struct list duplicate_entry;
    struct fetch_state fetch;
};

struct replica {
    uint64_t id; /* the buffer's */
    enum replica_state state;
    bool is_registered; /* the scheduler knows of it, and will say when to drop it */
    bool is_donated;    /* to its last reader, which may overwrite it at any moment */
    bool is_detached;   /* it cannot be found by id, so that a new replica can have the id */
    bool is_counted;    /* a mark that a count of inputs sets and clears within one call */
    uint32_t references;
    uint32_t readers;   /* how often it appears among the inputs of attempts */
    uint32_t pool_pins; /* how many of those readers keep it in the pool and in host memory */
    uint32_t host_pins; /* how many of the others keep it in host memory alone */
    uint64_t next_use;  /* its next reader's place in the order of submission; 0 if none is known */

    uint64_t size;
    struct span layout;      /* owned */
    struct span value;       /* owned; the bytes of an inline replica */
    struct storage *storage; /* NULL until it is first described as too large to be inline */

    struct attempt *producer; /* the attempt here that makes it, until that ends; or NULL */
    struct list waiters;      /* the attempts that are held up by this input */
};

struct replicas {
    struct id_map by_id;
    size_t detached_count; /* replicas that exist but are not in `by_id` */
    /* The replicas that may leave the pool, or host memory. The one needed last comes first. */
    struct heap pool_victims, host_victims;
    uint64_t use_count;     /* a clock that breaks ties in those heaps: least recently used first */
    struct list duplicates; /* the replicas that are both on disk and in a faster tier */
};

/* ---- Questions ---- */

/* Returns NULL if no replica has this id. */
static inline struct replica *replicas_get(const struct replicas *replicas, uint64_t id)
{
    return id_map_get(&replicas->by_id, id);
}

/* Whether `value` holds all the bytes. That is also true while the size is not yet known. */
static inline bool replica_is_inline(const struct replica *replica)
{
    return replica->value.size >= replica->size;
}

/* Returns NULL unless the replica's bytes are in the pool. */
static inline struct block *replica_pool_block(const struct replica *replica)
{
    return replica->storage ? replica->storage->pool_block : NULL;
}

/* Returns NULL unless the replica's bytes are in host memory. */
static inline struct block *replica_host_block(const struct replica *replica)
{
    return replica->storage ? replica->storage->host_block : NULL;
}

/* Whether the bytes are on this worker, in any tier. */
static inline bool replica_has_bytes(const struct replica *replica)
{
    return replica->state == REPLICA_SPILLED || replica->state == REPLICA_LOADING ||
           replica->state == REPLICA_RESIDENT;
}

/* Whether a block of the pool is all that the replica lacks in order to become resident. */
static inline bool replica_needs_room(const struct replica *replica)
{
    return replica->state == REPLICA_REMOTE || replica->state == REPLICA_SPILLED;
}

/* Whether a fetch or a load is under way, into the pool or into host memory. */
static inline bool replica_is_arriving(const struct replica *replica)
{
    return replica->state == REPLICA_FETCHING || replica->state == REPLICA_LOADING;
}

/* Whether the replica has its room in the pool, or will get it from an admitted producer. */
static inline bool replica_has_room(const struct replica *replica)
{
    if (replica->state == REPLICA_RESIDENT)
        return true;
    if (replica_is_arriving(replica))
        return !replica->storage->is_bound_for_host;
    return replica->producer && replica->producer->state == ATTEMPT_ADMITTED;
}

/* ---- The same questions about host memory, which is all that a CPU task can read ---- */

static inline bool replica_is_on_host(const struct replica *replica)
{
    return replica_has_bytes(replica) &&
           (replica_is_inline(replica) || replica_host_block(replica));
}

static inline bool replica_is_arriving_on_host(const struct replica *replica)
{
    if (replica_is_arriving(replica))
        return replica->storage->is_bound_for_host;
    return replica->state == REPLICA_RESIDENT && replica->storage &&
           replica->storage->is_copying_to_host;
}

/* A replica that is on its way into the pool can be copied to host memory only once it is there. */
static inline bool replica_needs_room_on_host(const struct replica *replica)
{
    if (replica_is_on_host(replica) || replica_is_arriving_on_host(replica))
        return false;
    return replica_needs_room(replica) || replica->state == REPLICA_RESIDENT;
}

/* Where the bytes lie, in the fastest tier that has them. The replica must have some block. */
struct extent replica_extent(const struct replica *replica);

/* ---- Lifetime ---- */

void replicas_init(struct replicas *replicas);

/* Drops every replica. The scheduler's must be the only references left. */
void replicas_free(struct memory *memory);

/* Takes a reference to the replica with this id, which it creates as absent if there is none. */
struct replica *replica_acquire(struct memory *memory, uint64_t id);

/* Gives up a reference. The last one frees the replica and its blocks. */
void replica_release(struct memory *memory, struct replica *replica);

/* Takes the scheduler's reference, unless the replica is registered already. */
void replica_register(struct replica *replica);

/*
 * Gives up the scheduler's reference, if the replica is registered, and cancels a fetch that has
 * not started. This may free the replica.
 */
void replica_unregister(struct memory *memory, struct replica *replica);

/*
 * Frees the replica's id, so that a result that is made again gets a new record. Whatever holds a
 * reference to this one can go on using it.
 */
void replica_detach(struct replicas *replicas, struct replica *replica);

/*
 * Detaches and unregisters the replica with this id, which may free it. A record that only holds
 * the place of a buffer that is still to come is left as it is.
 */
void replica_discard(struct memory *memory, uint64_t id);

/* Tells the scheduler that the bytes are gone, and unregisters the replica, which may free it. */
void replica_report_loss(struct memory *memory, struct replica *replica, const char *why);

/* ---- Contents ---- */

/* Sets the size, and copies the two spans. A buffer that is made again may change its size. */
void replica_describe(struct replica *replica, uint64_t size, struct span layout,
                      struct span value);

/*
 * Gives the replica its bytes, and wakes its waiters. It takes `block`, which lies in the pool or
 * in host memory, or is NULL if the replica is inline.
 */
void replica_fill(struct memory *memory, struct replica *replica, struct block *block);

/* Puts the replica in `state`, and hands the caller its block of the pool, or NULL. */
struct block *replica_take_block(struct memory *memory, struct replica *replica,
                                 enum replica_state state);

/* Makes the replica absent, and hands the caller its block of the pool or else of host memory. */
struct block *replica_surrender_block(struct memory *memory, struct replica *replica);

/* Frees the block of host memory of a replica that is in the pool or on disk as well. */
void replica_drop_host_block(struct memory *memory, struct replica *replica);

/* Keeps the replica's block of host memory from being freed when it is loaded into the pool. */
static inline void replica_note_use_on_host(struct replica *replica)
{
    replica->storage->is_used_on_host = true;
}

/* ---- Attempts ---- */

/* These two count an attempt's input. The attempt must hold a reference as well. */
void replica_add_reader(struct memory *memory, struct replica *replica);
void replica_remove_reader(struct memory *memory, struct replica *replica);

/* Wakes the attempts that wait for any output of `producer`. */
static inline void replica_wake_consumers(struct attempt_table *attempts,
                                          const struct attempt *producer)
{
    for (uint32_t i = 0; i < producer->output_count; i++)
        attempt_table_wake_all(attempts, &producer->outputs[i]->waiters);
}

/* ---- What may be spilled ---- */

/* A reader's pin: the replica, once it is in the pool or in host memory, stays there. */
void replica_pin_in_pool(struct memory *memory, struct replica *replica);
void replica_unpin_from_pool(struct memory *memory, struct replica *replica);

/* A CPU task's pin: the replica stays in host memory once it is there, but may leave the pool. */
void replica_pin_on_host(struct memory *memory, struct replica *replica);
void replica_unpin_from_host(struct memory *memory, struct replica *replica);

/*
 * A pin for direct access to the bytes: no block of the replica, in any tier, is moved or freed.
 * This pin holds a reference, so removing it may free the replica.
 */
void replica_pin_blocks(struct memory *memory, struct replica *replica);
void replica_unpin_blocks(struct memory *memory, struct replica *replica);

/* Takes one entry of the scheduler's `forecast`. An unknown id is ignored. */
void replica_set_next_use(struct memory *memory, uint64_t id, uint64_t next_use);

/* These two return the replica that should leave the tier first, or NULL if none may. */
struct replica *replicas_pool_victim(const struct replicas *replicas);
struct replica *replicas_host_victim(const struct replicas *replicas);

/* Gives up the disk block of one replica that is in a faster tier too, if there is one. */
void replicas_discard_duplicate(struct memory *memory);
