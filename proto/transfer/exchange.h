/*
 * Buffers between this process and its peers: workers and clients. It keeps one link to each peer,
 * dialled on first use, through the scheduler's relay if a client finds no other way.
 */
#pragma once

#include "proto/transfer/traffic.h"

struct exchange;

struct exchange_events {
    /* A peer wants some of a buffer. Returns a transfer for just that range, or an error. */
    struct transfer *(*serve)(struct exchange *exchange, const struct msg_fetch *fetch,
                              struct error *err);
    /* We dialled `peer`, and the link is up. */
    void (*linked)(struct exchange *exchange, uint64_t peer, const struct link *link);

    /* The rest are optional. */
    void (*offered)(struct exchange *exchange, uint64_t peer, const struct msg_offer *offer);
    /* Offers made to this peer so far may not have been taken up. */
    void (*unlinked)(struct exchange *exchange, uint64_t peer, const struct error *cause);
    /* Some link is gone, so exchange_mappings_dropped() may have changed. */
    void (*gone)(struct exchange *exchange);
};

struct exchange {
    struct node *node;
    const struct exchange_events *events;
    const union address *relay; /* the scheduler's, or NULL never to use one */
    struct staging staging;
    struct decoder decoder;
    uv_tcp_t server;
    struct map current; /* each peer's link */
    struct list peers;  /* those, and the ones that are closing */
    uint64_t last_mark;
};

/* Where a buffer is, or is to go. */
struct holder {
    uint64_t id;
    const char *address; /* "" for a client, which must have dialled us */
};

/* The exchange must last until its loop is closed. */
void exchange_init(struct exchange *exchange, struct node *node,
                   const struct exchange_events *events, const union address *relay);

/* Updates `address` with the port that was chosen. */
bool exchange_listen(struct exchange *exchange, union address *address, struct error *err);
void exchange_stop_listening(struct exchange *exchange);

/* Fills `transfer->region` from `buffer`, starting at `offset`. Failures come as `ended`. */
void exchange_fetch(struct exchange *exchange, struct holder from, uint64_t buffer, uint64_t offset,
                    struct transfer *transfer);

/* Asks a worker to fetch a buffer from us. */
bool exchange_offer(struct exchange *exchange, struct holder to, const struct msg_offer *offer,
                    struct error *err);

/* Sends what this turn has asked for. Call it every turn. */
void exchange_flush(struct exchange *exchange);

/*
 * A peer's UCX keeps our GPU memory mapped for as long as its link lasts. This closes the links
 * that may hold a mapping, and returns a mark to ask about; they are dialled again when needed.
 */
uint64_t exchange_drop_mappings(struct exchange *exchange);
bool exchange_mappings_dropped(const struct exchange *exchange, uint64_t mark);

/* Call it after node_close_links(). */
void exchange_free(struct exchange *exchange);
