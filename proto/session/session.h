/*
 * A session is the stream of messages between the scheduler and one client or worker. It outlives
 * any one link. Messages go in numbered batches, which the sender keeps until they are acknowledged
 * and sends again on the next link. The receiver delivers each batch once, in order.
 *
 * A scheduler with a journal acknowledges a batch twice. The first says that the batch has arrived,
 * and lets the sender transmit more. The second says that it is on the disk, and lets the sender
 * free it.
 *
 * A session does no I/O: its owner carries the frames.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/list.h"
#include "common/base/map.h"
#include "proto/codec/message.h"

struct session;

/* The spans are valid only during the call. */
struct session_events {
    /* Called from session_flush(), to send `head` and `body` as one frame on the current link. */
    void (*transmit)(struct session *session, struct span head, struct span body);

    /* Called from session_receive() with the messages of the next batch. A failure is passed on. */
    bool (*deliver)(struct session *session, struct span messages, struct error *err);
};

/* The owner may read `is_attached`, `backlog` and `last_delivered`. The rest is private. */
struct session {
    const struct session_events *events;
    bool is_attached;       /* a link is up */
    struct decoder decoder; /* for the heads of incoming frames */
    struct bytes head;      /* scratch space for the head of an outgoing frame */

    /* Sending. A batch passes through these three lists in turn, and each is in order of number. */
    struct list unsent;
    struct list in_flight;
    struct list undurable; /* acknowledged, but not yet in the peer's journal */
    size_t backlog;        /* the bytes of all three lists */
    size_t in_flight_bytes;
    uint64_t last_numbered;     /* the number of the newest batch */
    uint64_t last_acknowledged; /* by the peer */

    /* Receiving */
    struct map out_of_order; /* batches that have overtaken an earlier one, by number */
    uint64_t last_delivered;
    uint64_t last_confirmed;  /* the `last_delivered` that was last sent to the peer */
    size_t unconfirmed_bytes; /* received since then */

    /* Receiving, at an end that has a journal */
    bool has_journal;
    uint64_t last_durable;
    uint64_t last_confirmed_durable; /* the `last_durable` that was last sent to the peer */
    size_t peer_retained_bytes;      /* an upper bound on what the peer keeps until it is durable */
};

/* `events` must outlive the session. */
void session_init(struct session *session, const struct session_events *events);
void session_free(struct session *session);

/* A new link is up. Every unacknowledged batch will be sent on it. */
void session_attach(struct session *session);

/* The link is down, so nothing is transmitted until session_attach(). */
void session_detach(struct session *session);

/*
 * The peer has restarted from its journal. Every batch that was not durable will be sent again, and
 * the peer's own batches are numbered from 1 again. The session is left detached.
 */
void session_restart(struct session *session);

/* For the end with the journal: every batch up to `batch` is in it, and so counts as delivered. */
void session_set_durable(struct session *session, uint64_t batch);

/*
 * Copies all the messages of `outbox` into batches for session_flush() to transmit, and empties
 * `outbox`. Returns false if memory runs out, and the session cannot go on after that.
 */
MUST_USE bool session_send(struct session *session, struct bytes *outbox);

/*
 * Transmits as many batches as the window allows, and an acknowledgement if one is due. Call it in
 * every turn of the loop. Returns false if memory runs out.
 */
MUST_USE bool session_flush(struct session *session);

/* Handles a frame from the peer, and delivers every batch that is then next in order. */
bool session_receive(struct session *session, struct span frame, struct error *err);
