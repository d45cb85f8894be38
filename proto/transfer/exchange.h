/*
 * An exchange moves buffers between this process and its peers, which are workers and clients. It
 * keeps one link to each peer, and dials on first use. A client that cannot reach a worker directly
 * goes through the scheduler's relay. The exchange belongs to the loop's thread.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "proto/link/link.h"
#include "proto/transfer/staging.h"
#include "proto/transfer/traffic.h"

struct exchange;

struct exchange_events {
    /*
     * A peer asks for a range of a buffer. Returns a transfer whose region is exactly that range,
     * or NULL with an error to send back.
     */
    struct transfer *(*serve)(struct exchange *exchange, const struct msg_fetch *fetch,
                              struct error *err);

    /* A link that this process dialled is up. */
    void (*linked)(struct exchange *exchange, uint64_t peer, const struct link *link);

    /* Optional: a client asks this worker to fetch a buffer from it. */
    void (*offered)(struct exchange *exchange, uint64_t peer, const struct msg_offer *offer);

    /* Optional: a link is down, so the offers that were sent on it may not have arrived. */
    void (*unlinked)(struct exchange *exchange, uint64_t peer, const struct error *cause);

    /* Optional: exchange_is_mapped() may have changed. */
    void (*unmapped)(struct exchange *exchange);
};

/* All of the fields are private. */
struct exchange {
    struct node *node;
    const struct exchange_events *events;
    const union address *relay;
    struct staging staging;
    struct decoder decoder;
    uv_tcp_t server;
    bool is_listening;
    struct map current_links; /* the newest struct peer_link to each peer, by the peer's id */
    struct list all_links;    /* those, and the ones that are closing */
    struct list due;          /* each struct traffic that may have something to send */
};

/* The peer to fetch from, or to offer to. */
struct peer_contact {
    uint64_t id;
    const char *address; /* HOST:PORT; or "" for a client, which must have dialled this process */
};

/*
 * `relay` points to the scheduler's address, which is read whenever a relay is needed, or is NULL
 * never to use one. The arguments must outlive the exchange, which must last until the loop is
 * closed.
 */
void exchange_init(struct exchange *exchange, struct node *node,
                   const struct exchange_events *events, const union address *relay);

/* Call it after node_close_links(), while the devices are still open. */
void exchange_free(struct exchange *exchange);

/* Accepts links on `address`, and updates it with the port that was chosen. */
bool exchange_listen(struct exchange *exchange, union address *address, struct error *err);

/* Harmless if the exchange is not listening. */
void exchange_stop_listening(struct exchange *exchange);

/*
 * Starts filling `transfer->region` from the peer's `buffer`, beginning at `offset`. Every failure
 * comes through the transfer's `ended`, perhaps before this returns.
 */
void exchange_fetch(struct exchange *exchange, struct peer_contact from, uint64_t buffer,
                    uint64_t offset, struct transfer *transfer);

/* Asks a worker to fetch a buffer from this process. A later failure comes as `unlinked`. */
bool exchange_offer(struct exchange *exchange, struct peer_contact to,
                    const struct msg_offer *offer, struct error *err);

/* Sends the requests, offers and refusals that have been queued. Call it in every turn. */
void exchange_flush(struct exchange *exchange);

/*
 * Asks the peers that have mapped the GPU allocation at `base` to unmap it, so that freeing it will
 * give its memory back. No transfer may use the allocation any more. Others are not disturbed.
 */
void exchange_recall(struct exchange *exchange, const void *base);

/* Whether any peer may have that allocation mapped. A frozen peer has, until it resumes or dies. */
bool exchange_is_mapped(const struct exchange *exchange, const void *base);

/* Ends every mapping between this process and its peers. Later transfers map what they need. */
void exchange_drop_mappings(struct exchange *exchange);
