/*
 * The ends exchange their UCX addresses over the socket, and then test the path:
 *
 *     dialer:    ucx_offer
 *     listener:  ucx_offer, or ucx_declined
 *     dialer:    ucx_probe, over UCX
 *     listener:  ucx_probe, over UCX
 *     dialer:    settled
 *
 * The dialer alone decides, so the ends cannot disagree. At any step it may settle on TCP instead,
 * and it then gives its reason, so that both ends can report it. A link over UCX also has CUDA IPC
 * if both offers allow it, which each end can tell for itself.
 */
#include "proto/link/upgrade.h"

#include "common/text/text.h"
#include "common/transport/tcp.h"
#include "common/transport/ucx.h"
#include "proto/link/heartbeat.h"
#include "proto/link/link_state.h"

#include <stdio.h>
#include <unistd.h>

/* This includes the time for a dialer to start its UCX, which takes seconds with many GPUs. */
#define UPGRADE_TIMEOUT (60 * SECOND)
#define LONGEST_PROBE_TIMEOUT (5 * SECOND)

/*
 * Two containers on one host may share memory but not a network. UCX would choose shared memory for
 * them, although it wakes a sleeping peer through a socket that only one network can reach.
 */
static bool is_split_by_network_namespace(const struct link *link)
{
    return location_same_host(&link->node->location, &link->peer_location) && !link_is_local(link);
}

static bool stages_gpu(const struct node *node)
{
    return node->has_gpu && !ucx_carries_gpu(node->ucx);
}

/* A client may be given GPU memory at any time. No link joins two clients. */
static bool offers_ipc(const struct link *link)
{
    const struct node *node = link->node;
    return node->allows_ipc && link_is_local(link) &&
           (node->has_gpu || node->role == PROGRAM_CLIENT);
}

static bool needs_ucx(const struct link *link)
{
    return link->node->settings->transport == TRANSPORT_UCX || link->upgrade.peer_needs_ucx;
}

/* ---- Creating the UCX wire ---- */

/*
 * For a UCX that has no network: fails if shared memory cannot join the ends, and records whether
 * TCP is then the best that they can have. UCX would fail too, but its error would name no cause.
 */
static bool try_shared_memory(struct link *link, struct error *err)
{
    const struct location *ours = &link->node->location, *theirs = &link->peer_location;
    if (!link_is_local(link)) {
        link->upgrade.is_tcp_best = true;
        return fail(err, TREADLE_UNSUPPORTED, "%s has no RDMA, and ucx-tcp is off",
                    link->node->name);
    }
    if (link->is_dialer)
        return true; /* only the listener knows the rest of its peer's location */
    if (ours->pid_namespace != theirs->pid_namespace)
        return fail(err, TREADLE_UNSUPPORTED,
                    "no shared memory or cuda_ipc between PID namespaces");
    link->upgrade.is_tcp_best = ours->uid != theirs->uid;
    if (ours->uid != theirs->uid)
        return fail(err, TREADLE_UNSUPPORTED, "no shared memory or cuda_ipc between users");
    return true;
}

/* The error is the reason why this link cannot use UCX, and is shown to the user. */
static bool create_ucx_wire(struct link *link, struct error *err)
{
    const struct node *node = link->node;
    if (node->encryption == ENCRYPT_EVERYTHING)
        return fail(err, TREADLE_UNSUPPORTED, "encrypt is on, which turns UCX off");
    if (link->is_relayed)
        return fail(err, TREADLE_UNSUPPORTED, "only the scheduler can be reached from %s",
                    node->name);
    if (node->defers_ucx && link->peer_id == 0) {
        link->upgrade.is_tcp_best = true;
        return fail(err, TREADLE_UNSUPPORTED, "a task's client uses UCX only for buffers");
    }
    node_start_deferred_ucx(link->node);
    if (!node->ucx)
        return fail(err, TREADLE_UNSUPPORTED, "%s", node->why_no_ucx);
    if (node->loopback_only && !link_is_local(link))
        return fail(err, TREADLE_UNSUPPORTED, "the cluster is on a loopback that is not %s's",
                    link->is_dialer ? node->name : link->peer_name);
    if (!ucx_has_network(node->ucx) && !try_shared_memory(link, err))
        return false;
    if (ucx_is_renewing(node->ucx))
        return fail(err, TREADLE_UNREACHABLE, "%s was restarting its UCX", node->name);
    const char *failure =
        link_failures_find(&node->failures, link->peer_id, LINK_FAILURE_UCX_BROKE);
    if (failure && !needs_ucx(link))
        return fail(err, TREADLE_UNREACHABLE, "on the last link, %s", failure);

    /* A link's two wires report to the same handlers. */
    link->ucx = ucx_create_wire(node->ucx, link->tcp->events, link, err);
    return link->ucx != NULL;
}

static void close_ucx_wire(struct link *link)
{
    if (link->ucx)
        wire_close(link->ucx);
    link->upgrade.is_probing = false;
}

/* ---- Finishing ---- */

static void mark_slow(struct link *link, const char *reason)
{
    text_append(link->detail, sizeof link->detail, "; %s", reason);
    link->is_slow = true;
}

static void mark_slow_if_split(struct link *link)
{
    if (is_split_by_network_namespace(link))
        mark_slow(link, "no shared memory or cuda_ipc between network namespaces");
}

static void bring_up(struct link *link)
{
    heartbeat_reset(link);
    link_mark_up(link);
}

static void choose_gpu_path(struct link *link)
{
    const struct upgrade *upgrade = &link->upgrade;
    bool both_offer_ipc = offers_ipc(link) && upgrade->peer_offers_ipc;
    /* Where CUDA IPC could serve, it makes no difference whether UCX supports CUDA. */
    bool relies_on_ucx = !link_is_local(link) || !link->node->allows_ipc;
    link->has_ipc = both_offer_ipc && !*upgrade->ipc_failure;
    if (link->has_ipc) {
        text_append(link->detail, sizeof link->detail, "; GPU data by cuda_ipc");
    } else if (both_offer_ipc) {
        mark_slow(link, "no direct copies between the GPUs");
        text_append(link->detail, sizeof link->detail, ": %s", upgrade->ipc_failure);
    } else if (relies_on_ucx && (stages_gpu(link->node) || upgrade->peer_stages_gpu)) {
        mark_slow(link, "GPU data is staged, since UCX lacks CUDA support");
    }
}

void upgrade_finish_on_ucx(struct link *link)
{
    link->is_ucx = true;
    ucx_wire_describe(link->ucx, link->detail, sizeof link->detail);
    choose_gpu_path(link);
    mark_slow_if_split(link);
    bring_up(link);
}

/* Brings the link up on TCP or, if either end needs UCX, closes it with `status`. */
static void finish_on_tcp(struct link *link, treadle_status status, const char *why_not_ucx)
{
    const struct upgrade *upgrade = &link->upgrade;
    close_ucx_wire(link);
    if (needs_ucx(link)) {
        struct error cause;
        error_set(&cause, status, "the transport of %s is set to ucx, but %s",
                  upgrade->peer_needs_ucx ? link->peer_name : link->node->name, why_not_ucx);
        link_close(link, &cause);
        return;
    }

    if (link->is_dialer)
        LINK_SEND_CONTROL(link, link->tcp, settled, .why_not_ucx = why_not_ucx,
                          .probe_was_lost = upgrade->probe_was_lost,
                          .is_tcp_best = upgrade->is_tcp_best);
    snprintf(link->detail, sizeof link->detail, "%s%s",
             tcp_is_encrypted(link->tcp) ? "encrypted with TLS 1.3; " : "", why_not_ucx);
    link->is_slow = !upgrade->is_tcp_best;
    if (upgrade->is_tcp_best)
        mark_slow_if_split(link);
    bring_up(link);
}

void upgrade_on_ucx_failed(struct link *link, const struct error *cause)
{
    if (link->is_dialer) {
        finish_on_tcp(link, cause->status, cause->message);
    } else {
        close_ucx_wire(link);
        LINK_SEND_CONTROL(link, link->tcp, ucx_declined, .reason = cause->message,
                          .is_tcp_best = link->upgrade.is_tcp_best);
    }
}

static void on_probe_timeout(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    link->upgrade.probe_was_lost = true;
    finish_on_tcp(link, TREADLE_UNREACHABLE, "no answer came over UCX");
}

/* ---- The steps ---- */

/* Accepts NULL and "", which mean that there has been no failure. */
static void note_ipc_failure(struct link *link, const char *failure)
{
    if (failure && *failure)
        snprintf(link->upgrade.ipc_failure, sizeof link->upgrade.ipc_failure, "%s", failure);
}

static void send_offer(struct link *link)
{
    note_ipc_failure(
        link, link_failures_find(&link->node->failures, link->peer_id, LINK_FAILURE_IPC_BROKE));
    enum ucx_address_scope scope =
        is_split_by_network_namespace(link) ? UCX_NETWORK_ONLY : UCX_ANY_TRANSPORT;
    LINK_SEND_CONTROL(link, link->tcp, ucx_offer, .address = ucx_address(link->node->ucx, scope),
                      .token = ucx_wire_token(link->ucx), .stages_gpu = stages_gpu(link->node),
                      .offers_ipc = offers_ipc(link), .ipc_failure = link->upgrade.ipc_failure,
                      .pid = getpid());
}

/*
 * The padding makes the probe too large for UCX's shared-memory queue. UCX maps a peer's shared
 * buffers when the first such message comes, and finds them by the number of a descriptor in that
 * peer. If that happened much later, the number could stand for another file.
 */
static void send_probe(struct link *link)
{
    static const char padding[KIB];
    LINK_SEND_CONTROL(link, link->ucx, ucx_probe, .padding = {padding, sizeof padding});
}

void upgrade_require_ucx(struct link *link)
{
    link->upgrade.peer_needs_ucx = true;
}

void upgrade_begin(struct link *link)
{
    if (!link_enter_state(link, LINK_UPGRADING))
        return;
    link_set_deadline(link, UPGRADE_TIMEOUT, link_on_timeout);
    heartbeat_start(link->node);
    if (!link->is_dialer)
        return;
    struct error cause;
    if (create_ucx_wire(link, &cause))
        send_offer(link);
    else
        upgrade_on_ucx_failed(link, &cause);
}

/* A dialer has created its wire before its own offer. A listener creates one now. */
static bool connect_to_offer(struct link *link, const struct msg_ucx_offer *offer,
                             struct error *err)
{
    if (!link->is_dialer && !create_ucx_wire(link, err))
        return false;
    return ucx_wire_connect(link->ucx, offer->address, offer->token, err);
}

static void on_offer(struct link *link, const struct msg_ucx_offer *offer)
{
    struct error cause;
    link->upgrade.peer_stages_gpu = offer->stages_gpu;
    link->upgrade.peer_offers_ipc = offer->offers_ipc;
    link->upgrade.peer_pid = (int)offer->pid;
    note_ipc_failure(link, offer->ipc_failure);
    if (!connect_to_offer(link, offer, &cause)) {
        upgrade_on_ucx_failed(link, &cause);
        return;
    }
    link->upgrade.is_probing = true;
    if (link->is_dialer) {
        /* Two heartbeat timeouts, up to a limit. Doubling comes last, as NEVER would overflow. */
        uint64_t timeout = 2 * min_u64(LONGEST_PROBE_TIMEOUT / 2, link->node->heartbeat_timeout);
        link_set_deadline(link, timeout, on_probe_timeout);
        send_probe(link);
    } else {
        send_offer(link);
    }
}

static void on_probe(struct link *link)
{
    if (link->is_dialer) {
        LINK_SEND_CONTROL(link, link->tcp, settled, .why_not_ucx = NULL);
        upgrade_finish_on_ucx(link);
    } else {
        link->upgrade.has_echoed = true;
        send_probe(link);
    }
}

static void on_declined(struct link *link, const struct msg_ucx_declined *declined)
{
    link->upgrade.is_tcp_best = declined->is_tcp_best;
    finish_on_tcp(link, TREADLE_UNSUPPORTED, declined->reason);
}

static bool on_settled(struct link *link, const struct msg_settled *settled, struct error *err)
{
    struct upgrade *upgrade = &link->upgrade;

    /* If the probe was sent and never arrived, this end's UCX may have stopped receiving. */
    bool missed_probe = settled->probe_was_lost && upgrade->is_probing && !upgrade->has_echoed;
    if (missed_probe && link_try_renewing_ucx(link))
        return true;

    upgrade->is_tcp_best = settled->is_tcp_best;
    if (*settled->why_not_ucx)
        finish_on_tcp(link, TREADLE_UNSUPPORTED, settled->why_not_ucx);
    else if (upgrade->is_probing)
        upgrade_finish_on_ucx(link);
    else
        return fail(err, TREADLE_UNREACHABLE, "UCX failed just as it was agreed on");
    return true;
}

static bool awaits_offer(const struct link *link)
{
    return !link->upgrade.is_probing && (link->is_dialer || !link->ucx);
}

bool upgrade_receive(struct link *link, const struct message *message, struct error *err)
{
    if (message->type == MSG_ucx_offer && awaits_offer(link) && message->ucx_offer.address.size > 0)
        on_offer(link, &message->ucx_offer);
    else if (message->type == MSG_ucx_probe && link->upgrade.is_probing)
        on_probe(link);
    else if (message->type == MSG_ucx_declined && link->is_dialer)
        on_declined(link, &message->ucx_declined);
    else if (message->type == MSG_settled && !link->is_dialer)
        return on_settled(link, &message->settled, err);
    else
        return message_unexpected(message, err);
    return true;
}
