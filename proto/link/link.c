#include "common/os/countdown.h"
#include "common/transport/tcp.h"
#include "proto/link/link_internal.h"

#include <stdio.h>
#include <unistd.h>

/* Connections that may be in their handshake at once, unless descriptors are scarce. */
enum {
    STRANGER_LIMIT = 1024
};

static void forget_stranger(struct link *link)
{
    link->node->stranger_count -= !list_is_empty(&link->stranger_entry);
    list_remove(&link->stranger_entry);
}

/* ---- Ending ---- */

static void on_timer_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct link, timer));
}

static bool has_open_socket(const struct link *link)
{
    return link->tcp && !tcp_has_ended(link->tcp);
}

/*
 * Takes the next step of closing. The socket outlives the UCX endpoint at both ends, which is what
 * makes its end a proof that the peer has let go of our memory.
 */
static void continue_closing(struct link *link)
{
    if (link->state != LINK_DOWN)
        return;
    if (link->ucx && link->may_drain && (link->is_draining || ucx_wire_is_busy(link->ucx))) {
        if (!link->is_draining) {
            link->is_draining = true;
            ucx_wire_drain(link->ucx);
        }
    } else if (link->ucx) {
        wire_close(link->ucx);
    } else if (link->is_held && has_open_socket(link)) {
        return;
    } else if (link->awaits_peer_close && has_open_socket(link)) {
        if (!link->has_shut_down)
            tcp_shut_down(link->tcp);
        link->has_shut_down = true;
    } else if (link->tcp) {
        wire_close(link->tcp);
    } else {
        list_remove(&link->node_entry);
        if (link->events->gone)
            link->events->gone(link);
        uv_close((uv_handle_t *)&link->timer, on_timer_closed);
    }
}

static void on_failed(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    link->state = LINK_DOWN;
    link->events->down(link, &link->cause);
    loop_touch(link->node->loop);
    continue_closing(link);
}

static bool mark_failed(struct link *link, const struct error *cause)
{
    if (link->state >= LINK_FAILED)
        return false;
    link->state = LINK_FAILED;
    link->cause = *cause;
    forget_stranger(link);
    uv_timer_start(&link->timer, on_failed, 0, 0);
    return true;
}

static void say_goodbye(struct link *link, const struct error *reason)
{
    if (has_open_socket(link))
        SAY(link, link->tcp, goodbye, .status = reason->status, .reason = reason->message,
            .blames_ucx = link->blames_ucx);
}

void link_close(struct link *link, const struct error *reason)
{
    if (mark_failed(link, reason))
        say_goodbye(link, reason);
}

void link_hold(struct link *link)
{
    link->is_held = true;
    heartbeat_enlist_kernel(link);
}

bool link_peer_lingers(const struct link *link)
{
    return has_open_socket(link) && !link->host_is_silent;
}

void link_release(struct link *link, const struct error *reason)
{
    if (mark_failed(link, reason) || link->is_held)
        say_goodbye(link, reason);
    link->is_held = false;
    continue_closing(link);
}

static void close_undrained(struct link *link, const struct error *cause)
{
    link->may_drain = false;
    link_close(link, cause);
    continue_closing(link);
}

static void blame_ucx(struct link *link, const struct error *cause)
{
    link->blames_ucx |= link->state == LINK_UP;
    close_undrained(link, cause);
}

/*
 * All of a host's peers write to one queue in our shared memory. One that is killed or frozen in
 * the middle of a message blocks it for the rest, and the only cure is a new queue.
 */
bool link_renew_ucx(struct link *link)
{
    struct node *node = link->node;
    if (!link_is_local(link) || mishap_find(&node->mishaps, 0, UCX_WAS_RENEWED))
        return false;

    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "%s is restarting its UCX, which has stopped receiving",
              node->name);
    log_warning(node->log, "%s", cause.message);
    mishap_note(&node->mishaps, 0, UCX_WAS_RENEWED, cause.message);
    list_each(other, &node->links, struct link, node_entry)
        if (other->ucx)
            close_undrained(other, &cause);
    ucx_renew(node->ucx);
    return true;
}

void link_on_ucx_stalled(struct link *link, const struct error *cause)
{
    if (!link_renew_ucx(link))
        blame_ucx(link, cause);
}

void link_abandon(struct link *link)
{
    struct error cause;
    error_set(&cause, TREADLE_CANCELLED, "it has become a relay");
    mark_failed(link, &cause);
}

void link_stop_waiting(struct link *link)
{
    link->awaits_peer_close = link->may_drain = false;
    continue_closing(link);
}

/*
 * The peer's own words are the better cause, even if UCX noticed its leaving first. For the same
 * reason, its blaming UCX counts only if we had no other cause to leave.
 */
static void on_goodbye(struct link *link, const struct msg_goodbye *goodbye)
{
    if (goodbye->blames_ucx && (link->state == LINK_UP || link->blames_ucx))
        mishap_note(&link->node->mishaps, link->peer_id, UCX_HAS_FAILED, goodbye->reason);
    link->may_drain &= !goodbye->blames_ucx;

    struct error cause;
    error_set(&cause, failure_status(goodbye->status), "%s",
              *goodbye->reason ? goodbye->reason : "it has left, and given no reason");
    /* No listener leaves like this, and a stranger must not end a session. */
    if (link->state == LINK_AWAITING_CHALLENGE)
        error_set(&cause, TREADLE_UNREACHABLE, "it did not begin with a challenge");
    if (!mark_failed(link, &cause) && is_transient(&link->cause))
        link->cause = cause;
}

/* If we were held up ourselves, the answer may lie unread. */
static void on_deadline(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    bool is_late = uv_hrtime() > link->deadline + 50 * MILLISECOND;
    timer_set(timer, link->on_expiry, deadline_in(is_late ? SECOND : MILLISECOND));
}

void link_set_deadline(struct link *link, uint64_t duration, uv_timer_cb on_expiry)
{
    link->deadline = deadline_in(duration);
    link->on_expiry = on_expiry;
    if (link->state < LINK_UP)
        timer_set(&link->timer, on_deadline, link->deadline);
}

bool link_has_overslept(const struct link *link)
{
    return suspension_between(link->deadline, uv_hrtime()) > 0;
}

void link_on_silence(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    struct list *mishaps = &link->node->mishaps;
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "no answer in time");
    if (link->is_dialer && !mishap_find(mishaps, link->peer_id, PEER_WAS_SILENT))
        mishap_note(mishaps, link->peer_id, PEER_WAS_SILENT, cause.message);
    link_close(link, &cause);
}

/* ---- Receiving ---- */

/* The link's own messages are told from the owner's by their first two bytes. */
static bool is_link_message(struct span frame)
{
    const uint8_t *bytes = frame.data;
    return frame.size >= 2 && bytes[0] == 0x92 && bytes[1] < MSG_batch;
}

static bool on_link_message(void *context, const struct message *message, struct error *err)
{
    struct link *link = context;
    if (message->type == MSG_goodbye)
        on_goodbye(link, &message->goodbye);
    else if (link->state < LINK_UPGRADING)
        return handshake_receive(link, message, err);
    else if (message->type == MSG_heartbeat)
        heartbeat_receive(link, &message->heartbeat);
    else if (link->state == LINK_UPGRADING)
        return upgrade_receive(link, message, err);
    return true;
}

static void on_frame(struct wire *wire, struct span frame)
{
    struct link *link = wire->owner;
    bool is_ours = is_link_message(frame);
    wire->has_heard = true;
    link->heard_at = uv_now(&link->node->loop->uv);
    if (!is_ours && wire == link->ucx && link->state == LINK_UPGRADING)
        upgrade_finish_on_ucx(link);

    struct error err;
    bool ok = true;
    if (is_ours || link->state < LINK_UP)
        ok = message_each(&link->node->decoder, frame, on_link_message, link, &err);
    else if (link->state == LINK_UP)
        ok = link->events->frame(link, frame, &err);
    if (!ok)
        link_close(link, &err);
}

static struct chunk *on_chunk(struct wire *wire, const struct chunk_header *header)
{
    struct link *link = wire->owner;
    return link->state == LINK_UP && link->events->chunk ? link->events->chunk(link, header) : NULL;
}

static void on_tcp_broken(struct wire *wire, const struct error *cause)
{
    struct link *link = wire->owner;
    link_close(link, cause);
    continue_closing(link);
}

static void on_ucx_broken(struct wire *wire, const struct error *cause)
{
    struct link *link = wire->owner;
    if (link->state == LINK_UPGRADING)
        upgrade_ucx_failed(link, cause);
    else
        blame_ucx(link, cause);
}

static void on_wire_closed(struct wire *wire)
{
    struct link *link = wire->owner;
    *(wire == link->tcp ? &link->tcp : &link->ucx) = NULL;
    continue_closing(link);
}

static const struct wire_events tcp_events = {on_frame, on_chunk, on_tcp_broken, on_wire_closed};
const struct wire_events link_ucx_events = {on_frame, on_chunk, on_ucx_broken, on_wire_closed};

/* ---- Sending ---- */

void link_say(struct link *link, struct wire *wire, enum message_type type, const void *body)
{
    struct bytes frame = {0};
    struct error cause;
    if (message_encode(&frame, type, body) || fail_memory(&cause))
        wire->ops->send_frame(wire, bytes_span(&frame), (struct span){0});
    else
        mark_failed(link, &cause);
    bytes_free(&frame);
}

void link_send(struct link *link, struct span head, struct span body)
{
    if (link->state == LINK_UP)
        link_main_wire(link)->ops->send_frame(link_main_wire(link), head, body);
}

void link_send_chunk(struct link *link, struct chunk *chunk)
{
    link_main_wire(link)->ops->send_chunk(link_main_wire(link), chunk);
}

bool link_carries_gpu(const struct link *link)
{
    return link->is_ucx && ucx_carries_gpu(link->node->ucx);
}

bool link_favours_gpu(const struct link *link)
{
    return link_carries_gpu(link) && strstr(link->detail, "cuda_ipc");
}

uint64_t link_chunk_limit(const struct link *link)
{
    return link_is_local(link) ? 512 * MIB : 8 * MIB;
}

void link_on_chunk_moved(struct link *link)
{
    if (link->is_ucx)
        link->ucx->has_heard = true;
}

/* ---- Starting ---- */

static struct link *create(struct node *node, const struct link_events *events, void *owner)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct link){.node = node, .events = events, .owner = owner};
    uv_timer_init(&node->loop->uv, &link->timer);
    list_push_back(&node->links, &link->node_entry);
    list_init(&link->stranger_entry);
    return link;
}

static void begin(struct link *link, const union address *peer)
{
    struct error cause;
    snprintf(link->peer_name, sizeof link->peer_name, "%s", address_format(peer).text);
    if (link->tcp || fail_memory(&cause))
        handshake_begin(link);
    else
        mark_failed(link, &cause);
}

struct link *link_dial(struct node *node, const struct route *route,
                       const struct link_events *events, void *owner)
{
    struct link *link = create(node, events, owner);
    if (!link)
        return NULL;
    link->is_dialer = true;
    link->is_relayed = route->is_relayed;
    link->target = link->peer_id = route->worker;
    link->is_newcomers = node->id == 0;
    link->tcp = tcp_dial(node->loop, &route->address, &tcp_events, link);
    begin(link, &route->address);
    return link;
}

/*
 * Strangers must leave descriptors for the work. The oldest makes way, so that those who only hold
 * a connection open keep nobody out.
 */
static void admit_stranger(struct link *link)
{
    struct node *node = link->node;
    list_push_back(&node->strangers, &link->stranger_entry);
    if (++node->stranger_count <= min_u64(STRANGER_LIMIT, (uint64_t)sysconf(_SC_OPEN_MAX) / 4))
        return;
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "too many connections are in their handshake");
    link_close(list_first(&node->strangers, struct link, stranger_entry), &cause);
}

struct link *link_accept(struct node *node, uv_stream_t *server, const struct link_events *events,
                         void *owner)
{
    struct link *link = create(node, events, owner);
    if (!link)
        return NULL;
    admit_stranger(link);
    link->tcp = tcp_accept(node->loop, server, &tcp_events, link);
    union address peer = link->tcp ? tcp_peer_address(link->tcp) : (union address){0};
    begin(link, &peer);
    return link;
}

void link_trust(struct link *link)
{
    link->is_authenticated = true;
    forget_stranger(link);
    tcp_trust(link->tcp);
}

void link_come_up(struct link *link)
{
    if (link->state != LINK_UPGRADING)
        return;
    link->state = LINK_UP;
    link->awaits_peer_close = link->is_ucx;
    link->may_drain = link->is_ucx && !link_is_local(link);
    link->silent_ticks = 0;
    uv_timer_stop(&link->timer);
    if (link->is_dialer)
        log_info(link->node->log, "linked to %s over %s (%s)", link->peer_name,
                 link_transport(link), link->detail);
    link->events->up(link);
}

/* ---- Describing ---- */

union address link_local_address(const struct link *link)
{
    return tcp_local_address(link->tcp);
}

const char *link_transport(const struct link *link)
{
    return link->is_ucx ? "ucx" : link->is_relayed ? "relay" : "tcp";
}

bool link_encode_report(const struct link *link, uint64_t peer, struct bytes *out)
{
    return ENCODE(out, linked, .peer = peer, .transport = link_transport(link),
                  .detail = link->detail, .is_slow = link->is_slow);
}
