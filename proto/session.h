/*
 * A session is the stream of messages between the scheduler and one client or worker. It outlives
 * any one link: messages go in numbered batches, which are kept until acknowledged, sent again on
 * the next link, and delivered once each, in order. It does no I/O of its own.
 */
#pragma once

#include "common/list.h"
#include "common/map.h"
#include "proto/message.h"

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

    struct list sent, unsent; /* batches that have not been acknowledged */
    uint64_t last_numbered, last_acknowledged;
    size_t sent_bytes;
    size_t backlog; /* the bytes of both lists */

    uint64_t last_delivered, last_confirmed;
    size_t unconfirmed_bytes;
    struct map early; /* batches that overtook another, by number */
};

void session_init(struct session *session, const struct session_events *events);
void session_free(struct session *session);

/* A new link is up, or the old one is down. */
void session_attach(struct session *session);
void session_detach(struct session *session);

/* Takes all the messages in `outbox`, and leaves it empty. False if memory runs out. */
MUST_USE bool session_send(struct session *session, struct bytes *outbox);

/* Transmits what the window allows, and an acknowledgement if one is due. Call it every turn. */
MUST_USE bool session_flush(struct session *session);

bool session_receive(struct session *session, struct span frame, struct error *err);
