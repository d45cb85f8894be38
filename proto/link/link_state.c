/*
 * Whatever ends a link first only marks it as failed, and starts a timer of zero length. The
 * owner's `down` event comes from that timer, so code anywhere may close a link without being
 * re-entered.
 *
 * The link is then taken down in a fixed order: CUDA IPC first, then UCX, and the socket last. Both
 * ends keep to that order, so the end of the socket proves that the peer can no longer read or
 * write this process's memory.
 */
#include "proto/link/link_state.h"

#include "common/os/countdown.h"
#include "common/os/process_stat.h"
#include "common/transport/tcp.h"
#include "proto/link/retry.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    /* The most connections that may be in their handshake at once. */
    UNAUTHENTICATED_LIMIT = 1024,
    /* They may also take no more than one in so many of the process's descriptors. */
    DESCRIPTOR_SHARE = 4,
};

/* A deadline that fires this late shows that this process was held up. */
#define LATE_THRESHOLD (50 * MILLISECOND)

/* How often to look whether a peer that is exiting has finished. */
#define EXIT_POLL_INTERVAL (2 * MILLISECOND)

static void continue_closing(struct link *link);

bool link_has_open_socket(const struct link *link)
{
    return link->tcp && !tcp_has_ended(link->tcp);
}

const char *link_transport(const struct link *link)
{
    if (link->is_ucx)
        return "ucx";
    return link->is_relayed ? "relay" : "tcp";
}

static void remove_from_unauthenticated(struct link *link)
{
    if (list_is_empty(&link->unauthenticated_entry))
        return;
    list_remove(&link->unauthenticated_entry);
    link->node->unauthenticated_count--;
}

/* ---- From failed to gone ---- */

static void on_timer_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct link, timer));
}

static void destroy_link(struct link *link)
{
    list_remove(&link->node_entry);
    ipc_sender_free(link);
    if (link->events->gone)
        link->events->gone(link);
    uv_close((uv_handle_t *)&link->timer, on_timer_closed);
}

/* A flush ends by breaking the wire. That clears `may_flush`, and brings the link back here. */
static void continue_closing_ucx(struct link *link)
{
    struct link_closing *closing = &link->closing;
    bool must_flush = closing->may_flush && (closing->is_flushing || ucx_wire_is_busy(link->ucx));
    if (!must_flush) {
        wire_close(link->ucx);
    } else if (!closing->is_flushing) {
        closing->is_flushing = true;
        ucx_wire_flush(link->ucx);
    }
}

static void continue_closing_socket(struct link *link)
{
    struct link_closing *closing = &link->closing;
    bool is_open = link_has_open_socket(link);
    if (is_open && link->is_held)
        return;
    if (!is_open || !closing->awaits_peer_close) {
        wire_close(link->tcp);
    } else if (!closing->has_shut_down) {
        closing->has_shut_down = true;
        tcp_shut_down(link->tcp);
    }
}

/* The socket of a peer that is killed closes before the GPU's driver has undone its mappings. */
static bool must_await_peer_exit(const struct link *link)
{
    return link->closing.awaits_peer_close && ipc_sender_has_exports(link) &&
           process_is_exiting(link->upgrade.peer_pid);
}

static void on_exit_poll_due(uv_timer_t *timer)
{
    continue_closing(CONTAINER_OF(timer, struct link, timer));
}

/* Takes the next step of closing, if one is possible. Whatever may enable a step calls this. */
static void continue_closing(struct link *link)
{
    if (link->state != LINK_DOWN)
        return;
    if (link->ucx)
        continue_closing_ucx(link);
    else if (link->tcp)
        continue_closing_socket(link);
    else if (must_await_peer_exit(link))
        loop_set_timer(&link->timer, on_exit_poll_due, deadline_in(EXIT_POLL_INTERVAL));
    else
        destroy_link(link);
}

static void report_down(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    link->state = LINK_DOWN;
    ipc_sender_stop(link);
    ipc_receiver_stop(link);
    link->events->down(link, &link->cause);
    loop_note_activity(link->node->loop);
    continue_closing(link);
}

/* Returns false, and changes nothing, if the link had failed already. */
static bool mark_failed(struct link *link, const struct error *cause)
{
    if (link->state >= LINK_FAILED)
        return false;
    link->state = LINK_FAILED;
    link->cause = *cause;
    remove_from_unauthenticated(link);
    uv_timer_start(&link->timer, report_down, 0, 0);
    return true;
}

void link_on_wire_closed(struct wire *wire)
{
    struct link *link = wire->owner;
    if (wire == link->tcp)
        link->tcp = NULL;
    else
        link->ucx = NULL;
    continue_closing(link);
}

void link_stop_waiting(struct link *link)
{
    link->closing.may_flush = false;
    link->closing.awaits_peer_close = false;
    continue_closing(link);
}

/* ---- Control messages ---- */

void link_send_control(struct link *link, struct wire *wire, enum message_type type,
                       const void *body)
{
    struct bytes frame = {0};
    if (message_encode(&frame, type, body))
        wire_send_frame(wire, bytes_span(&frame), (struct span){0});
    else
        link_on_out_of_memory(link);
    bytes_free(&frame);
}

static void send_goodbye(struct link *link, const struct error *reason)
{
    if (link_has_open_socket(link))
        LINK_SEND_CONTROL(link, link->tcp, goodbye, .status = reason->status,
                          .reason = reason->message, .blames_ucx = link->closing.blames_ucx);
}

/* ---- The ways in which a link ends ---- */

void link_close(struct link *link, const struct error *reason)
{
    if (mark_failed(link, reason))
        send_goodbye(link, reason);
}

void link_release(struct link *link, const struct error *reason)
{
    bool has_just_failed = mark_failed(link, reason);
    if (has_just_failed || link->is_held)
        send_goodbye(link, reason);
    link->is_held = false;
    continue_closing(link);
}

void link_abandon(struct link *link)
{
    struct error cause;
    error_set(&cause, TREADLE_CANCELLED, "it has become a relay");
    mark_failed(link, &cause);
}

void link_on_out_of_memory(struct link *link)
{
    struct error cause;
    (void)fail_memory(&cause);
    mark_failed(link, &cause);
}

void link_on_socket_broken(struct link *link, const struct error *cause)
{
    link_close(link, cause);
    continue_closing(link);
}

static void close_without_flush(struct link *link, const struct error *cause)
{
    link->closing.may_flush = false;
    link_close(link, cause);
    continue_closing(link);
}

void link_on_ucx_broken(struct link *link, const struct error *cause)
{
    if (link->state == LINK_UP)
        link->closing.blames_ucx = true;
    close_without_flush(link, cause);
}

void link_on_ipc_broken(struct link *link, struct device *gpu, const struct error *cause)
{
    struct node *node = link->node;
    struct error reason;
    error_set(&reason, TREADLE_UNREACHABLE, "cuda_ipc failed at %s: %s", node->name,
              cause->message);
    log_warning(node->log, "%s", reason.message);
    if (!device_note_shortage(gpu, cause))
        link_failures_add(&node->failures, link->peer_id, LINK_FAILURE_IPC_BROKE, cause->message);
    link_close(link, &reason);
}

/*
 * All the peers on a host write to one queue in this process's shared memory. A peer that is killed
 * or frozen in the middle of a message blocks that queue for the rest, and the only cure is a new
 * queue. It is tried at most once a minute.
 */
bool link_try_renewing_ucx(struct link *link)
{
    struct node *node = link->node;
    if (!link_is_local(link) || link_failures_find(&node->failures, 0, LINK_FAILURE_UCX_RENEWED))
        return false;

    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "%s is restarting its UCX, which has stopped receiving",
              node->name);
    log_warning(node->log, "%s", cause.message);
    link_failures_add(&node->failures, 0, LINK_FAILURE_UCX_RENEWED, cause.message);
    list_each(other, &node->links, struct link, node_entry)
        if (other->ucx)
            close_without_flush(other, &cause);
    ucx_renew(node->ucx);
    return true;
}

void link_on_goodbye(struct link *link, const struct msg_goodbye *goodbye)
{
    /*
     * If this end was leaving for a reason of its own, that is what broke UCX at the peer, and the
     * next link has no cause to avoid UCX.
     */
    if (goodbye->blames_ucx) {
        if (link->state == LINK_UP || link->closing.blames_ucx)
            link_failures_add(&link->node->failures, link->peer_id, LINK_FAILURE_UCX_BROKE,
                              goodbye->reason);
        link->closing.may_flush = false;
    }

    /* No real listener starts with a goodbye, and an impostor must not be able to end a session. */
    struct error cause;
    if (link->state == LINK_AWAITING_CHALLENGE)
        error_set(&cause, TREADLE_UNREACHABLE, "it did not begin with a challenge");
    else
        error_set(&cause, message_failure_status(goodbye->status), "%s",
                  *goodbye->reason ? goodbye->reason : "it has left, and given no reason");

    /* UCX may have noticed the peer's leaving first, but the peer's own reason says more. */
    bool has_just_failed = mark_failed(link, &cause);
    if (!has_just_failed && is_transient(&link->cause))
        link->cause = cause;
}

/* ---- Deadlines ---- */

/*
 * The peer's answer may have arrived, and not yet been read. So the expiry waits for another turn
 * of the loop, or for a whole second if this process was held up.
 */
static void on_deadline(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    bool is_late = uv_hrtime() > link->deadline + LATE_THRESHOLD;
    loop_set_timer(timer, link->on_expiry, deadline_in(is_late ? SECOND : MILLISECOND));
}

void link_set_deadline(struct link *link, uint64_t duration, uv_timer_cb on_expiry)
{
    link->deadline = deadline_in(duration);
    link->on_expiry = on_expiry;
    if (link->state < LINK_UP)
        loop_set_timer(&link->timer, on_deadline, link->deadline);
}

void link_on_timeout(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    struct link_failures *failures = &link->node->failures;
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "no answer in time");
    if (link->is_dialer && !link_failures_find(failures, link->peer_id, LINK_FAILURE_SILENCE))
        link_failures_add(failures, link->peer_id, LINK_FAILURE_SILENCE, cause.message);
    link_close(link, &cause);
}

bool link_was_suspended(const struct link *link)
{
    return countdown_suspension_between(link->deadline, uv_hrtime()) > 0;
}

/* ---- From created to up ---- */

struct link *link_create(struct node *node, const struct link_events *events, void *owner)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct link){.node = node, .events = events, .owner = owner};
    uv_timer_init(&node->loop->uv, &link->timer);
    list_push_back(&node->links, &link->node_entry);
    list_init(&link->unauthenticated_entry);
    ipc_receiver_init(&link->ipc_receiver);
    return link;
}

/*
 * Unauthenticated connections must leave descriptors for real work. It is the oldest that is
 * closed, and not the newest, so that connections which are merely held open keep nobody out.
 */
void link_add_to_unauthenticated(struct link *link)
{
    struct node *node = link->node;
    list_push_back(&node->unauthenticated, &link->unauthenticated_entry);
    node->unauthenticated_count++;

    uint64_t descriptor_limit = (uint64_t)sysconf(_SC_OPEN_MAX);
    uint64_t limit = min_u64(UNAUTHENTICATED_LIMIT, descriptor_limit / DESCRIPTOR_SHARE);
    if (node->unauthenticated_count <= limit)
        return;
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "too many connections are in their handshake");
    link_close(list_first(&node->unauthenticated, struct link, unauthenticated_entry), &cause);
}

bool link_enter_state(struct link *link, enum link_state state)
{
    if (link->state >= LINK_FAILED)
        return false;
    link->state = state;
    return true;
}

void link_mark_authenticated(struct link *link)
{
    link->is_authenticated = true;
    remove_from_unauthenticated(link);
    tcp_trust(link->tcp);
}

void link_mark_up(struct link *link)
{
    if (link->state != LINK_UPGRADING)
        return;
    link->state = LINK_UP;
    link->closing.awaits_peer_close = link->is_ucx;
    link->closing.may_flush = link->is_ucx && !link_is_local(link);
    uv_timer_stop(&link->timer);
    if (link->is_dialer)
        log_info(link->node->log, "linked to %s over %s (%s)", link->peer_name,
                 link_transport(link), link->detail);
    link->events->up(link);
}
