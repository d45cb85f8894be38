/*
 * The acceptor is the `owner` of every accepted link. The peer's `hello` says what the link is for.
 * Once a connection has taken the link, the link's events are passed on to that connection.
 */
#include "scheduler/driver/acceptor.h"

#include "common/base/must.h"
#include "scheduler/driver/relay.h"

/* ---- Peers' ids ---- */

/* Ids count up from 1, and start again there when they run out. */
static uint64_t take_free_id(struct acceptor *acceptor)
{
    do
        acceptor->last_id = acceptor->last_id % (SESSION_ID_LIMIT - 1) + 1;
    while (connection_by_id(acceptor->connections, acceptor->last_id));
    return acceptor->last_id;
}

/*
 * The previous scheduler may have given out some ids just before it died, which the journal then
 * lacks. Returns true if `id` could be one of them, but only the first time that it is claimed.
 */
static bool claim_unrecorded_id(struct acceptor *acceptor, uint64_t id)
{
    uint64_t distance = acceptor->identity.last_peer - id; /* huge for an id above `last_peer` */
    if (distance >= PEER_ID_MARGIN || acceptor->is_id_claimed[distance])
        return false;
    acceptor->is_id_claimed[distance] = true;
    return true;
}

/* ---- Relays ---- */

static bool check_relay(const struct acceptor *acceptor, const struct msg_hello *hello,
                        struct error *err)
{
    bool is_same_cluster = hello->epoch == acceptor->node->epoch;
    if (!is_same_cluster || !scheduler_worker_address(acceptor->core, hello->target))
        return fail(err, TREADLE_UNREACHABLE, "that worker has left");
    return true;
}

static void on_relay(struct link *link, int socket, uint64_t worker)
{
    struct acceptor *acceptor = link->owner;
    if (socket < 0)
        return;

    /* If the worker's address is malformed, connecting to it fails, and that ends the relay. */
    union address address = {0};
    struct error ignored;
    (void)address_parse(scheduler_worker_address(acceptor->core, worker), &address, &ignored);
    log_warning(acceptor->node->log, "relaying buffers for %s, which cannot reach %s",
                link->peer_name, address_format(&address).text);
    relay_start(acceptor->node->loop, &acceptor->relays, socket, &address);
}

/* ---- Sessions ---- */

/* Returns the connection of a peer that already has an id, or NULL if its session is over. */
static struct connection *resume_session(struct acceptor *acceptor, const struct msg_hello *hello,
                                         const char *name, struct error *err)
{
    if (hello->epoch != acceptor->node->epoch) {
        error_set(err, TREADLE_LOST, "it has been restarted");
        return NULL;
    }

    /* A peer that has a connection claims its id too, so that the id is spent once it leaves. */
    bool may_be_unrecorded = claim_unrecorded_id(acceptor, hello->id);
    struct connection *connection = connection_by_id(acceptor->connections, hello->id);
    if (!connection && may_be_unrecorded)
        return connection_create(acceptor->connections, hello->id, hello, name, err);

    if (!connection || connection->role != hello->role || strcmp(connection->name, name) != 0) {
        error_set(err, TREADLE_LOST, "the connection was down for longer than its grace period");
        return NULL;
    }
    return connection;
}

static struct connection *begin_session(struct acceptor *acceptor, const struct msg_hello *hello,
                                        const char *name, struct error *err)
{
    return connection_create(acceptor->connections, take_free_id(acceptor), hello, name, err);
}

static bool on_hello(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    struct acceptor *acceptor = link->owner;
    if (hello->target)
        return check_relay(acceptor, hello, err);

    struct connection *connection = hello->id
                                        ? resume_session(acceptor, hello, link->peer_name, err)
                                        : begin_session(acceptor, hello, link->peer_name, err);
    if (!connection)
        return false;

    welcome->your_id = connection->id;
    welcome->epoch = acceptor->node->epoch;
    welcome->incarnation = acceptor->connections->has_journal ? acceptor->identity.incarnation : 0;
    welcome->loopback_only = acceptor->cluster.loopback_only;
    welcome->ucx_settings = acceptor->cluster.ucx_settings;
    return connection_take_link(connection, link, err);
}

/* ---- The other events of a link ---- */

static void on_up(struct link *link)
{
    connection_on_link_up(link->data);
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    return connection_on_frame(link->data, frame, err);
}

static void on_down(struct link *link, const struct error *cause)
{
    bool is_ordinary =
        is_transient(cause) || cause->status == TREADLE_CANCELLED || cause->status == TREADLE_LOST;
    if (!is_ordinary)
        log_warning(link->node->log, "dropped %s: %s", link->peer_name, cause->message);
    if (link->data)
        connection_on_link_down(link->data, cause);
}

static void on_presence(struct link *link)
{
    connection_on_presence(link->data);
}

/* After `down`, only a held link still belongs to a connection. */
static void on_gone(struct link *link)
{
    if (link->data)
        connection_on_link_gone(link->data);
}

/* ---- The acceptor ---- */

void acceptor_init(struct acceptor *acceptor, struct node *node,
                   struct connection_table *connections)
{
    *acceptor = (struct acceptor){
        .node = node,
        .connections = connections,
        .core = connections->runner->core,
    };
    list_init(&acceptor->relays);
}

void acceptor_start(struct acceptor *acceptor, const struct msg_welcome *cluster)
{
    acceptor->cluster = *cluster;
    acceptor->identity = scheduler_identity(acceptor->core);
    acceptor->last_id = acceptor->identity.last_peer;
}

void acceptor_accept(struct acceptor *acceptor, uv_stream_t *listener)
{
    static const struct link_events events = {
        .hello = on_hello,
        .relay = on_relay,
        .up = on_up,
        .frame = on_frame,
        .down = on_down,
        .presence = on_presence,
        .gone = on_gone,
    };
    must(link_accept(acceptor->node, listener, &events, acceptor) != NULL);
}

void acceptor_close_relays(struct acceptor *acceptor)
{
    relay_close_all(&acceptor->relays);
}
