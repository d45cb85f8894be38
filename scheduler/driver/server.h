/*
 * The top of the scheduler's driver, which gives the core its I/O. The driver turns links, time and
 * the journal into the core's events, and carries out the core's actions. It all runs on the loop's
 * thread, apart from the writes to the journal.
 */
#pragma once

#include "common/daemon/heap_trimmer.h"
#include "scheduler/driver/acceptor.h"
#include "scheduler/driver/connection.h"
#include "scheduler/driver/core_runner.h"
#include "scheduler/driver/journal_writer.h"

/* The owner may query `runner.core`. The rest is private. */
struct server {
    struct node *node;
    struct core_runner runner;
    struct connection_table connections;
    struct acceptor acceptor;
    struct heap_trimmer trimmer;
    struct journal_writer journal_writer; /* unused without a journal */
    bool is_serving;                      /* between server_start() and server_stop() */
};

/*
 * Creates the core, and restores its state from the journal if there is one. That may change the
 * node's epoch. Even if this fails, the caller must call server_stop(), and keep the server at the
 * same address until the loop is closed.
 */
bool server_open(struct server *server, struct node *node, struct error *err);

/*
 * Call it before the loop runs. `cluster` has the fields of `welcome` that describe the whole
 * cluster. It is copied, but what it points to must outlive the server.
 */
void server_start(struct server *server, const struct msg_welcome *cluster);

/* Takes the socket that waits at `listener`. */
void server_accept(struct server *server, uv_stream_t *listener);

/* How long ago the last frame came from a peer. The core must know that peer. */
uint64_t server_peer_silence(const struct server *server, uint64_t peer);

/*
 * Ends the core's turn if one is due, and sends what there is for the journal and the peers. Call
 * it in every turn of the loop.
 */
void server_flush(struct server *server);

/*
 * Closes every link, finishes the journal, and frees everything. It runs the loop for that, so call
 * it from outside the loop.
 */
void server_stop(struct server *server);
