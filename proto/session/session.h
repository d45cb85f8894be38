/*
 * A session is the stream of messages between the scheduler and one client or worker. It outlives
 * any one link: messages go in numbered batches, which are kept until acknowledged, sent again on
 * the next link, and delivered once each, in order. A scheduler with a journal acknowledges twice:
 * that a batch has come, which opens the window, and that it is durable. It does no I/O of its own.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "proto/codec/message.h"

struct session;

struct session_events {
    /* Sends two parts as one frame, on the current link. */
    void (*transmit)(struct session *session, struct span head, struct span body);
    /* Takes the messages of the next batch. */
    bool (*deliver)(struct session *session, struct span messages, struct error *err);
};

struct session {
    const struct session_events *events;
    struct decoder decoder;
    struct bytes head;
    bool is_attached;

    struct list undurable;    /* batches that have been acknowledged, and must be kept even so */
    struct list sent, unsent; /* those that have not */
    uint64_t last_numbered, last_acknowledged;
    size_t sent_bytes;
    size_t backlog; /* the bytes of all three lists */

    uint64_t last_delivered, last_confirmed;
    size_t unconfirmed_bytes;
    bool has_journal; /* and only then do the next three count */
    uint64_t last_durable, confirmed_durable;
    size_t kept_bytes; /* at most this many are being kept by the sender */
    struct map early;  /* batches that overtook another, by number */
};

void session_init(struct session *session, const struct session_events *events);
void session_free(struct session *session);

/* A new link is up, or the old one is down. */
void session_attach(struct session *session);
void session_detach(struct session *session);

/* The other end has restarted: all that was not durable is sent again, and its numbers start
 * afresh. */
void session_restart(struct session *session);

/* For the end that keeps the journal. Every batch up to this one is in it, and so has been
 * delivered. */
void session_set_durable(struct session *session, uint64_t batch);

/* Takes all the messages in `outbox`, and leaves it empty. False if memory runs out. */
MUST_USE bool session_send(struct session *session, struct bytes *outbox);

/* Transmits what the window allows, and an acknowledgement if one is due. Call it every turn. */
MUST_USE bool session_flush(struct session *session);

bool session_receive(struct session *session, struct span frame, struct error *err);
