/*
 * A wire joins two processes. It carries frames, which are small and copied, and chunks of buffers,
 * which go straight from the sender's memory to the receiver's. TCP and UCX are the two kinds; only
 * TCP keeps the order of what is sent.
 *
 * Any call may raise `broken` or finish a chunk before it returns. Only `closed` never comes early.
 */
#pragma once

#include "common/device/device.h"

/* No frame is larger, and the size is checked before any memory is taken for one. */
#define FRAME_LIMIT (16 * MIB)

struct chunk_header {
    uint64_t transfer, offset, size;
    bool is_from_gpu; /* only ever over UCX */
};

/* The caller's until it hands it to a wire, and again once `done` has been called. */
struct chunk {
    struct chunk_header header;
    struct region region;
    void (*done)(struct chunk *chunk, bool succeeded);
};

struct wire;

struct wire_events {
    /* `frame` lasts for the call. */
    void (*frame)(struct wire *wire, struct span frame);
    /* Says where an arriving chunk goes. NULL discards it. */
    struct chunk *(*chunk)(struct wire *wire, const struct chunk_header *header);
    /* May come more than once. The owner must still close the wire. */
    void (*broken)(struct wire *wire, const struct error *cause);
    /* Every chunk is done. The wire is freed when this returns. */
    void (*closed)(struct wire *wire);
};

struct wire_ops {
    /* Sends the two parts as one frame. */
    void (*send_frame)(struct wire *wire, struct span head, struct span body);
    void (*send_chunk)(struct wire *wire, struct chunk *chunk);
    /* Aborts whatever is under way. Harmless if repeated before `closed`. */
    void (*close)(struct wire *wire);
};

struct wire {
    const struct wire_ops *ops;
    const struct wire_events *events;
    void *owner;
    bool has_heard; /* from the peer, since the owner last cleared this */
};

static inline void wire_close(struct wire *wire)
{
    wire->ops->close(wire);
}
