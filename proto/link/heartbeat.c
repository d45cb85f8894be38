/*
 * One timer serves all of a node's links. Silence is counted in its ticks, not by the clock, so
 * that a stall of our own, however long, costs a peer only one.
 *
 * Beats travel the way that messages do. When UCX falls silent, the peer is asked over the socket,
 * which tells a dead path from a dead peer. On a held link the peer's kernel is listened to as
 * well, which tells a suspended peer from a host that has vanished.
 */
#include "common/text/units.h"
#include "common/transport/tcp.h"
#include "proto/link/link_internal.h"

#include <time.h>

enum {
    TICKS_PER_TIMEOUT = 6,
    TICKS_PER_BEAT = 2,
    /* A peer that has just woken may answer once before its UCX has caught up. */
    CONVINCING_ANSWERS = 2,
};

/* A kernel probes at most once a second, and a probe may be lost. */
#define SHORTEST_HOST_TIMEOUT (3 * SECOND)

static bool take_news(struct wire *wire)
{
    bool has_heard = wire->has_heard;
    wire->has_heard = false;
    return has_heard;
}

/* A newcomer starts its UCX during the upgrade, and is deaf meanwhile. */
static bool is_watched(const struct link *link)
{
    return link->state == LINK_UP || (link->state == LINK_UPGRADING && !link->is_newcomers);
}

static void give_up(struct link *link)
{
    struct error cause;
    bool peer_lives = link->socket_answers >= CONVINCING_ANSWERS;
    error_set(&cause, TREADLE_UNREACHABLE, "%s for %s",
              peer_lives ? "UCX carried nothing" : "no sign of life",
              format_duration(link->node->heartbeat_timeout).text);
    if (peer_lives) {
        link_on_ucx_stalled(link, &cause);
    } else {
        mishap_note(&link->node->mishaps, link->peer_id, PEER_WAS_SILENT, cause.message);
        link_close(link, &cause);
    }
}

static void listen_to(struct link *link)
{
    bool socket_has_spoken = take_news(link->tcp);
    if (link->is_ucx ? take_news(link->ucx) : socket_has_spoken) {
        link->silent_ticks = link->socket_answers = 0;
        return;
    }
    link->socket_answers += socket_has_spoken;
    /* The tick in which it was last heard makes up the rest of the time-out. */
    if (++link->silent_ticks == TICKS_PER_TIMEOUT - 1)
        give_up(link);
    else if (link->is_ucx && link->silent_ticks >= TICKS_PER_BEAT)
        SAY(link, link->tcp, heartbeat, .wants_answer = true);
}

static bool is_host_watched(const struct link *link)
{
    return link->is_held && link->events->presence && link->tcp && !link->is_within_host;
}

static void listen_to_host(struct link *link, bool is_beat)
{
    uint64_t timeout = link->node->heartbeat_timeout, period = timeout / TICKS_PER_TIMEOUT;
    bool was_silent = link->host_is_silent;
    link->host_silent_ticks = tcp_host_has_spoken(link->tcp) ? 0 : link->host_silent_ticks + 1;
    link->host_is_silent =
        link->host_silent_ticks + 1 >= max_u64(timeout, SHORTEST_HOST_TIMEOUT) / period;
    if (link->state != LINK_DOWN)
        return;
    if (link->host_is_silent != was_silent)
        link->events->presence(link);
    /* A tunnel answers for the host behind it, and finds that gone only if it has to send there. */
    if (is_beat && !tcp_has_backlog(link->tcp))
        SAY(link, link->tcp, heartbeat, .wants_answer = false);
}

static void on_tick(uv_timer_t *timer);

/*
 * Ticks follow the wall clock, so that a cluster beats in unison, and a process with many links is
 * woken once rather than by each. Returns the number of the nearest.
 */
static uint64_t schedule_tick(struct node *node)
{
    uint64_t period = node->heartbeat_timeout / TICKS_PER_TIMEOUT;
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t now = (uint64_t)wall.tv_sec * SECOND + (uint64_t)wall.tv_nsec;
    uint64_t nearest = (now + period / 2) / period;
    timer_set(&node->pulse, on_tick, deadline_in((nearest + 1) * period - now));
    return nearest;
}

static void on_tick(uv_timer_t *timer)
{
    struct node *node = CONTAINER_OF(timer, struct node, pulse);
    if (list_is_empty(&node->links) || node->heartbeat_timeout == NEVER)
        return;
    uint64_t beat = schedule_tick(node) / TICKS_PER_BEAT;
    loop_expect_no_more(node->loop);
    list_each(link, &node->links, struct link, node_entry) {
        if (is_host_watched(link))
            listen_to_host(link, beat != node->last_beat);
        if (is_watched(link))
            listen_to(link);
        if (is_watched(link) && beat != node->last_beat)
            SAY(link, link_main_wire(link), heartbeat, .wants_answer = false);
    }
    node->last_beat = beat;
}

void heartbeat_start(struct node *node)
{
    if (node->heartbeat_timeout != NEVER && !uv_is_active((uv_handle_t *)&node->pulse))
        schedule_tick(node);
}

void heartbeat_set_timeout(struct node *node, uint64_t timeout)
{
    if (timeout != node->heartbeat_timeout)
        uv_timer_stop(&node->pulse);
    node->heartbeat_timeout = timeout;
}

/* The peer's beats would be acknowledged, but it cannot send any once our buffer is full. */
void heartbeat_enlist_kernel(struct link *link)
{
    uint64_t timeout = link->node->heartbeat_timeout;
    if (link->is_dialer && timeout != NEVER)
        tcp_keep_probing(link->tcp, timeout / TICKS_PER_TIMEOUT * TICKS_PER_BEAT);
}

void heartbeat_receive(struct link *link, const struct msg_heartbeat *heartbeat)
{
    loop_expect_no_more(link->node->loop);
    if (heartbeat->wants_answer && link->state < LINK_FAILED)
        SAY(link, link->tcp, heartbeat, .wants_answer = false);
}
