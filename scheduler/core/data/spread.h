/* Chooses the replica from which each new replica of a buffer is fetched. */
#pragma once

#include "common/base/heap.h"
#include "common/base/list.h"

struct buffer;
struct replica;
struct scheduler;
struct spreads;

/* The replicas of one buffer that are on their way. It exists while there are any. */
struct spread {
    struct buffer *buffer;
    struct list fetching;       /* replicas that have a source, or are being uploaded */
    struct list waiting;        /* replicas that wait for a source to be free */
    struct heap_node heap_node; /* while any wait: by when the next goes ahead regardless */
};

struct spreads *spreads_create(void);
void spreads_destroy(struct spreads *spreads);

/* Enters a replica that is not present. It waits for a source, unless it is a put's upload. */
void spread_join(struct replica *replica);

/* Undoes spread_join(), which lets the replica's source serve another. It may free the spread. */
void spread_leave(struct scheduler *scheduler, struct replica *replica);

/* Has a replica whose fetch has failed wait for a source again, preferably a different one. */
void spread_retry(struct scheduler *scheduler, struct replica *replica);

/* Gives the buffer's waiting replicas whatever sources are free, and tells their workers. */
void spread_advance(struct scheduler *scheduler, struct buffer *buffer);

/* Gives a source to each replica that has waited too long. It runs at the end of a turn. */
void spreads_run(struct scheduler *scheduler);

/* When spreads_run() next has something to do, or NEVER. */
uint64_t spreads_deadline(const struct scheduler *scheduler);
