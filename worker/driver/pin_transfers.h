/* Carries the bytes of the core's pins to and from peers, through an exchange. */
#pragma once

#include "proto/transfer/exchange.h"
#include "worker/driver/core_port.h"
#include "worker/driver/slab_store.h"
#include "worker/driver/spill_store.h"
#include "worker/driver/spill_threads.h"

struct pin_transfers {
    /* The owner fills in these, which must outlive every transfer. */
    struct core_port *port;
    const struct logger *log;
    struct slab_store *slabs;
    struct spill_store *spill_store;
    struct spill_threads *spill_threads;

    /* This module handles its events. The owner makes it listen, flushes it and frees it. */
    struct exchange exchange;
};

/* Initialises the exchange. From then on it serves fetches, and passes on clients' offers. */
void pin_transfers_init(struct pin_transfers *transfers, struct node *node);

/* Performs FETCH. The core gets TRANSFER_ENDED, perhaps at once, and then TRANSFER_RELEASED. */
void pin_transfers_fetch(struct pin_transfers *transfers, const struct worker_action *fetch);
