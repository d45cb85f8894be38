/*
 * When a link goes down for a reason that may pass, the core starts the peer's grace period. For
 * any other reason, the peer has left.
 *
 * A client gets more time than that, because a user may suspend a program for hours. Its link is
 * *held*: the socket stays open after the link has gone down. For as long as the client's kernel
 * answers on that socket, the core counts the client as connected. A client on this machine has its
 * process watched as well, so that its death is noticed at once.
 */
#include "scheduler/driver/connection.h"

#include "common/base/must.h"
#include "scheduler/driver/exit_watch.h"

static void notify_core(const struct connection *connection, struct scheduler_event event)
{
    event.peer = connection->id;
    core_runner_notify(connection->table->runner, event);
}

static void flush_later(struct connection *connection)
{
    list_move_back(&connection->table->to_flush, &connection->flush_entry);
}

/* Clients come and go all the time, so only workers are logged by default. */
static enum log_level log_level_of(const struct connection *connection)
{
    return connection->role == PROGRAM_WORKER ? LOG_INFO : LOG_DEBUG;
}

/* ---- Losing a link ---- */

/* Stops the session from using the link, which stays open. Returns that link, or NULL. */
static struct link *detach_link(struct connection *connection)
{
    struct link *link = connection->link;
    if (link)
        connection->last_frame_at = link->last_frame_at;
    connection->link = NULL;
    session_detach(&connection->session);
    return link;
}

/* Closes the connection's link, if it has one, whether that is in use or held. */
static void close_link(struct connection *connection, treadle_status status, const char *reason)
{
    struct link *link = connection->held_link;
    if (!link)
        link = detach_link(connection);
    if (link) {
        struct error cause;
        error_set(&cause, status, "%s", reason);
        link->data = NULL;
        link_release(link, &cause);
    }
    exit_watch_stop(connection->exit_watch);
    connection->exit_watch = NULL;
    connection->held_link = NULL;
}

/* Reports to the core that the peer has disconnected or, if `cause` will not pass, has left. */
static void report_absence(const struct connection *connection, const struct error *cause)
{
    if (!is_transient(cause)) {
        notify_core(connection, (struct scheduler_event){.kind = PEER_LEFT});
        return;
    }
    log_at(connection->table->log, log_level_of(connection), "%s has disconnected: %s",
           connection->name, cause->message);
    notify_core(connection, (struct scheduler_event){.kind = PEER_DISCONNECTED});
}

void connection_on_presence(struct connection *connection)
{
    const struct link *link = connection->held_link;
    if (!link_peer_is_present(link)) {
        report_absence(connection, &link->cause);
        return;
    }
    log_info(connection->table->log, "waiting for %s, whose host still answers: %s",
             connection->name, link->cause.message);
    notify_core(connection, (struct scheduler_event){.kind = PEER_RECONNECTED});
}

void connection_on_link_gone(struct connection *connection)
{
    const struct link *link = connection->held_link;
    connection->held_link = NULL;
    report_absence(connection, &link->cause);
}

static void on_client_exit(void *context)
{
    struct connection *connection = context;
    struct error cause;
    error_set(&cause, TREADLE_LOST, "its process has ended");
    log_debug(connection->table->log, "%s has died", connection->name);
    close_link(connection, cause.status, cause.message);
    report_absence(connection, &cause);
}

/* Holds a client's link that has gone down, and starts to watch for signs of the client's death. */
static void wait_for_client(struct connection *connection)
{
    const struct link *link = connection->link;
    connection->held_link = connection->link;
    detach_link(connection);
    connection_on_presence(connection);
    if (link->peer_process)
        connection->exit_watch =
            exit_watch_start(&link->node->loop->uv, link->peer_process, on_client_exit, connection);
}

void connection_on_link_down(struct connection *connection, const struct error *cause)
{
    if (is_transient(cause) && connection->role == PROGRAM_CLIENT) {
        wait_for_client(connection);
        return;
    }
    close_link(connection, cause->status, cause->message);
    report_absence(connection, cause);
}

/* ---- Using a link ---- */

bool connection_take_link(struct connection *connection, struct link *link, struct error *err)
{
    close_link(connection, TREADLE_UNREACHABLE, "a newer link has replaced this one");
    connection->link = link;
    link->data = connection;
    if (connection->role == PROGRAM_CLIENT)
        link_hold(link);
    struct scheduler_event event = {.kind = PEER_RECONNECTED, .peer = connection->id};
    return core_runner_step(connection->table->runner, event, err);
}

void connection_on_link_up(struct connection *connection)
{
    log_at(connection->table->log, log_level_of(connection), "%s has connected over %s (%s)",
           connection->name, link_transport(connection->link), connection->link->detail);
    session_attach(&connection->session);
    flush_later(connection);
}

bool connection_on_frame(struct connection *connection, struct span frame, struct error *err)
{
    flush_later(connection); /* the frame may call for an acknowledgement */
    return session_receive(&connection->session, frame, err);
}

uint64_t connection_silence(const struct connection *connection)
{
    const struct link *link = connection->link;
    uint64_t last_frame_at = link ? link->last_frame_at : connection->last_frame_at;
    return (uv_now(&connection->table->runner->loop->uv) - last_frame_at) * MILLISECOND;
}

/* ---- The session ---- */

static void on_transmit(struct session *session, struct span head, struct span body)
{
    struct connection *connection = CONTAINER_OF(session, struct connection, session);
    link_send(connection->link, head, body);
}

static bool on_deliver(struct session *session, struct span messages, struct error *err)
{
    struct connection *connection = CONTAINER_OF(session, struct connection, session);
    struct scheduler_event event = {
        .kind = PEER_SENT,
        .peer = connection->id,
        .messages = messages,
        .batch = session->last_delivered,
    };
    return core_runner_step(connection->table->runner, event, err);
}

void connection_send(struct connection *connection, struct bytes *outbox)
{
    must(session_send(&connection->session, outbox));
    flush_later(connection);
}

void connection_on_journal_written(struct connection *connection, uint64_t batch)
{
    session_set_durable(&connection->session, batch);
    connection->awaits_journal = false;
    flush_later(connection);
}

void connection_on_journal_failed(struct connection *connection)
{
    /* Work that has been accepted goes on even with a full disk, so a new worker may take it. */
    connection->awaits_journal = false;
    flush_later(connection);
}

/* ---- Peers that come and go ---- */

static struct connection *add_connection(struct connection_table *table,
                                         const struct session_mark *mark)
{
    static const struct session_events events = {.transmit = on_transmit, .deliver = on_deliver};
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){
        .table = table,
        .id = mark->peer,
        .role = mark->role,
        .name = must_copy_text(mark->name),
    };
    session_init(&connection->session, &events);
    if (table->has_journal)
        session_set_durable(&connection->session, mark->batch);
    list_init(&connection->flush_entry);
    must(map_put(&table->by_id, connection->id, connection));
    return connection;
}

struct connection *connection_create(struct connection_table *table, uint64_t id,
                                     const struct msg_hello *hello, const char *name,
                                     struct error *err)
{
    bool is_returning = hello->id != 0;
    struct scheduler_event arrival = {
        .kind = PEER_ARRIVED,
        .peer = id,
        .role = hello->role,
        .name = name,
        .is_returning = is_returning,
    };
    if (!core_runner_step(table->runner, arrival, err))
        return NULL;

    struct session_mark mark = {.peer = id, .role = hello->role, .name = name};
    struct connection *connection = add_connection(table, &mark);
    /* A new worker gets no work until a restarted scheduler would know to wait for it. */
    connection->awaits_journal =
        table->has_journal && hello->role == PROGRAM_WORKER && !is_returning;
    return connection;
}

void connection_restore(struct connection_table *table, const struct session_mark *mark)
{
    add_connection(table, mark);
}

/* The caller takes the connection out of the table's map. */
static void destroy_connection(struct connection *connection, treadle_status status,
                               const char *reason)
{
    close_link(connection, status, reason);
    list_remove(&connection->flush_entry);
    session_free(&connection->session);
    free(connection->name);
    free(connection);
}

void connection_end(struct connection *connection)
{
    struct connection_table *table = connection->table;
    log_at(table->log, log_level_of(connection), "%s has left", connection->name);
    map_remove(&table->by_id, connection->id);
    destroy_connection(connection, TREADLE_LOST, "it has ended the session");
}

/* ---- The table ---- */

void connection_table_init(struct connection_table *table, struct core_runner *runner,
                           const struct logger *log, bool has_journal)
{
    *table = (struct connection_table){.runner = runner, .log = log, .has_journal = has_journal};
    list_init(&table->to_flush);
}

void connection_table_close(struct connection_table *table, const struct error *reason)
{
    map_each(connection, &table->by_id, struct connection)
        destroy_connection(connection, reason->status, reason->message);
    map_free(&table->by_id);
}

void connection_table_flush(struct connection_table *table)
{
    while (!list_is_empty(&table->to_flush)) {
        struct connection *connection = list_pop(&table->to_flush, struct connection, flush_entry);
        if (!connection->awaits_journal)
            must(session_flush(&connection->session));
    }
}
