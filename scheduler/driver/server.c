#include "scheduler/driver/server.h"

#include "common/base/must.h"
#include "proto/session/session.h"
#include "scheduler/driver/exit_watch.h"
#include "scheduler/driver/relay.h"

#include <stdio.h>

/* A client or a worker, across all the links that it makes. */
struct connection {
    struct server *server;
    uint64_t id;
    enum program role;
    char *name;
    struct session session;
    struct link *link; /* or NULL */
    uint64_t heard_at; /* on the last link, as it has it */
    /* While a client has no link, these may tell whether it is suspended or dead: */
    struct link *held;
    struct exit_watch *exit_watch;
    struct list flush_entry;
    bool awaits_journal; /* a new worker gets no work until a restart would wait for it */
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
    return tell_core(connection->server,
                     (struct scheduler_event){.kind = PEER_SENT,
                                              .peer = connection->id,
                                              .messages = messages,
                                              .batch = session->last_delivered},
                     err);
}

static struct connection *add_connection(struct server *server, struct session_mark mark)
{
    static const struct session_events session_events = {transmit, deliver};
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.server = server, .id = mark.peer, .role = mark.role};
    connection->name = must_copy_text(mark.name);
    session_init(&connection->session, &session_events);
    if (server->scribe.core)
        session_set_durable(&connection->session, mark.batch);
    list_init(&connection->flush_entry);
    must(map_put(&server->connections, connection->id, connection));
    return connection;
}

static struct connection *create_connection(struct server *server, const struct link *link,
                                            const struct msg_hello *hello, struct error *err)
{
    uint64_t id = hello->id;
    while (!id || map_get(&server->connections, id))
        id = server->last_id = server->last_id % (SESSION_ID_LIMIT - 1) + 1;
    struct scheduler_event arrival = {PEER_ARRIVED, .peer = id, .role = hello->role,
                                      .name = link->peer_name, .is_returning = hello->id};
    if (!tell_core(server, arrival, err))
        return NULL;
    struct connection *connection =
        add_connection(server, (struct session_mark){id, 0, hello->role, link->peer_name});
    connection->awaits_journal = server->scribe.core && hello->role == PROGRAM_WORKER && !hello->id;
    return connection;
}

/* Returns the link that it had, or NULL. */
static struct link *detach(struct connection *connection)
{
    struct link *link = connection->link;
    if (link)
        connection->heard_at = link->heard_at;
    connection->link = NULL;
    session_detach(&connection->session);
    return link;
}

static void drop_link(struct connection *connection, treadle_status status, const char *reason)
{
    struct link *link = connection->held ? connection->held : detach(connection);
    if (link) {
        struct error cause;
        error_set(&cause, status, "%s", reason);
        link->data = NULL;
        link_release(link, &cause);
    }
    exit_watch_stop(connection->exit_watch);
    connection->exit_watch = NULL;
    connection->held = NULL;
}

static void report_absence(struct connection *connection, const struct error *cause)
{
    struct scheduler_event event = {is_transient(cause) ? PEER_DISCONNECTED : PEER_LEFT,
                                    .peer = connection->id};
    if (is_transient(cause))
        log_at(connection->server->node->log, level_for(connection), "%s has disconnected: %s",
               connection->name, cause->message);
    tell_core(connection->server, event, NULL);
}

static void destroy_connection(struct connection *connection, treadle_status status,
                               const char *reason)
{
    drop_link(connection, status, reason);
    list_remove(&connection->flush_entry);
    session_free(&connection->session);
    free(connection->name);
    free(connection);
}

/* ---- Clients whose link is down. One that is suspended is still there for the core. ---- */

static void on_presence(struct link *link)
{
    struct connection *connection = link->data;
    if (!link_peer_lingers(link)) {
        report_absence(connection, &link->cause);
        return;
    }
    log_info(link->node->log, "waiting for %s, whose host still answers: %s", connection->name,
             link->cause.message);
    tell_core(connection->server,
              (struct scheduler_event){.kind = PEER_RECONNECTED, .peer = connection->id}, NULL);
}

static void on_gone(struct link *link)
{
    struct connection *connection = link->data;
    if (!connection)
        return;
    connection->held = NULL;
    report_absence(connection, &link->cause);
}

static void on_client_exit(void *context)
{
    struct connection *connection = context;
    struct error cause;
    error_set(&cause, TREADLE_LOST, "its process has ended");
    log_debug(connection->server->node->log, "%s has died", connection->name);
    drop_link(connection, cause.status, cause.message);
    report_absence(connection, &cause);
}

static void await_client(struct connection *connection, struct link *link)
{
    detach(connection);
    connection->held = link;
    on_presence(link);
    if (link->peer_process)
        connection->exit_watch =
            exit_watch_start(&link->node->loop->uv, link->peer_process, on_client_exit, connection);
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

/* True, once, for an id that the previous scheduler may have given out just before it died. */
static bool take_unrecorded_id(struct server *server, uint64_t id)
{
    uint64_t distance = server->identity.last_peer - id;
    if (distance >= PEER_ID_MARGIN || server->has_returned[distance])
        return false;
    return server->has_returned[distance] = true;
}

static struct connection *resume(struct server *server, const struct link *link,
                                 const struct msg_hello *hello, struct error *err)
{
    struct connection *connection = map_get(&server->connections, hello->id);
    if (hello->epoch != server->node->epoch) {
        error_set(err, TREADLE_LOST, "it has been restarted");
        return NULL;
    }
    if (take_unrecorded_id(server, hello->id) && !connection)
        return create_connection(server, link, hello, err);
    if (!connection || connection->role != hello->role ||
        strcmp(connection->name, link->peer_name) != 0) {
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
        hello->id ? resume(server, link, hello, err) : create_connection(server, link, hello, err);
    if (!connection)
        return false;
    connection->link = link;
    link->data = connection;
    if (connection->role == PROGRAM_CLIENT)
        link_hold(link);
    welcome->your_id = connection->id;
    welcome->epoch = server->node->epoch;
    welcome->incarnation = server->scribe.core ? server->identity.incarnation : 0;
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

    if (is_transient(cause) && connection->role == PROGRAM_CLIENT) {
        await_client(connection, link);
    } else {
        drop_link(connection, cause->status, cause->message);
        report_absence(connection, cause);
    }
}

void server_accept(struct server *server, uv_stream_t *listener)
{
    static const struct link_events events = {.greet = on_greet,
                                              .relay = on_relay,
                                              .up = on_up,
                                              .frame = on_frame,
                                              .down = on_down,
                                              .gone = on_gone,
                                              .presence = on_presence};
    must(link_accept(server->node, listener, &events, server) != NULL);
}

uint64_t server_silence_of(const struct server *server, uint64_t peer)
{
    const struct connection *connection = map_get(&server->connections, peer);
    uint64_t heard_at = connection->link ? connection->link->heard_at : connection->heard_at;
    return (uv_now(&server->node->loop->uv) - heard_at) * MILLISECOND;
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
        destroy_connection(connection, TREADLE_LOST, "it has ended the session");
    }
}

void server_flush(struct server *server)
{
    if (!server->is_serving)
        return;
    if (server->has_news) {
        tell_core(server, (struct scheduler_event){.kind = TURN_ENDED}, NULL);
        server->has_news = false;
        heap_trimmer_touch(&server->trimmer);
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
    if (server->scribe.core)
        scribe_flush(&server->scribe);
    for (struct connection *connection;
         (connection = list_pop(&server->to_flush, struct connection, flush_entry));)
        must(connection->awaits_journal || session_flush(&connection->session));
}

/* ---- A life ---- */

static void on_written(struct scribe *scribe, const struct journal_entry *entry,
                       const struct error *failure)
{
    struct server *server = CONTAINER_OF(scribe, struct server, scribe);
    tell_core(server,
              (struct scheduler_event){failure ? JOURNAL_FAILED : JOURNAL_WRITTEN,
                                       .name = failure ? failure->message : NULL},
              NULL);
    vec_each(mark, &entry->marks) {
        struct connection *connection = map_get(&server->connections, mark->peer);
        if (!connection)
            continue;
        if (!failure)
            session_set_durable(&connection->session, mark->batch);
        connection->awaits_journal = false; /* accepted work goes on, even with a full disk */
        flush_later(connection);
    }
}

static bool open_journal(struct server *server, struct error *err)
{
    const struct settings *settings = server->node->settings;
    char usual[PATH_MAX];
    snprintf(usual, sizeof usual, "%s.state", settings->cluster_file);
    const char *folder = *settings->state_dir ? settings->state_dir : usual;
    server->scribe = (struct scribe){server->core, server->node->log, on_written};
    if (!scribe_start(&server->scribe, &server->node->loop->uv, folder, err))
        return false;
    struct session_mark mark;
    for (size_t cursor = 0; scheduler_next_session(server->core, &cursor, &mark);)
        add_connection(server, mark);
    log_info(server->node->log, "the journal is in %s", folder);
    if (server->connections.count > 0)
        log_info(server->node->log, "waiting for %zu workers and clients to come back",
                 server->connections.count);
    return true;
}

bool server_open(struct server *server, struct node *node, struct error *err)
{
    const struct settings *settings = node->settings;
    bool has_journal = !word_equal(settings->state_dir, "none");
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    *server = (struct server){.node = node, .deadline = NEVER};
    server->core = scheduler_create(&(struct scheduler_options){
        .epoch = node->epoch,
        .client_grace = settings->client_grace,
        .worker_grace = settings->worker_grace,
        .lineage_limit = amount_of(settings->lineage_limit, uv_get_total_memory()),
        .history_limit = amount_of(settings->history_limit, uv_get_total_memory()),
        .timeline_limit = amount_of(settings->timeline_limit, uv_get_total_memory()),
        .started_at = uv_hrtime(),
        .has_journal = has_journal,
        .date_offset = date.tv_sec * SECOND + date.tv_nsec - uv_hrtime(),
    });
    list_init(&server->to_flush);
    list_init(&server->relays);
    heap_trimmer_init(&server->trimmer, &node->loop->uv);
    uv_timer_init(&node->loop->uv, &server->timer);
    if (has_journal && !open_journal(server, err))
        return false;
    server->identity = scheduler_identity(server->core);
    server->last_id = server->identity.last_peer;
    node->epoch = server->identity.epoch;
    return true;
}

void server_start(struct server *server, const struct msg_welcome *cluster)
{
    server->cluster = *cluster;
    server->is_serving = true;
}

/* With a journal its peers have reason to wait for the next. */
void server_stop(struct server *server)
{
    struct error reason;
    error_set(&reason, server->scribe.core ? TREADLE_UNREACHABLE : TREADLE_LOST,
              "it has shut down");
    server->is_serving = false;
    map_each(connection, &server->connections, struct connection)
        destroy_connection(connection, reason.status, reason.message);
    map_free(&server->connections);
    heap_trimmer_stop(&server->trimmer);
    relays_close(&server->relays);
    node_close_links(server->node, &reason);
    if (server->scribe.core)
        scribe_stop(&server->scribe);
    scheduler_destroy(server->core);
}
