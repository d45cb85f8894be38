/*
 * Slabs are the large allocations on the device that make up the pool. This module grows and
 * shrinks the pool, and keeps every executor's mappings in step with it.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/list.h"

struct executor;
struct memory;

struct slabs {
    struct list all;
    struct error growth_failure; /* why the device refused the last slab; status OK if it did not */
    uint64_t grow_after;         /* after a refusal, the earliest time for the next try */
    bool must_release_empty;     /* in this turn, without waiting for the idle timeout */
};

void slabs_init(struct slabs *slabs);

/* Frees the records of all slabs and their blocks. The driver frees the memory by itself. */
void slabs_free(struct memory *memory);

/* ---- The driver's events ---- */

/* `failure` is NULL if the slab exists, and then executors can map it by `handle`. */
void slabs_on_created(struct memory *memory, uint64_t id, struct span handle,
                      const struct error *failure);
void slabs_on_destroyed(struct memory *memory, uint64_t id);

/* ---- Executors' mappings ---- */

/* Makes an executor that has just started map all slabs. */
void slabs_map_all(const struct slabs *slabs, struct executor *executor);

/* Notes that the executor has unmapped a slab. An id that it had not mapped is ignored. */
void slabs_on_unmapped(struct executor *executor, uint64_t id);

/* Notes that an executor has exited, which ends all its mappings. */
void slabs_on_executor_exited(struct executor *executor);

/* ---- At the end of a turn ---- */

/*
 * Asks the driver for a slab of at least `needed` bytes, if the limit allows and no slab is being
 * created already. Returns true if a slab is being created, even if that one is too small.
 */
bool slabs_grow(struct memory *memory, uint64_t needed);

/*
 * Has the empty slabs given back in this turn, so that the pool can grow by one of a better size.
 * Returns true if any slab is empty or is being given back.
 */
bool slabs_make_way(struct slabs *slabs);

/*
 * Has the empty slabs given back in this turn, so that another program can use the device. Returns
 * true once no slab is empty, and each that is being given back has gone or has taken too long.
 */
bool slabs_vacate(struct memory *memory);

/*
 * Gives back the empty slabs that are due. Call it after all that allocates in the turn, because a
 * slab that is empty earlier may have just been created for a request that is served later.
 */
void slabs_run(struct memory *memory);
