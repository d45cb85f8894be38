/*
 * Who gets a ticket: the executor, to run it, or the worker, to take it back. The table lies in
 * memory that both share, and one compare-and-swap decides.
 *
 * An executor has several lanes, each with a stream, and each runs its tickets in order. A ticket's
 * top bits are its lane; the rest count up from 1.
 */
#pragma once

#include "proto/limits.h"

#include <stdatomic.h>

enum {
    LANE_COUNT = CONCURRENCY_LIMIT,
    LANE_SHIFT = 56,
    TICKET_WINDOW = 1024, /* the most that a lane may have been given and not reported */
};

static inline uint64_t lane_of_ticket(uint64_t ticket)
{
    return ticket >> LANE_SHIFT;
}

enum claimant {
    BY_EXECUTOR,
    BY_WORKER
};

struct claims {
    _Atomic uint64_t executing; /* the ticket whose function has been called and not returned */
    _Atomic int group;          /* of a shell executor's command, for the worker to kill; or 0 */
    /* Each is twice the last ticket claimed there, plus its claimant, so none is ever reset. */
    _Atomic uint64_t entries[LANE_COUNT][TICKET_WINDOW];
};

/* False if the ticket had been claimed already. */
static inline bool claim_ticket(struct claims *claims, uint64_t ticket, enum claimant claimant)
{
    _Atomic uint64_t *entry = &claims->entries[lane_of_ticket(ticket)][ticket % TICKET_WINDOW];
    uint64_t seen = atomic_load(entry);
    return seen / 2 < ticket && atomic_compare_exchange_strong(entry, &seen, 2 * ticket + claimant);
}

static inline bool is_claimed(const struct claims *claims, uint64_t ticket)
{
    return claims->entries[lane_of_ticket(ticket)][ticket % TICKET_WINDOW] / 2 >= ticket;
}

/* How long a shell executor has to end a command, before it is killed itself. */
#define STOP_PATIENCE (1800 * MILLISECOND)

/* What became of a ticket, in the `finished` message. */
enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED, /* it was taken back, or an input's producer was not done */
    OUTCOME_STARVED, /* an allocation was refused */
};
