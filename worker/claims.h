/*
 * Who gets a ticket: the executor, to run it, or the worker, to take it back. The table lies in
 * memory that both share, and one compare-and-swap decides.
 */
#pragma once

#include "common/base.h"

#include <stdatomic.h>

/* The most tickets that an executor may have been given and not reported. */
enum {
    TICKET_WINDOW = 1024
};

enum claimant {
    BY_EXECUTOR,
    BY_WORKER
};

/* Each entry is twice the last ticket claimed there, plus its claimant, so none is ever reset. */
struct claims {
    _Atomic uint64_t entries[TICKET_WINDOW];
};

/* False if the ticket had been claimed already. */
static inline bool claim_ticket(struct claims *claims, uint64_t ticket, enum claimant claimant)
{
    _Atomic uint64_t *entry = &claims->entries[ticket % TICKET_WINDOW];
    uint64_t seen = atomic_load(entry);
    return seen / 2 < ticket && atomic_compare_exchange_strong(entry, &seen, 2 * ticket + claimant);
}

/* What became of a ticket, in the `finished` message. */
enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED, /* it was taken back, or an input's producer was not done */
    OUTCOME_STARVED, /* an allocation was refused */
};
