/*
 * A simulated peer of the scheduler, which is a client or a worker, with its session. Every model
 * of a peer embeds a `struct sim_peer`, and exchanges messages with the scheduler through it.
 */
#pragma once

#include "common/base/must.h"
#include "common/base/vec.h"
#include "common/config/settings.h"
#include "proto/codec/message.h"

struct machine;
struct session_mark;
struct world;

enum direction {
    TO_SCHEDULER,
    TO_PEER,
    DIRECTION_COUNT
};

enum departure {
    DEPARTURE_ABRUPT,   /* the link just breaks, so the scheduler waits out the grace period */
    DEPARTURE_GRACEFUL, /* the peer ends its session */
};

struct sim_peer {
    /* The model sets these before it joins, and zeroes the rest. */

    /* Handles a batch of messages from the scheduler, which is valid only during the call. */
    void (*on_messages)(struct sim_peer *peer, struct span messages);
    /* The peer has reconnected to a restarted scheduler, and has sent its retained batches. */
    void (*on_scheduler_restart)(struct sim_peer *peer, uint64_t incarnation);
    /* The simulation is over. This checks that the model's work is done, and frees the model. */
    void (*finish)(struct sim_peer *peer);

    /*
     * The scheduler has ended a client's session. NULL for a client to which that may not happen.
     */
    void (*on_dismissed)(struct sim_peer *peer);
    struct machine *machine; /* NULL for a client */
    bool may_be_refused;     /* by a restarted scheduler, as the driver would do */

    /* Any model may read the rest. */
    struct world *world;
    uint64_t id;
    enum program role;
    const char *name;
    bool is_gone;        /* the peer has left or died, and so sends and receives nothing more */
    bool is_connected;   /* false from a restart of the scheduler until the peer has reconnected */
    struct bytes outbox; /* what a client has queued; a worker's core has an outbox of its own */

    uint64_t unrecorded_restarts; /* how many schedulers in a row have not had it in the journal */

    /* When the latest transmission in each direction arrives. A later one may not overtake it. */
    uint64_t last_arrival[DIRECTION_COUNT];

    /* The peer's batches of messages are numbered from 1. */
    uint64_t last_sent_batch;
    uint64_t last_delivered_batch;     /* the last that the present scheduler has */
    VEC(struct span) retained_batches; /* the latest ones, which the journal may still lack */
};

/* ---- For the peer's model ---- */

/* Adds the peer to the world, gives it its id, and opens its session. `name` is not copied. */
void sim_peer_join(struct world *world, struct sim_peer *peer, enum program role, const char *name);

/* Adds a message to a client's outbox, as in QUEUE(peer, cancel, .buffer = 7). */
#define QUEUE(peer, ...) must(ENCODE(&(peer)->outbox, __VA_ARGS__))

/* Sends the scheduler all that a client has queued. */
void sim_peer_flush(struct sim_peer *peer);

/* Sends the scheduler all of `outbox`, and empties it. A peer that has gone sends nothing. */
void sim_peer_send(struct sim_peer *peer, struct bytes *outbox);

/* Ends the peer's part in the simulation. What it has already sent still arrives. */
void sim_peer_leave(struct sim_peer *peer, enum departure departure);

/* ---- For the scheduler's driver ---- */

/* Sends the peer all of the scheduler's `outbox` for it, and empties that. */
void sim_peer_deliver(struct sim_peer *peer, struct bytes *outbox);

/* Frees the retained batches up to and including `batch`, since the journal has them. */
void sim_peer_confirm_batches(struct sim_peer *peer, uint64_t batch);

/*
 * Has the peer reconnect, after a while, to a scheduler that has just restarted. `mark` is how far
 * the peer's session had got according to the journal, or NULL if the journal does not know it.
 */
void sim_peer_schedule_reconnect(struct sim_peer *peer, const struct session_mark *mark);

/* ---- For the simulation ---- */

/* Lets nothing pass in either direction for `duration`. The scheduler notices the silence. */
void sim_peer_partition(struct sim_peer *peer, uint64_t duration);

/* Frees what the session holds, and calls the model's `finish`, which frees `peer`. */
void sim_peer_finish(struct sim_peer *peer);
