/*
 * A link is an authenticated connection between two processes. It starts as a TCP socket; if both
 * ends can, its traffic then moves to UCX, and the socket stays open beside it. A link that is
 * silent for the cluster's heartbeat time-out goes down, with a transient cause.
 *
 * A link ends in two steps, each reported once and always from the loop, never from inside a call
 * made here. `down` says that nothing more will arrive. `gone` says that the peer has let go too,
 * by closing its socket or dying, so that it can no longer touch our memory; the link is then
 * freed.
 */
#pragma once

#include "common/transport/address.h"
#include "proto/link/node.h"
#include "proto/link/retry.h"

struct link;

struct link_events {
    /* Listeners: the peer knows the secret. Adds to `welcome`, or refuses with an error. */
    bool (*greet)(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                  struct error *err);
    /* Dialers, optional: the peer knows the secret, and the transport is about to be chosen. */
    bool (*welcomed)(struct link *link, const struct msg_welcome *welcome, struct error *err);

    void (*up)(struct link *link);
    /* An error closes the link. Frames may overtake one another. */
    bool (*frame)(struct link *link, struct span frame, struct error *err);
    /* Optional; as in wire_events. */
    struct chunk *(*chunk)(struct link *link, const struct chunk_header *header);
    void (*down)(struct link *link, const struct error *cause);
    /* Optional. */
    void (*gone)(struct link *link);
    /* Optional, for a held link that is down: link_peer_lingers() may have changed. */
    void (*presence)(struct link *link);
    /* The scheduler: a client wants `worker` through us. Takes the descriptor. */
    void (*relay)(struct link *link, int socket, uint64_t worker);
};

enum link_state {
    LINK_AWAITING_CHALLENGE, /* dialer */
    LINK_AWAITING_HELLO,     /* listener */
    LINK_AWAITING_WELCOME,   /* dialer */
    LINK_UPGRADING,
    LINK_UP,
    LINK_FAILED, /* and `down` is on its way */
    LINK_DOWN,
};

enum {
    NONCE_SIZE = 16
};

struct link {
    /* The owner's */
    void *owner, *data;

    /* For the owner to read */
    struct node *node;
    enum link_state state;
    bool is_dialer, is_authenticated, is_relayed;
    char peer_name[ADDRESS_SIZE]; /* its address, until it has said */
    int peer_process; /* a listener's peer, if that is one of the processes that we see; or 0 */
    /* Once it is up: */
    bool is_ucx, is_slow;
    char detail[256];  /* UCX's lanes, or why not UCX */
    uint64_t heard_at; /* its last frame, by uv_now() */
    /* Once it is down. A goodbye that comes later replaces a transient one: */
    struct error cause;

    /* Private */
    const struct link_events *events;
    struct list node_entry, stranger_entry;
    struct wire *tcp, *ucx;
    uv_timer_t timer;
    uint64_t deadline; /* of the step that it is taking */
    uv_timer_cb on_expiry;
    uint64_t target, peer_id;
    unsigned silent_ticks, socket_answers, host_silent_ticks;
    bool is_held, host_is_silent;
    bool is_newcomers;             /* the first link of its dialer */
    uint8_t nonces[2][NONCE_SIZE]; /* the listener's, then the dialer's */
    uint64_t claims[4];            /* the numbers in `hello` that the proofs cover */
    struct place peer_place;       /* a dialer learns only its host and network */
    bool reached_relay, is_probing, probe_was_lost, has_echoed, peer_needs_ucx, peer_stages_gpu;
    bool is_within_host; /* a listener's socket, with nothing between its two ends */
    bool is_tcp_best;
    bool awaits_peer_close, has_shut_down, blames_ucx;
    bool may_drain, is_draining; /* its UCX wire, before closing that */
};

/* Where to dial. */
struct route {
    union address address;
    uint64_t worker; /* who is expected to answer; 0 for the scheduler */
    bool is_relayed; /* `address` is the scheduler's, which passes the connection on */
};

/* Both give NULL only if memory runs out. */
struct link *link_dial(struct node *node, const struct route *route,
                       const struct link_events *events, void *owner);
struct link *link_accept(struct node *node, uv_stream_t *server, const struct link_events *events,
                         void *owner);

/* Sends two parts as one frame. Does nothing unless the link is up. */
void link_send(struct link *link, struct span head, struct span body);

/* The link must be up. GPU memory is allowed only if link_carries_gpu(). */
void link_send_chunk(struct link *link, struct chunk *chunk);
bool link_carries_gpu(const struct link *link);

/* Whether it has cuda_ipc, which moves GPU memory far faster than any lane does host memory. */
bool link_favours_gpu(const struct link *link);

/* UCX shows no progress within a chunk. This is the largest that does not look like silence. */
uint64_t link_chunk_limit(const struct link *link);
void link_on_chunk_moved(struct link *link);

/* Tells the peer the reason, which `down` also gets. Harmless if the link is already ending. */
void link_close(struct link *link, const struct error *reason);

/*
 * Keeps the socket of an authenticated link open after `down`, until the peer closes it or the link
 * is released. If both ends do so, the socket stands for a peer that is suspended or dialling
 * again: its kernel goes on answering there, and closes it if the peer dies.
 */
void link_hold(struct link *link);

/* Of a held link: the peer has not closed the socket, and its host answers. */
bool link_peer_lingers(const struct link *link);

/* Closes a link, whether it is held or not. */
void link_release(struct link *link, const struct error *reason);

/* Of one that has failed in its handshake: this process was suspended, so the path may be sound. */
bool link_has_overslept(const struct link *link);

union address link_local_address(const struct link *link);

/* "ucx", "tcp" or "relay". */
const char *link_transport(const struct link *link);

/* Appends the `linked` message that tells the scheduler of a link to `peer`. */
MUST_USE bool link_encode_report(const struct link *link, uint64_t peer, struct bytes *out);
