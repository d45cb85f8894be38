/*
 * Pins for transfers to and from peers. A transfer ends in two steps. First it succeeds or fails.
 * Then it is released, when nothing can touch its memory any more. After a failure that can take
 * long, because the peer's UCX may go on reading or writing; meanwhile the bytes are quarantined.
 */
#pragma once

#include "proto/codec/message.h"
#include "worker/core/model/extent.h"

struct memory;

/* The core's side of a pin. */
struct pin_record {
    struct pin pin;
    struct replica *replica;
    /* A fetch's destination, until the replica takes it. NULL in a pin that serves a peer. */
    struct block *fetch_block;
    uint64_t started_at;
    bool has_ended, is_quarantined;
};

/* A zeroed one is ready for use. */
struct pins {
    size_t transfer_count; /* in either direction, that have neither failed nor been released */
    uint64_t last_failure_at;
};

static inline struct pin_record *pin_record_of(struct pin *pin)
{
    return CONTAINER_OF(pin, struct pin_record, pin);
}

/* Creates a pin for fetching all of a replica into `block`, which the pin takes. */
struct pin *pin_for_fetch(struct memory *memory, struct replica *replica, struct block *block);

/* Creates a pin on the range that a peer asks for. Fails if the worker cannot serve that range. */
struct pin *pin_for_peer(struct memory *memory, const struct msg_fetch *request, struct error *err);

/* Notes that the pin's transfer has ended. `failure` is NULL if it succeeded. */
void pin_on_ended(struct memory *memory, struct pin *pin, const struct error *failure);

/* Frees a pin whose transfer has ended, and the block of a failed fetch. May free the replica. */
void pin_on_released(struct memory *memory, struct pin *pin);

/*
 * Returns true while it is worth waiting for some pin's release. A transfer ends however long it
 * takes. A quarantine need not, so it is awaited only for the memory timeout.
 */
bool pins_await_release(struct memory *memory);
