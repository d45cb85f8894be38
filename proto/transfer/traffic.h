/*
 * The transfers on one link. The receiver asks, with a place ready for the bytes; the sender
 * answers with chunks. Over UCX, between two GPUs or two hosts, those are large, and go straight
 * between the two memories. Otherwise it is a pipeline of small ones, and each end stages GPU data
 * for itself. UCX could stage between a GPU and a host, but it would do so on a GPU at the host's
 * end, which may have none, and it has been seen to hang there.
 *
 * A client also stages host memory on its way over UCX. That memory is the program's, which should
 * not have to wait for a frozen worker to let go of it. If the program uses a GPU and the link has
 * cuda_ipc, the stages are on that GPU, its ferry: the data then crosses PCIe once, straight to or
 * from the program's memory, and no core copies it.
 */
#pragma once

#include "common/base/map.h"
#include "proto/link/link.h"
#include "proto/transfer/staging.h"

/* A chunk that has arrived in a plain stage, and is yet to be copied to its place. */
struct delivery {
    void *to;
    struct span from;
    struct list entry; /* for whoever has taken it */

    /* Private */
    struct transfer *transfer;
    struct staging *staging;
    struct stage *stage;
};

/* Some of a buffer on its way in or out. Its creator owns it, and keeps it until `released`. */
struct transfer {
    struct region region;

    /* Called once, perhaps before the call that started the transfer returns. NULL is success. */
    void (*ended)(struct transfer *transfer, const struct error *failure);
    /*
     * Called once, after `ended`: nothing will touch the region again. This follows at once, unless
     * UCX was interrupted while moving it unstaged; the region is then in quarantine until the link
     * is gone.
     */
    void (*released)(struct transfer *transfer);

    /*
     * Optional: may take a delivery, for another thread to copy while the next chunk arrives. It
     * must then come back to the loop, and to delivery_end().
     */
    bool (*delegate)(struct transfer *transfer, struct delivery *delivery);

    /* An outgoing one may start like this. It sends nothing, and is not released, until resumed. */
    bool is_paused;

    /* Private */
    struct traffic *traffic;
    struct list node;
    uint64_t number, chunk_limit;
    uint64_t buffer, offset; /* what an incoming one asks for */
    uint64_t started, moved; /* bytes */
    size_t holds;            /* by its chunks and deliveries, and by not having ended */
    size_t deliveries;       /* that have been taken, and have not ended */
    bool is_outgoing, has_ended;
    bool is_direct; /* from GPU to GPU, or ferry; the receiver learns it from the chunk */
};

struct traffic {
    struct link *link; /* its owner may replace one that never came up */
    struct staging *staging;
    struct bytes outbox; /* messages for its owner to send */
    struct list unasked, incoming, outgoing;
    struct map by_number; /* the incoming ones */
    struct list pieces;   /* chunks that are under way, or in quarantine */
    uint64_t last_number;
    size_t chunks_out;
    bool is_pumping;
    bool has_shared_gpu_memory; /* so the peer may have mapped some */
};

void traffic_init(struct traffic *traffic, struct staging *staging);

/* Wants `transfer->region.size` bytes of `buffer`, from `offset`. The link need not be up. */
void traffic_fetch(struct traffic *traffic, struct transfer *transfer, uint64_t buffer,
                   uint64_t offset);

/* Puts the requests whose turn has come into the outbox. */
void traffic_ask(struct traffic *traffic);

/* The two answers to a peer's `fetch`. */
void traffic_serve(struct traffic *traffic, struct transfer *transfer,
                   const struct msg_fetch *fetch);
void traffic_refuse(struct traffic *traffic, uint64_t number, const struct error *why);

void traffic_on_refused(struct traffic *traffic, const struct msg_fetch_refused *refusal);
struct chunk *traffic_on_chunk(struct traffic *traffic, const struct chunk_header *header);
void traffic_on_down(struct traffic *traffic, const struct error *cause);

/* Ends the quarantine, and frees what the traffic holds. */
void traffic_on_gone(struct traffic *traffic);

/* Frees one that has been copied. Its traffic may have gone meanwhile. */
void delivery_end(struct delivery *delivery);

/* With a failure, that aborts it. */
void transfer_resume(struct transfer *transfer, const struct error *failure);

/* Ends a transfer early. If bytes are moving, stopping them takes the link down. */
void transfer_abort(struct transfer *transfer, const struct error *why);
