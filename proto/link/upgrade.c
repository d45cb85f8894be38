/*
 * dialer:   ucx_offer
 * listener: ucx_offer, or ucx_declined
 * dialer:   ucx_probe, over UCX, which the listener echoes
 * dialer:   settled
 *
 * The dialer alone decides, so the ends cannot disagree. At any step it may settle on TCP instead,
 * and both then know why.
 */
#include "common/text/units.h"
#include "common/transport/tcp.h"
#include "proto/link/link_internal.h"

#include <stdio.h>

/* A dialer starts its UCX within this, which on a node with many GPUs takes seconds. */
#define UPGRADE_TIME (60 * SECOND)
#define PROBE_TIME (5 * SECOND)

/*
 * Two containers may share memory but not a network. UCX would use that memory, though it wakes a
 * sleeping peer through a socket that only the same network can reach.
 */
static bool cannot_wake_through_memory(const struct link *link)
{
    return link_shares_host(link) && !link_is_local(link);
}

static bool stages_gpu(const struct node *node)
{
    return node->has_gpu && !ucx_carries_gpu(node->ucx);
}

static bool needs_ucx(const struct link *link)
{
    return link->node->settings->transport == TRANSPORT_UCX || link->peer_needs_ucx;
}

/* UCX would fail too, but in words that name no cause. */
static bool check_shared_memory(struct link *link, struct error *err)
{
    const struct place *ours = &link->node->place, *theirs = &link->peer_place;
    if (!link_is_local(link)) {
        link->is_tcp_best = true;
        return fail(err, TREADLE_UNSUPPORTED, "%s has no RDMA, and ucx-tcp is off",
                    link->node->name);
    }
    if (link->is_dialer)
        return true;
    if (ours->process_space != theirs->process_space)
        return fail(err, TREADLE_UNSUPPORTED,
                    "no shared memory or cuda_ipc between PID namespaces");
    link->is_tcp_best = ours->user != theirs->user;
    return ours->user == theirs->user ||
           fail(err, TREADLE_UNSUPPORTED, "no shared memory or cuda_ipc between users");
}

static bool create_wire(struct link *link, struct error *err)
{
    const struct node *node = link->node;
    if (node->encryption == ENCRYPT_EVERYTHING)
        return fail(err, TREADLE_UNSUPPORTED, "encrypt is on, which turns UCX off");
    if (link->is_relayed)
        return fail(err, TREADLE_UNSUPPORTED, "only the scheduler can be reached from %s",
                    node->name);
    if (!node->ucx)
        return fail(err, TREADLE_UNSUPPORTED, "%s", node->why_no_ucx);
    if (node->loopback_only && !link_is_local(link))
        return fail(err, TREADLE_UNSUPPORTED, "the cluster is on a loopback that is not %s's",
                    link->is_dialer ? node->name : link->peer_name);
    if (!ucx_has_network(node->ucx) && !check_shared_memory(link, err))
        return false;
    if (ucx_is_renewing(node->ucx))
        return fail(err, TREADLE_UNREACHABLE, "%s was restarting its UCX", node->name);
    const char *failure = mishap_find(&node->mishaps, link->peer_id, UCX_HAS_FAILED);
    if (failure && !needs_ucx(link))
        return fail(err, TREADLE_UNREACHABLE, "on the last link, %s", failure);
    link->ucx = ucx_wire_create(node->ucx, &link_ucx_events, link, err);
    return link->ucx != NULL;
}

static void offer(struct link *link)
{
    SAY(link, link->tcp, ucx_offer,
        .address = ucx_address(link->node->ucx, cannot_wake_through_memory(link)),
        .token = ucx_wire_token(link->ucx), .stages_gpu = stages_gpu(link->node));
}

/*
 * UCX maps a peer's shared buffers for the first message that is too large for its queue, by the
 * number of a descriptor in that peer. Much later, the number could stand for another file.
 */
static void probe(struct link *link)
{
    static const char padding[KIB];
    SAY(link, link->ucx, ucx_probe, .padding = {padding, sizeof padding});
}

/* ---- The verdict ---- */

static void add_handicap(struct link *link, const char *handicap)
{
    append_text(link->detail, sizeof link->detail, "; %s", handicap);
    link->is_slow = true;
}

static void note_namespaces(struct link *link)
{
    if (cannot_wake_through_memory(link))
        add_handicap(link, "no shared memory or cuda_ipc between network namespaces");
}

static void drop_wire(struct link *link)
{
    if (link->ucx)
        wire_close(link->ucx);
    link->is_probing = false;
}

void upgrade_finish_on_ucx(struct link *link)
{
    link->is_ucx = true;
    ucx_wire_describe(link->ucx, link->detail, sizeof link->detail);
    if (stages_gpu(link->node) || link->peer_stages_gpu)
        add_handicap(link, "GPU data is staged, since UCX lacks CUDA support");
    note_namespaces(link);
    link_come_up(link);
}

/* `status` is that of the link's end, if TCP will not do. */
static void finish_on_tcp(struct link *link, treadle_status status, const char *why_not_ucx)
{
    drop_wire(link);
    if (needs_ucx(link)) {
        struct error cause;
        error_set(&cause, status, "the transport of %s is set to ucx, but %s",
                  link->peer_needs_ucx ? link->peer_name : link->node->name, why_not_ucx);
        link_close(link, &cause);
        return;
    }
    if (link->is_dialer)
        SAY(link, link->tcp, settled, .why_not_ucx = why_not_ucx,
            .probe_was_lost = link->probe_was_lost, .is_tcp_best = link->is_tcp_best);
    snprintf(link->detail, sizeof link->detail, "%s%s",
             tcp_is_encrypted(link->tcp) ? "encrypted with TLS 1.3; " : "", why_not_ucx);
    link->is_slow = !link->is_tcp_best;
    if (link->is_tcp_best)
        note_namespaces(link);
    link_come_up(link);
}

void upgrade_ucx_failed(struct link *link, const struct error *cause)
{
    if (link->is_dialer) {
        finish_on_tcp(link, cause->status, cause->message);
    } else {
        drop_wire(link);
        SAY(link, link->tcp, ucx_declined, .reason = cause->message,
            .is_tcp_best = link->is_tcp_best);
    }
}

static void on_probe_lost(uv_timer_t *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    link->probe_was_lost = true;
    finish_on_tcp(link, TREADLE_UNREACHABLE, "no answer came over UCX");
}

/* ---- The steps ---- */

void upgrade_begin(struct link *link)
{
    link->state = LINK_UPGRADING;
    link_set_deadline(link, UPGRADE_TIME, link_on_silence);
    heartbeat_start(link->node);
    if (!link->is_dialer)
        return;
    struct error cause;
    if (create_wire(link, &cause))
        offer(link);
    else
        upgrade_ucx_failed(link, &cause);
}

static void on_offer(struct link *link, const struct msg_ucx_offer *theirs)
{
    struct error cause;
    link->peer_stages_gpu = theirs->stages_gpu;
    if ((!link->is_dialer && !create_wire(link, &cause)) ||
        !ucx_wire_connect(link->ucx, theirs->address, theirs->token, &cause)) {
        upgrade_ucx_failed(link, &cause);
        return;
    }
    link->is_probing = true;
    if (link->is_dialer) {
        link_set_deadline(link, 2 * min_u64(PROBE_TIME / 2, link->node->heartbeat_timeout),
                          on_probe_lost);
        probe(link);
    } else {
        offer(link);
    }
}

static void on_probe(struct link *link)
{
    if (link->is_dialer) {
        SAY(link, link->tcp, settled, .why_not_ucx = NULL);
        upgrade_finish_on_ucx(link);
    } else {
        link->has_echoed = true;
        probe(link);
    }
}

static void on_declined(struct link *link, const struct msg_ucx_declined *declined)
{
    link->is_tcp_best = declined->is_tcp_best;
    finish_on_tcp(link, TREADLE_UNSUPPORTED, declined->reason);
}

static bool on_settled(struct link *link, const struct msg_settled *settled, struct error *err)
{
    if (link->is_probing && !link->has_echoed && settled->probe_was_lost && link_renew_ucx(link))
        return true;
    link->is_tcp_best = settled->is_tcp_best;
    if (*settled->why_not_ucx)
        finish_on_tcp(link, TREADLE_UNSUPPORTED, settled->why_not_ucx);
    else if (link->is_probing)
        upgrade_finish_on_ucx(link);
    else
        return fail(err, TREADLE_UNREACHABLE, "UCX failed just as it was agreed on");
    return true;
}

bool upgrade_receive(struct link *link, const struct message *message, struct error *err)
{
    bool awaits_offer = !link->is_probing && (link->is_dialer || !link->ucx);
    if (message->type == MSG_ucx_offer && awaits_offer && message->ucx_offer.address.size > 0)
        on_offer(link, &message->ucx_offer);
    else if (message->type == MSG_ucx_probe && link->is_probing)
        on_probe(link);
    else if (message->type == MSG_ucx_declined && link->is_dialer)
        on_declined(link, &message->ucx_declined);
    else if (message->type == MSG_settled && !link->is_dialer)
        return on_settled(link, &message->settled, err);
    else
        return message_unexpected(message, err);
    return true;
}
