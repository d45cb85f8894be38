/* Simulated copying of buffers: from one peer to another, and between the tiers of one worker. */
#pragma once

#include "worker/core/model/extent.h"

struct machine;
struct world;

struct fetch {
    struct world *world;
    uint64_t from; /* the id of the worker or client that holds the buffer */
    uint64_t buffer, size;

    /* If a worker fetches: that worker, and the pin of the destination. */
    struct machine *to;
    struct pin *pin;

    /* If a client fetches: what to call at the end, which is never during the starting call. */
    void (*done)(void *context, uint64_t buffer, bool succeeded);
    void *context;
};

/*
 * Starts a transfer, which may fail. The core of each worker that has a pin for the transfer later
 * gets TRANSFER_ENDED and then TRANSFER_RELEASED.
 */
void transfers_start_fetch(struct fetch fetch);

/* Starts a move, which may fail. The machine's core later gets MOVE_ENDED. */
void transfers_start_move(struct machine *machine, struct move *move);
