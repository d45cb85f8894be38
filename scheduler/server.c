#include "scheduler/server.h"

#include "common/must.h"
#include "proto/session.h"
#include "scheduler/relay.h"

/* A client or a worker, across all the links that it makes. */
struct connection {
    struct server *server;
    uint64_t id;
    enum program role;
    char *name;
    struct session session;
    struct link *link; /* or NULL */
    struct list flush_entry;
};

static bool tell_core(struct server *server, struct scheduler_event event, struct error *err)
{
    struct error ignored;
    event.now = uv_hrtime();
    server->has_news = true;
    return scheduler_step(server->core, &event, err ? err : &ignored);
}

static void flush_later(struct connection *connection)
{
    list_move_back(&connection->server->to_flush, &connection->flush_entry);
}

static enum log_level level_for(const struct connection *connection)
{
    return connection->role == PROGRAM_WORKER ? LOG_INFO : LOG_DEBUG;
}

/* ---- Connections ---- */

static void transmit(struct session *session, struct span head, struct span body)
{
    link_send(CONTAINER_OF(session, struct connection, session)->link, head, body);
}

static bool deliver(struct session *session, struct span messages, struct error *err)
{
    struct connection *connection = CONTAINER_OF(session, struct connection, session);
    return tell_core(
        connection->server,
        (struct scheduler_event){.kind = PEER_SENT, .peer = connection->id, .messages = messages},
        err);
}

static struct connection *create_connection(struct server *server, const struct link *link,
                                            enum program role, struct error *err)
{
    static const struct session_events session_events = {transmit, deliver};
    do
        server->last_id = server->last_id % (SESSION_ID_LIMIT - 1) + 1;
    while (map_get(&server->connections, server->last_id));

    struct scheduler_event arrival = {
        .kind = PEER_ARRIVED, .peer = server->last_id, .role = role, .name = link->peer_name};
    if (!tell_core(server, arrival, err))
        return NULL;

    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.server = server, .id = arrival.peer, .role = role};
    connection->name = must_copy_text(link->peer_name);
    session_init(&connection->session, &session_events);
    list_init(&connection->flush_entry);
    must(map_put(&server->connections, connection->id, connection));
    return connection;
}

static void drop_link(struct connection *connection, treadle_status status, const char *reason)
{
    if (connection->link) {
        struct error cause;
        error_set(&cause, status, "%s", reason);
        link_close(connection->link, &cause);
        connection->link->data = NULL;
    }
    connection->link = NULL;
    session_detach(&connection->session);
}

static void destroy_connection(struct connection *connection, const char *reason)
{
    drop_link(connection, TREADLE_LOST, reason);
    list_remove(&connection->flush_entry);
    session_free(&connection->session);
    free(connection->name);
    free(connection);
}

/* ---- Links ---- */

static bool check_relay(const struct server *server, const struct msg_hello *hello,
                        struct error *err)
{
    if (hello->epoch != server->node->epoch ||
        !scheduler_worker_address(server->core, hello->target))
        return fail(err, TREADLE_UNREACHABLE, "that worker has left");
    return true;
}

static void on_relay(struct link *link, int socket, uint64_t worker)
{
    struct server *server = link->owner;
    union address address = {0};
    struct error err;
    if (socket < 0)
        return;
    /* If the address is bad, connecting fails, and that ends the relay. */
    (void)address_parse(scheduler_worker_address(server->core, worker), &address, &err);
    log_warning(server->node->log, "relaying buffers for %s, which cannot reach %s",
                link->peer_name, address_format(&address).text);
    relay_start(server->node->loop, &server->relays, socket, &address);
}

static struct connection *resume(struct server *server, const struct msg_hello *hello,
                                 struct error *err)
{
    struct connection *connection = map_get(&server->connections, hello->id);
    if (hello->epoch != server->node->epoch) {
        error_set(err, TREADLE_LOST, "it has been restarted");
        return NULL;
    }
    if (!connection || connection->role != hello->role) {
        error_set(err, TREADLE_LOST, "the connection was down for longer than its grace period");
        return NULL;
    }
    drop_link(connection, TREADLE_UNREACHABLE, "a newer link has replaced this one");
    return connection;
}

static bool on_greet(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    struct server *server = link->owner;
    if (hello->target)
        return check_relay(server, hello, err);

    struct connection *connection =
        hello->id ? resume(server, hello, err) : create_connection(server, link, hello->role, err);
    if (!connection)
        return false;
    connection->link = link;
    link->data = connection;
    welcome->your_id = connection->id;
    welcome->epoch = server->node->epoch;
    welcome->loopback_only = server->cluster.loopback_only;
    welcome->ucx_settings = server->cluster.ucx_settings;
    return tell_core(
        server, (struct scheduler_event){.kind = PEER_RECONNECTED, .peer = connection->id}, err);
}

static void on_up(struct link *link)
{
    struct connection *connection = link->data;
    log_at(link->node->log, level_for(connection), "%s has connected over %s (%s)",
           connection->name, link_transport(link), link->detail);
    session_attach(&connection->session);
    flush_later(connection);
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    struct connection *connection = link->data;
    flush_later(connection);
    return session_receive(&connection->session, frame, err);
}

static void on_down(struct link *link, const struct error *cause)
{
    struct server *server = link->owner;
    struct connection *connection = link->data;
    bool is_ordinary =
        is_transient(cause) || cause->status == TREADLE_CANCELLED || cause->status == TREADLE_LOST;
    if (!is_ordinary)
        log_warning(server->node->log, "dropped %s: %s", link->peer_name, cause->message);
    if (!connection)
        return;

    if (is_transient(cause))
        log_at(server->node->log, level_for(connection), "%s has disconnected: %s",
               connection->name, cause->message);
    drop_link(connection, cause->status, cause->message);
    tell_core(server,
              (struct scheduler_event){.kind = is_transient(cause) ? PEER_DISCONNECTED : PEER_LEFT,
                                       .peer = connection->id},
              NULL);
}

void server_accept(struct server *server, uv_stream_t *listener)
{
    static const struct link_events events = {
        .greet = on_greet, .relay = on_relay, .up = on_up, .frame = on_frame, .down = on_down};
    must(link_accept(server->node, listener, &events, server) != NULL);
}

/* ---- Turns ---- */

static void on_deadline(uv_timer_t *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, timer);
    server->deadline = NEVER;
    server->has_news = true;
}

static void perform(struct server *server, const struct scheduler_action *action)
{
    struct connection *connection = map_get(&server->connections, action->peer);
    if (action->kind == SEND_OUTBOX) {
        must(session_send(&connection->session, action->outbox));
        flush_later(connection);
    } else {
        log_at(server->node->log, level_for(connection), "%s has left", connection->name);
        map_remove(&server->connections, connection->id);
        destroy_connection(connection, "it has ended the session");
    }
}

void server_flush(struct server *server)
{
    if (!server->core)
        return;
    if (server->has_news) {
        tell_core(server, (struct scheduler_event){.kind = TURN_ENDED}, NULL);
        server->has_news = false;
        trimmer_touch(&server->trimmer);
        for (struct scheduler_action action; scheduler_next_action(server->core, &action);)
            perform(server, &action);

        uint64_t deadline = scheduler_deadline(server->core);
        if (deadline <= uv_hrtime()) { /* it has more to do, once others have been heard */
            server->has_news = true;
            loop_touch(server->node->loop);
        } else if (deadline < server->deadline) {
            timer_set(&server->timer, on_deadline, deadline);
            server->deadline = deadline;
        }
    }
    for (struct connection *connection;
         (connection = list_pop(&server->to_flush, struct connection, flush_entry));)
        must(session_flush(&connection->session));
}

void server_init(struct server *server, struct node *node, const struct msg_welcome *cluster)
{
    const struct settings *settings = node->settings;
    *server = (struct server){.node = node, .cluster = *cluster, .deadline = NEVER};
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    server->core = scheduler_create(&(struct scheduler_options){
        .epoch = node->epoch,
        .client_grace = settings->client_grace,
        .worker_grace = settings->worker_grace,
        .lineage_limit = amount_of(settings->lineage_limit, uv_get_total_memory()),
        .history_limit = amount_of(settings->history_limit, uv_get_total_memory()),
        .date_offset = date.tv_sec * SECOND + date.tv_nsec - uv_hrtime(),
    });
    list_init(&server->to_flush);
    list_init(&server->relays);
    trimmer_init(&server->trimmer, &node->loop->uv);
    uv_timer_init(&node->loop->uv, &server->timer);
}

void server_stop(struct server *server)
{
    struct error reason;
    error_set(&reason, TREADLE_LOST, "it has shut down");
    map_each(connection, &server->connections, struct connection)
        destroy_connection(connection, reason.message);
    map_free(&server->connections);
    scheduler_destroy(server->core);
    server->core = NULL;
    trimmer_stop(&server->trimmer);
    relays_close(&server->relays);
    node_close_links(server->node, &reason);
}
