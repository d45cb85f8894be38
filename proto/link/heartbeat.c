/*
 * The node's clock ticks six times in each timeout, and sends heartbeats on every second tick.
 * Silence is counted in ticks, and not in time. So if this process stalls, for however long, its
 * peers are charged only one tick.
 *
 * Heartbeats travel on the same wire as messages. When UCX falls silent, the peer is also asked
 * over the socket, which tells a broken UCX path from a dead peer. On a held link the peer's kernel
 * is watched as well, which tells a suspended peer from a host that has vanished.
 */
#include "proto/link/heartbeat.h"

#include "common/text/units.h"
#include "common/transport/tcp.h"
#include "proto/link/link_state.h"
#include "proto/link/node.h"

#include <time.h>

enum {
    TICKS_PER_TIMEOUT = 6,
    TICKS_PER_BEAT = 2,

    /*
     * The answers over the socket that it takes to blame UCX. One is not enough, since a peer that
     * has just woken may answer before its UCX has caught up.
     */
    ANSWERS_TO_BLAME_UCX = 2,
};

/* A kernel probes at most once a second, and a probe may be lost. */
#define SHORTEST_HOST_TIMEOUT (3 * SECOND)

static uint64_t tick_period(const struct node *node)
{
    return node->heartbeat_timeout / TICKS_PER_TIMEOUT;
}

static void send_heartbeat(struct link *link, struct wire *wire)
{
    LINK_SEND_CONTROL(link, wire, heartbeat, .wants_answer = false);
}

/* ---- Watching the peer ---- */

/* A dialer starts its UCX during the upgrade of its first link, and cannot answer meanwhile. */
static bool is_peer_watched(const struct link *link)
{
    return link->state == LINK_UP || (link->state == LINK_UPGRADING && !link->is_dialers_first);
}

/* Returns whether anything has arrived on the wire since the last call. */
static bool take_activity(struct wire *wire)
{
    bool has_received = wire->has_received;
    wire->has_received = false;
    return has_received;
}

static void close_silent_link(struct link *link)
{
    struct node *node = link->node;
    struct error cause;
    bool peer_is_alive = link->heartbeat.socket_answers >= ANSWERS_TO_BLAME_UCX;
    error_set(&cause, TREADLE_UNREACHABLE, "%s for %s",
              peer_is_alive ? "UCX carried nothing" : "no sign of life",
              format_duration(node->heartbeat_timeout).text);
    if (!peer_is_alive) {
        link_failures_add(&node->failures, link->peer_id, LINK_FAILURE_SILENCE, cause.message);
        link_close(link, &cause);
    } else if (!link_try_renewing_ucx(link)) {
        link_on_ucx_broken(link, &cause);
    }
}

static void watch_peer(struct link *link)
{
    struct heartbeat *heartbeat = &link->heartbeat;
    bool socket_was_active = take_activity(link->tcp);
    bool main_wire_was_active = link->is_ucx ? take_activity(link->ucx) : socket_was_active;
    if (main_wire_was_active) {
        heartbeat->silent_ticks = 0;
        heartbeat->socket_answers = 0;
        return;
    }
    if (socket_was_active)
        heartbeat->socket_answers++;
    heartbeat->silent_ticks++;

    /* The tick in which something last arrived makes up the rest of the timeout. */
    if (heartbeat->silent_ticks == TICKS_PER_TIMEOUT - 1)
        close_silent_link(link);
    else if (link->is_ucx && heartbeat->silent_ticks >= TICKS_PER_BEAT)
        LINK_SEND_CONTROL(link, link->tcp, heartbeat, .wants_answer = true);
}

void heartbeat_reset(struct link *link)
{
    link->heartbeat.silent_ticks = 0;
}

void heartbeat_receive(struct link *link, const struct msg_heartbeat *message)
{
    loop_skip_spin(link->node->loop);
    if (message->wants_answer && link->state < LINK_FAILED)
        send_heartbeat(link, link->tcp);
}

/* ---- Watching the peer's host ---- */

static bool is_host_watched(const struct link *link)
{
    return link->is_held && link->events->presence && link->tcp && !link->is_within_host;
}

static void update_host_silence(struct link *link)
{
    struct heartbeat *heartbeat = &link->heartbeat;
    uint32_t segments = tcp_segments_received(link->tcp);
    if (segments == heartbeat->segments_received)
        heartbeat->host_silent_ticks++;
    else
        heartbeat->host_silent_ticks = 0;
    heartbeat->segments_received = segments;

    uint64_t timeout = max_u64(link->node->heartbeat_timeout, SHORTEST_HOST_TIMEOUT);
    uint64_t ticks_allowed = timeout / tick_period(link->node);
    heartbeat->host_is_silent = heartbeat->host_silent_ticks + 1 >= ticks_allowed;
}

static void watch_host(struct link *link, bool is_beat)
{
    bool was_silent = link->heartbeat.host_is_silent;
    update_host_silence(link);
    if (link->state != LINK_DOWN)
        return;
    if (link->heartbeat.host_is_silent != was_silent)
        link->events->presence(link);

    /*
     * A tunnel answers probes on behalf of the host behind it. It finds out that the host has gone
     * only when it has data to pass on, so heartbeats continue although the link is down.
     */
    if (is_beat && !tcp_has_backlog(link->tcp))
        send_heartbeat(link, link->tcp);
}

/*
 * A suspended process's kernel acknowledges the peer's heartbeats, which would be sign enough. But
 * the peer can send no more once the receive buffer is full, and then only probes remain.
 */
void heartbeat_enable_keepalive(struct link *link)
{
    if (link->is_dialer && link->node->heartbeat_timeout != NEVER)
        tcp_enable_keepalive(link->tcp, tick_period(link->node) * TICKS_PER_BEAT);
}

/* ---- The clock ---- */

static void on_tick(uv_timer_t *timer);

/*
 * Sets the timer for the next tick, and returns the number of the tick that is nearest to now.
 * Ticks are aligned to the wall clock, so that a whole cluster sends its heartbeats together, and a
 * process with many links is woken once and not by each.
 */
static uint64_t schedule_tick(struct node *node)
{
    uint64_t period = tick_period(node);
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t now = (uint64_t)wall.tv_sec * SECOND + (uint64_t)wall.tv_nsec;
    uint64_t nearest = (now + period / 2) / period;
    loop_set_timer(&node->heartbeat_clock.timer, on_tick,
                   deadline_in((nearest + 1) * period - now));
    return nearest;
}

static void on_tick(uv_timer_t *timer)
{
    struct node *node = CONTAINER_OF(timer, struct node, heartbeat_clock.timer);
    if (list_is_empty(&node->links) || node->heartbeat_timeout == NEVER)
        return;
    uint64_t beat = schedule_tick(node) / TICKS_PER_BEAT;
    bool is_beat = beat != node->heartbeat_clock.last_beat;
    node->heartbeat_clock.last_beat = beat;

    loop_skip_spin(node->loop);
    list_each(link, &node->links, struct link, node_entry) {
        if (is_host_watched(link))
            watch_host(link, is_beat);
        if (is_peer_watched(link))
            watch_peer(link);
        /* watch_peer() may have closed the link. */
        if (is_beat && is_peer_watched(link))
            send_heartbeat(link, link_main_wire(link));
    }
}

void heartbeat_clock_init(struct heartbeat_clock *clock, struct loop *loop)
{
    *clock = (struct heartbeat_clock){0};
    uv_timer_init(&loop->uv, &clock->timer);
}

void heartbeat_start(struct node *node)
{
    bool is_running = uv_is_active((uv_handle_t *)&node->heartbeat_clock.timer);
    if (!is_running && node->heartbeat_timeout != NEVER)
        schedule_tick(node);
}

void heartbeat_set_timeout(struct node *node, uint64_t timeout)
{
    if (timeout != node->heartbeat_timeout)
        uv_timer_stop(&node->heartbeat_clock.timer);
    node->heartbeat_timeout = timeout;
}
