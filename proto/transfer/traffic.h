/*
 * The transfers on one link. The receiver sends `fetch` once it has memory ready for the bytes, and
 * the sender answers with chunks. Everything here belongs to the loop's thread.
 *
 * Data takes one of three paths:
 *
 * - Straight. On a link over UCX, from GPU to GPU or from host memory to host memory, large chunks
 *   go straight between the two regions. Over TCP, host memory does the same in small chunks.
 *
 * - Staged. GPU data that cannot go straight is copied through pinned staging buffers at the GPU's
 *   end, in a pipeline of small chunks. UCX could stage it too, but would do so on a GPU at the
 *   host's end, which may have none, and it has been seen to hang there. A client also stages the
 *   host memory that it moves over UCX. That memory is the program's, and the program should not
 *   have to wait for a frozen worker to let go of it.
 *
 * - Ferried. If the program uses a GPU and the link has CUDA IPC, a client's staging buffers are on
 *   that GPU, which is called the ferry. The data then crosses PCIe once, straight to or from the
 *   program's memory, and no CPU copies it. GPU memory that the peer cannot map is sent so too.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "proto/link/link.h"
#include "proto/transfer/staging.h"

/* A chunk that has arrived in a pageable staging buffer, and has yet to be copied to its region. */
struct delivery {
    void *to;
    struct span from;
    struct list entry; /* for the use of whoever has taken the delivery */

    /* Private */
    struct transfer *transfer;
    struct staging *staging;
    struct staging_buffer *staging_buffer;
};

/*
 * A range of a buffer on its way in or out. Its creator fills in the public fields, and must keep
 * the struct and the region's memory until `released`.
 */
struct transfer {
    struct region region;

    /*
     * Called once, with NULL on success. It may come before the call that started the transfer has
     * returned.
     */
    void (*ended)(struct transfer *transfer, const struct error *failure);

    /*
     * Called once, after `ended`, when nothing will touch the region again. That is usually at
     * once. But if UCX was interrupted while it moved the region unstaged, the region is
     * quarantined until the link is gone.
     */
    void (*released)(struct transfer *transfer);

    /*
     * Optional. Offers a delivery, for another thread to copy while the next chunk arrives. If this
     * returns true, the owner must do the copy and then call delivery_end() on the loop's thread.
     */
    bool (*delegate)(struct transfer *transfer, struct delivery *delivery);

    /*
     * An outgoing transfer may start paused. It then sends nothing, and is not released, until
     * transfer_resume().
     */
    bool is_paused;

    /* Private */
    struct traffic *traffic;
    struct list entry;       /* in one of the traffic's three lists of transfers */
    uint64_t number;         /* which the receiver chose */
    uint64_t buffer, offset; /* what an incoming transfer asks for */
    uint64_t chunk_limit;    /* the size of an outgoing transfer's chunks */
    uint64_t started_bytes, moved_bytes;
    size_t delivery_count; /* deliveries that have been taken, and have not ended */
    size_t references;     /* one for each chunk and delivery, for a pause, and until `ended` */
    bool is_outgoing, has_ended;
    bool is_gpu_to_gpu; /* the link moves GPU memory at both ends: the region's, or a ferry's */
    bool is_unmappable; /* the link has CUDA IPC, but cannot send the region's GPU memory by it */
};

struct traffic {
    /* For the owner */
    struct link *link;     /* the owner sets it, and may replace a link that never came up */
    struct bytes outbox;   /* messages for the owner to send on the link */
    struct list due_entry; /* in the list `due`, from which the owner takes it */

    /* Private */
    struct staging *staging;
    struct list *due;
    struct list unrequested; /* incoming transfers whose `fetch` has yet to be sent */
    struct list incoming, outgoing;
    struct map incoming_by_number;
    struct list chunks;   /* that are under way, or quarantined */
    size_t sending_count; /* outgoing chunks that are under way */
    uint64_t last_number;
    bool is_sending; /* send_chunks() is running, and must not be re-entered */
};

/*
 * `staging` must outlive the traffic and all of its deliveries. The traffic adds itself to `due`
 * whenever it has requests to queue, or something in its outbox.
 */
void traffic_init(struct traffic *traffic, struct staging *staging, struct list *due);

static inline void traffic_mark_due(struct traffic *traffic)
{
    if (list_is_empty(&traffic->due_entry))
        list_push_back(traffic->due, &traffic->due_entry);
}

/* ---- Receiving ---- */

/*
 * Starts a transfer that fills `transfer->region` from `buffer`, beginning at `offset`. The link
 * need not be up, since the request waits for traffic_queue_requests().
 */
void traffic_fetch(struct traffic *traffic, struct transfer *transfer, uint64_t buffer,
                   uint64_t offset);

/* Puts a `fetch` in the outbox for each waiting transfer, up to the limit of unanswered ones. */
void traffic_queue_requests(struct traffic *traffic);

/* Handles the link's `chunk` event. A chunk that does not fit its transfer closes the link. */
struct chunk *traffic_on_chunk(struct traffic *traffic, const struct chunk_header *header);

void traffic_on_refused(struct traffic *traffic, const struct msg_fetch_refused *refusal);

/* Frees a delivery that has been copied, which may end its transfer. The traffic may be gone. */
void delivery_end(struct delivery *delivery);

/* ---- Sending ---- */

/* Answers a peer's `fetch` by sending `transfer->region`. */
void traffic_serve(struct traffic *traffic, struct transfer *transfer,
                   const struct msg_fetch *fetch);

/* Answers the peer's `fetch` of that number with an error. */
void traffic_refuse(struct traffic *traffic, uint64_t number, const struct error *why);

/*
 * Lets a paused transfer send or, unless `failure` is NULL, aborts it. The transfer may have been
 * released on return.
 */
void transfer_resume(struct transfer *transfer, const struct error *failure);

/* ---- Ending ---- */

/*
 * Ends a transfer early, and calls its `ended` before returning. Chunks that are under way can be
 * stopped only by closing the link, so that may happen too. Does nothing if the transfer has ended.
 */
void transfer_abort(struct transfer *transfer, const struct error *why);

/* Call this when the link is down. It ends every transfer with `cause`. */
void traffic_on_down(struct traffic *traffic, const struct error *cause);

/* Call this when the link is gone. It ends the quarantine, and frees what the traffic holds. */
void traffic_on_gone(struct traffic *traffic);
