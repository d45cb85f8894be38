/*
 * A connection is the driver's record of one client or worker. It joins the peer's session to
 * whichever link the peer has at present, and lasts for as long as the core knows the peer.
 *
 * While a link belongs to a connection, the link's `data` points to that connection.
 */
#pragma once

#include "common/base/map.h"
#include "proto/link/link.h"
#include "proto/session/session.h"
#include "scheduler/driver/core_runner.h"

/* Other modules may read a connection. */
struct connection {
    struct connection_table *table;
    uint64_t id; /* the peer's id in the core */
    enum program role;
    char *name;

    struct session session;
    struct list flush_entry; /* in table->to_flush */
    bool awaits_journal;     /* nothing is sent until the journal has the peer's arrival */

    struct link *link;      /* NULL while the peer is disconnected */
    uint64_t last_frame_at; /* by uv_now(), on the previous link */

    /* While a client is disconnected, these show whether it is suspended or dead. */
    struct link *held_link;        /* the link that went down, until its socket closes; or NULL */
    struct exit_watch *exit_watch; /* NULL unless the client's process is on this machine */
};

struct connection_table {
    struct core_runner *runner;
    const struct logger *log;
    bool has_journal;
    struct map by_id;
    struct list to_flush; /* the connections whose sessions may have something to transmit */
};

/* ---- The table ---- */

/* `runner` and `log` must outlive the table. */
void connection_table_init(struct connection_table *table, struct core_runner *runner,
                           const struct logger *log, bool has_journal);

/*
 * Frees every connection, and closes its link with `reason`. The core gets no event for that. The
 * table is left empty, and may still be used.
 */
void connection_table_close(struct connection_table *table, const struct error *reason);

/* Transmits all that the sessions have ready. Call it in every turn of the loop. */
void connection_table_flush(struct connection_table *table);

/* Returns NULL if the core knows no such peer. */
static inline struct connection *connection_by_id(const struct connection_table *table, uint64_t id)
{
    return map_get(&table->by_id, id);
}

/* ---- Peers that come and go ---- */

/*
 * Reports a peer's arrival to the core, and creates a connection that has no link yet. `id` must be
 * free. Returns NULL if the core refuses the peer.
 */
struct connection *connection_create(struct connection_table *table, uint64_t id,
                                     const struct msg_hello *hello, const char *name,
                                     struct error *err);

/* Creates a connection with no link, for a session that the core has restored from the journal. */
void connection_restore(struct connection_table *table, const struct session_mark *mark);

/* Frees a connection whose peer the core has forgotten, and closes its link. */
void connection_end(struct connection *connection);

/* ---- Links ---- */

/*
 * Gives the connection a link that has just authenticated, and closes any earlier link. It then
 * reports to the core that the peer is connected, and fails if the core does.
 */
bool connection_take_link(struct connection *connection, struct link *link, struct error *err);

/* These handle the events of the connection's link, and pass on to the core what comes of them. */
void connection_on_link_up(struct connection *connection);
bool connection_on_frame(struct connection *connection, struct span frame, struct error *err);
void connection_on_link_down(struct connection *connection, const struct error *cause);

/* These handle the `presence` and `gone` events of the held link. */
void connection_on_presence(struct connection *connection);
void connection_on_link_gone(struct connection *connection);

/* How long ago the peer's last frame arrived. */
uint64_t connection_silence(const struct connection *connection);

/* ---- Sending ---- */

/* Moves all the messages of `outbox` into the session. The next flush transmits them. */
void connection_send(struct connection *connection, struct bytes *outbox);

/* The journal has the peer's batches up to `batch`, so the peer need no longer keep them. */
void connection_on_journal_written(struct connection *connection, uint64_t batch);

/* An entry that mentions the peer could not be written. */
void connection_on_journal_failed(struct connection *connection);
