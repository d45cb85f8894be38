/*
 * A wire is a connection between two processes, over TCP (tcp.h) or over UCX (ucx_wire.h). It
 * carries two things. A frame is small, and is copied. A chunk is part of a buffer, and goes
 * straight from the sender's memory to the receiver's. Only TCP delivers them in the order in which
 * they were sent.
 *
 * A wire belongs to its loop's thread. Any call on it may raise the `broken` event, or call a
 * chunk's `done`, before it returns. The `closed` event always comes later, from the loop.
 */
#pragma once

#include "common/base/error.h"
#include "common/device/device.h"

/* The size of the largest frame. A receiver checks it before it allocates memory for a frame. */
#define FRAME_LIMIT (16 * MIB)

struct chunk_header {
    uint64_t transfer; /* the number that the receiver gave to the transfer */
    uint64_t offset;   /* from the start of the transfer */
    uint64_t size;
    bool is_from_gpu; /* the sender's memory is on a GPU, which only UCX allows */
};

/* A chunk that is handed to a wire, and its memory, belong to the wire until it calls `done`. */
struct chunk {
    struct chunk_header header;
    struct region region; /* the memory to send from, or to receive into */
    void (*done)(struct chunk *chunk, bool succeeded);
};

struct wire;

struct wire_events {
    /* A frame has arrived. Its bytes are valid only during the call. */
    void (*frame)(struct wire *wire, struct span frame);

    /* A chunk is arriving. Returns a chunk to receive it into, or NULL to discard it. */
    struct chunk *(*chunk)(struct wire *wire, const struct chunk_header *header);

    /* The wire has failed. This may come repeatedly, and the owner must still close the wire. */
    void (*broken)(struct wire *wire, const struct error *cause);

    /* The wire has closed, and every chunk is done. The wire is freed when this returns. */
    void (*closed)(struct wire *wire);
};

/* What a transport implements. The functions at the end of this file give the contracts. */
struct wire_ops {
    void (*send_frame)(struct wire *wire, struct span head, struct span body);
    void (*send_chunk)(struct wire *wire, struct chunk *chunk);
    void (*close)(struct wire *wire);
};

struct wire {
    const struct wire_ops *ops;
    const struct wire_events *events;
    void *owner;
    bool has_received; /* something has come from the peer since the owner last cleared this */
};

/* Copies `head` and `body`, and sends them as one frame. */
static inline void wire_send_frame(struct wire *wire, struct span head, struct span body)
{
    wire->ops->send_frame(wire, head, body);
}

/* Sends the chunk's region. The chunk's `done` is called exactly once, even if sending fails. */
static inline void wire_send_chunk(struct wire *wire, struct chunk *chunk)
{
    wire->ops->send_chunk(wire, chunk);
}

/* Aborts whatever is under way. The call may be repeated until the `closed` event. */
static inline void wire_close(struct wire *wire)
{
    wire->ops->close(wire);
}
