/*
 * Moves replicas out of the pool, to host memory or to disk, and back again. The functions that
 * start moves may be called only at the end of a turn.
 */
#pragma once

#include "common/base/error.h"
#include "worker/core/model/extent.h"

struct block;
struct memory;
struct replica;

/* A zeroed one is ready for use. */
struct spill {
    size_t move_count;           /* moves of any kind that are under way */
    uint64_t leaving_pool_bytes; /* in moves out of the pool */
    uint64_t leaving_host_bytes; /* in moves from host memory to disk */
    uint64_t write_after;        /* after a failed spill, when the disk may be written to again */
    struct error problem;        /* why the worker cannot spill; the message is "" if it can */
};

enum spill_result {
    SPILL_DONE,    /* Another tier had the bytes already, so the block is free. */
    SPILL_STARTED, /* A move has started, and will free the block. */
    SPILL_REFUSED, /* There is no room below, or too many moves are under way. */
};

/* Takes one replica out of the pool. Nothing may be pinning it. */
enum spill_result spill_replica(struct memory *memory, struct replica *victim);

/*
 * Starts moves until `bytes` are on their way out of the pool, or nothing more can go. A replica
 * that is in another tier too needs no move, and leaves at once. Returns true if any has done so.
 */
bool spill_from_pool(struct memory *memory, uint64_t bytes);

/* Like spill_from_pool(), for host memory. */
bool spill_from_host(struct memory *memory, uint64_t bytes);

/* Starts to read a spilled replica into `block`, of the pool or of host memory, and takes that. */
void spill_load(struct memory *memory, struct replica *replica, struct block *block);

/* Starts to copy a replica from the pool into `block` of host memory, and takes that. */
void spill_copy_to_host(struct memory *memory, struct replica *replica, struct block *block);

/* Passes replicas from host memory on to the disk, and starts discards. Call it in each turn. */
void spill_run(struct memory *memory);

/* Ends a move, and frees it. `failure` is NULL if the bytes have been copied. */
void spill_on_move_ended(struct memory *memory, struct move *move, const struct error *failure);

/*
 * Handles a replica whose spilled bytes have proved unreadable. Unless it is in memory or on its
 * way there, it becomes absent and is reported as lost. Either way, its block on disk is discarded
 * when the last pin on its blocks goes. The caller must hold such a pin.
 */
void spill_on_unreadable(struct memory *memory, struct replica *replica, const struct error *why);
