/* A link between two nodes of one process, over TCP on loopback. */
#include "common/transport/tcp.h"
#include "proto/link/link.h"
#include "tests/support/main.h"

#include <signal.h>

/* One end of the link, and the events that it has had. */
struct end {
    struct node node;
    unsigned ups, downs;
    struct error cause;
};

static const struct settings settings = {.name = "test", .heartbeat_timeout = NEVER};
static struct loop loop;
static uv_tcp_t server;
static struct route route;
static struct end dialer, listener;
static bool closes_on_welcome;

static bool on_hello(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    (void)link, (void)hello, (void)welcome, (void)err;
    return true;
}

static bool on_welcome(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    (void)welcome, (void)err;
    struct error reason;
    error_set(&reason, TREADLE_LOST, "closed on welcome");
    if (closes_on_welcome)
        link_close(link, &reason);
    return true;
}

static void on_up(struct link *link)
{
    struct end *end = link->owner;
    end->ups++;
}

static void on_down(struct link *link, const struct error *cause)
{
    struct end *end = link->owner;
    end->downs++;
    end->cause = *cause;
}

static const struct link_events events = {
    .hello = on_hello, .welcome = on_welcome, .up = on_up, .down = on_down};

static void on_connection(uv_stream_t *stream, int code)
{
    ck_assert_int_eq(code, 0);
    ck_assert_ptr_nonnull(link_accept(&listener.node, stream, &events, &listener));
}

static void flush_nothing(struct loop *unused)
{
    (void)unused;
}

static void start_node(struct end *end, enum program role)
{
    const struct cluster_file file = {.secret = {1}, .encryption = ENCRYPT_BETWEEN_HOSTS};
    struct error err;
    node_init(&end->node, &loop, role, &settings, NULL);
    ck_assert(node_adopt(&end->node, &file, &err));
    strcpy(end->node.why_no_ucx, "it has none");
}

static void start_nodes(void)
{
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    ck_assert(loop_init(&loop, 0, flush_nothing, &err));
    start_node(&listener, PROGRAM_SCHEDULER);
    start_node(&dialer, PROGRAM_WORKER);
    ck_assert(address_parse("127.0.0.1:0", &route.address, &err));
    ck_assert(tcp_listen(&loop, &server, &route.address, on_connection, &err));
}

static void stop_nodes(void)
{
    struct error reason;
    error_set(&reason, TREADLE_CANCELLED, "the test is over");
    node_close_links(&dialer.node, &reason);
    node_close_links(&listener.node, &reason);
    node_free(&dialer.node);
    node_free(&listener.node);
    loop_close(&loop);
}

/* Dials, and runs the loop until each end has come up or gone down. */
static void dial(void)
{
    ck_assert_ptr_nonnull(link_dial(&dialer.node, &route, &events, &dialer));
    while (dialer.ups + dialer.downs == 0 || listener.ups + listener.downs == 0)
        uv_run(&loop.uv, UV_RUN_NOWAIT);
}

START_TEST(a_link_comes_up_at_both_ends)
{
    dial();
    ck_assert_uint_eq(dialer.ups, 1);
    ck_assert_uint_eq(listener.ups, 1);
}
END_TEST

/* A worker closes its link like this if the scheduler restarts before the worker has joined. */
START_TEST(a_link_that_is_closed_on_welcome_never_comes_up)
{
    closes_on_welcome = true;
    dial();
    ck_assert_uint_eq(dialer.ups, 0);
    ck_assert_uint_eq(dialer.downs, 1);
    ck_assert_str_eq(dialer.cause.message, "closed on welcome");
    ck_assert_uint_eq(listener.ups, 0);
    ck_assert_str_eq(listener.cause.message, "closed on welcome");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("link");
    add_tests(suite, "link", start_nodes, stop_nodes,
              TESTS(a_link_comes_up_at_both_ends, a_link_that_is_closed_on_welcome_never_comes_up));
    return suite;
}
