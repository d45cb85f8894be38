#include "proto/session/uplink.h"

#define FIRST_BACKOFF (10 * MILLISECOND)
#define LONGEST_BACKOFF COUNTDOWN_INTERVAL

/* A scheduler that was started at the same moment needs this long, and nothing is amiss. */
#define QUIET_TIME (3 * SECOND)

/* However short the time-out, the first try gets this long. */
#define SHORTEST_TRY SECOND

static void dial(uv_timer_t *timer);

static void release_held(struct uplink *uplink, const struct error *reason)
{
    if (uplink->held)
        link_release(uplink->held, reason);
    uplink->held = NULL;
}

void uplink_end(struct uplink *uplink, const struct error *cause)
{
    if (uplink->has_ended)
        return;
    uplink_stop(uplink);
    release_held(uplink, cause);
    if (uplink->link)
        link_close(uplink->link, cause);
    uplink->events->ended(uplink, cause);
}

static void start_trying(struct uplink *uplink)
{
    const struct settings *settings = uplink->node->settings;
    uint64_t timeout =
        uplink->incarnation ? settings->reconnect_timeout : settings->connect_timeout;
    uplink->trying = (struct countdown){deadline_in(timeout), uv_hrtime()};
    uplink->backoff = FIRST_BACKOFF;
    uplink->warn_at = deadline_in(QUIET_TIME);
}

static void retry_or_end(struct uplink *uplink, const struct error *cause)
{
    if (!is_transient(cause) || countdown_has_ended(&uplink->trying, uv_hrtime())) {
        uplink_end(uplink, cause);
        return;
    }
    if (uv_hrtime() >= uplink->warn_at) {
        log_warning(uplink->node->log, "%s; still trying", cause->message);
        uplink->warn_at = NEVER;
    }
    timer_set(&uplink->timer, dial, deadline_in(uplink->backoff));
    uplink->backoff = min_u64(2 * uplink->backoff, LONGEST_BACKOFF);
}

/* ---- The link ---- */

/*
 * The scheduler keeps a client's session for as long as one of its sockets is open. So the old one
 * stays until there is a new one: a debugger may stop the client between the two.
 */
static void hold(struct uplink *uplink, struct link *link)
{
    struct error reason;
    error_set(&reason, TREADLE_UNREACHABLE, "a newer link has replaced this one");
    release_held(uplink, &reason);
    link_hold(link);
    uplink->held = link;
}

static bool on_welcomed(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    struct uplink *uplink = link->owner;
    struct node *node = uplink->node;
    uv_timer_stop(&uplink->timer);
    if (node->role == PROGRAM_CLIENT && !uplink->has_ended)
        hold(uplink, link);
    bool has_restarted = node->id && welcome->incarnation != uplink->incarnation;
    uplink->incarnation = welcome->incarnation;
    if (has_restarted) {
        log_info(node->log, "the scheduler has restarted");
        session_restart(&uplink->session);
        uplink->events->restarted(uplink);
    }
    if (node->id)
        return true;
    node->id = welcome->your_id;
    node->epoch = welcome->epoch;
    return node_start_ucx(node, welcome, err);
}

static void on_up(struct link *link)
{
    struct uplink *uplink = link->owner;
    session_attach(&uplink->session);
    uplink->events->up(uplink, link);
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    struct uplink *uplink = link->owner;
    return uplink->has_ended || session_receive(&uplink->session, frame, err);
}

static void on_down(struct link *link, const struct error *cause)
{
    struct uplink *uplink = link->owner;
    uplink->link = NULL;
    if (uplink->has_ended)
        return;
    if (uplink->session.is_attached)
        start_trying(uplink);
    session_detach(&uplink->session);

    struct error described = *cause;
    error_add_context(&described, "%s the scheduler at %s",
                      is_transient(cause)             ? "cannot reach"
                      : cause->status == TREADLE_LOST ? "lost"
                                                      : "cannot work with",
                      address_format(&uplink->route.address).text);
    retry_or_end(uplink, &described);
}

static void on_gone(struct link *link)
{
    struct uplink *uplink = link->owner;
    if (uplink->held == link)
        uplink->held = NULL;
}

static void await_welcome(uv_timer_t *timer)
{
    struct uplink *uplink = CONTAINER_OF(timer, struct uplink, timer);
    uint64_t now = uv_hrtime();
    bool is_time_up = countdown_has_ended(&uplink->trying, now);
    if (!countdown_has_ended(&uplink->this_try, now) || !is_time_up) {
        timer_set(timer, await_welcome, now + COUNTDOWN_INTERVAL);
        return;
    }
    struct error cause;
    error_set(&cause, TREADLE_UNREACHABLE, "no answer in time");
    link_close(uplink->link, &cause);
}

/* The file is read for every try, since a scheduler that starts later may pick another port. */
static bool find_scheduler(struct uplink *uplink, struct error *err)
{
    struct node *node = uplink->node;
    struct cluster_file file;
    if (!cluster_file_read(node->settings->cluster_file, &file, err)) {
        if (err->status != TREADLE_NOT_FOUND)
            return false;
        return fail(err, TREADLE_UNREACHABLE,
                    "cannot reach a scheduler: there is no cluster file at %s",
                    node->settings->cluster_file);
    }
    if (!node_adopt(node, &file, err))
        return false;
    return address_parse(file.address, &uplink->route.address, err) ||
           fail_within(err, "cannot reach the scheduler");
}

static void dial(uv_timer_t *timer)
{
    static const struct link_events events = {
        .welcomed = on_welcomed, .up = on_up, .frame = on_frame, .down = on_down, .gone = on_gone};
    struct uplink *uplink = CONTAINER_OF(timer, struct uplink, timer);
    struct error cause;
    countdown_has_ended(&uplink->trying, uv_hrtime());
    bool is_found = find_scheduler(uplink, &cause);
    uplink->trying.checked_at = uv_hrtime(); /* a slow look-up is no suspension */
    uplink->this_try = (struct countdown){deadline_in(SHORTEST_TRY), uv_hrtime()};
    if (is_found && ((uplink->link = link_dial(uplink->node, &uplink->route, &events, uplink)) ||
                     fail_memory(&cause)))
        await_welcome(timer);
    else
        retry_or_end(uplink, &cause);
}

/* ---- The session ---- */

static void transmit(struct session *session, struct span head, struct span body)
{
    link_send(CONTAINER_OF(session, struct uplink, session)->link, head, body);
}

static bool deliver(struct session *session, struct span messages, struct error *err)
{
    struct uplink *uplink = CONTAINER_OF(session, struct uplink, session);
    return uplink->events->messages(uplink, messages, err);
}

void uplink_start(struct uplink *uplink, struct node *node, const struct uplink_events *events)
{
    static const struct session_events session_events = {transmit, deliver};
    *uplink = (struct uplink){.node = node, .events = events};
    session_init(&uplink->session, &session_events);
    start_trying(uplink);
    uv_timer_init(&node->loop->uv, &uplink->timer);
    uv_timer_start(&uplink->timer, dial, 0, 0);
}

void uplink_flush(struct uplink *uplink, struct bytes *outbox)
{
    struct error cause;
    if (uplink->has_ended) {
        bytes_clear(outbox);
    } else if (!session_send(&uplink->session, outbox) || !session_flush(&uplink->session)) {
        (void)fail_memory(&cause);
        uplink_end(uplink, &cause);
    }
}

void uplink_stop(struct uplink *uplink)
{
    uplink->has_ended = true;
    uv_timer_stop(&uplink->timer);
}

void uplink_free(struct uplink *uplink)
{
    session_free(&uplink->session);
}
