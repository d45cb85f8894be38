/*
 * This file puts the driver's modules together. They are, lowest first:
 *
 *     exit_watch       notices the death of a client on this machine
 *     relay            carries buffers for a client that cannot reach a worker
 *     journal          the journal's files
 *     journal_writer   writes the core's entries to them, on another thread
 *     core_runner      feeds events to the core, and knows when its turn must end
 *     connection       each peer's session, and the link that it has at present
 *     acceptor         finds the connection that a new link belongs to
 */
#include "scheduler/driver/server.h"

#include "common/os/allocation.h"
#include "common/text/text.h"

#include <stdio.h>
#include <time.h>

/* ---- Serving ---- */

void server_accept(struct server *server, uv_stream_t *listener)
{
    acceptor_accept(&server->acceptor, listener);
}

uint64_t server_peer_silence(const struct server *server, uint64_t peer)
{
    return connection_silence(connection_by_id(&server->connections, peer));
}

static void perform_actions(struct server *server)
{
    struct scheduler_action action;
    while (scheduler_next_action(server->runner.core, &action)) {
        struct connection *connection = connection_by_id(&server->connections, action.peer);
        switch (action.kind) {
        case SEND_OUTBOX:
            connection_send(connection, action.outbox);
            break;
        case END_SESSION:
            connection_end(connection);
            break;
        }
    }
}

void server_flush(struct server *server)
{
    if (!server->is_serving)
        return;
    if (core_runner_end_turn(&server->runner)) {
        heap_trimmer_note_activity(&server->trimmer);
        perform_actions(server);
        core_runner_schedule_turn(&server->runner);
    }
    if (server->connections.has_journal)
        journal_writer_flush(&server->journal_writer);
    connection_table_flush(&server->connections);
}

/* ---- The journal ---- */

static void on_journal_outcome(struct journal_writer *writer, const struct journal_entry *entry,
                               const struct error *failure)
{
    struct server *server = CONTAINER_OF(writer, struct server, journal_writer);
    struct scheduler_event event = {.kind = JOURNAL_WRITTEN};
    if (failure)
        event = (struct scheduler_event){.kind = JOURNAL_FAILED, .name = failure->message};
    core_runner_notify(&server->runner, event);

    vec_each(mark, &entry->marks) {
        struct connection *connection = connection_by_id(&server->connections, mark->peer);
        if (!connection)
            continue; /* the peer has left while the entry was being written */
        if (failure)
            connection_on_journal_failed(connection);
        else
            connection_on_journal_written(connection, mark->batch);
    }
}

/* Replays the journal into the core, and creates a connection for each session that it restores. */
static bool open_journal(struct server *server, struct error *err)
{
    struct node *node = server->node;
    struct state_folder folder =
        cluster_file_state_folder(node->settings->cluster_file, node->settings->state_dir);

    server->journal_writer = (struct journal_writer){
        .core = server->runner.core,
        .log = node->log,
        .on_outcome = on_journal_outcome,
    };
    if (!journal_writer_start(&server->journal_writer, &node->loop->uv, folder.path, err))
        return false;

    struct session_mark mark;
    size_t cursor = 0;
    while (scheduler_next_session(server->runner.core, &cursor, &mark))
        connection_restore(&server->connections, &mark);

    log_info(node->log, "the journal is in %s", folder.path);
    size_t restored_count = server->connections.by_id.count;
    if (restored_count > 0)
        log_info(node->log, "waiting for %zu workers and clients to come back", restored_count);
    return true;
}

/* ---- Starting and stopping ---- */

/* What must be added to a time from uv_hrtime() to give nanoseconds since 1970. */
static uint64_t measure_date_offset(void)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return date.tv_sec * SECOND + date.tv_nsec - uv_hrtime();
}

bool server_open(struct server *server, struct node *node, struct error *err)
{
    const struct settings *settings = node->settings;
    bool has_journal = !word_equal(settings->state_dir, "none");
    uint64_t total_memory = allocation_memory().value;
    struct scheduler_options options = {
        .epoch = node->epoch,
        .client_grace = settings->client_grace,
        .worker_grace = settings->worker_grace,
        .worker_loss_limit = settings->worker_loss_limit,
        .lineage_limit = amount_of(settings->lineage_limit, total_memory),
        .history_limit = amount_of(settings->history_limit, total_memory),
        .timeline_limit = amount_of(settings->timeline_limit, total_memory),
        .has_journal = has_journal,
        .date_offset = measure_date_offset(),
        .started_at = uv_hrtime(),
    };

    *server = (struct server){.node = node};
    core_runner_init(&server->runner, node->loop, &options);
    connection_table_init(&server->connections, &server->runner, node->log, has_journal);
    acceptor_init(&server->acceptor, node, &server->connections);
    heap_trimmer_init(&server->trimmer, &node->loop->uv);
    if (has_journal && !open_journal(server, err))
        return false;
    node->epoch = scheduler_identity(server->runner.core).epoch;
    return true;
}

void server_start(struct server *server, const struct msg_welcome *cluster)
{
    acceptor_start(&server->acceptor, cluster);
    server->is_serving = true;
}

void server_stop(struct server *server)
{
    /* With a journal the sessions can be resumed, so the peers should wait for a restart. */
    struct error reason;
    treadle_status status = server->connections.has_journal ? TREADLE_UNREACHABLE : TREADLE_LOST;
    error_set(&reason, status, "it has shut down");

    server->is_serving = false;
    connection_table_close(&server->connections, &reason);
    heap_trimmer_stop(&server->trimmer);
    acceptor_close_relays(&server->acceptor);
    node_close_links(server->node, &reason);
    if (server->connections.has_journal)
        journal_writer_stop(&server->journal_writer);
    core_runner_free(&server->runner);
}
