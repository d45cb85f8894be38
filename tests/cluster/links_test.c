/* Tests finding the scheduler, being let in, choosing a transport, and losing a link. */
#include "common/os/file.h"
#include "tests/support/cluster.h"
#include "tests/support/sockets.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static treadle_status try_connecting(treadle_options options)
{
    treadle_client *refused;
    treadle_status status = treadle_connect(&options, &refused);
    ck_assert_ptr_null(refused);
    return status;
}

static void assert_worker_fails(const char *const *flags, const char *message)
{
    struct process *worker = start_worker(3, flags);
    ck_assert_int_eq(process_wait(worker), 1);
    assert_contains(process_log(worker), message);
}

/* ---- Being refused ---- */

START_TEST(a_wrong_secret_is_refused)
{
    start_cluster(1, NULL);
    struct cluster_file file = read_cluster_file();
    file.secret[SECRET_SIZE - 1] ^= 1;
    write_other_cluster_file(&file);
    assert_fails(try_connecting(TREADLE_OPTIONS(.cluster_file = "other.yaml")), TREADLE_DENIED,
                 "wrong secret");
    assert_worker_fails(ARGS("--cluster-file", "other.yaml"), "wrong secret");
    await_log(scheduler, "wrong secret");

    snprintf(file.address, sizeof file.address, "%s", worker_now("w0")->address);
    write_other_cluster_file(&file);
    assert_fails(try_connecting(TREADLE_OPTIONS(.cluster_file = "other.yaml")), TREADLE_DENIED,
                 "wrong secret");
    await_log(workers[0], "wrong secret");
    assert_pattern(put_on("w0", MIB, 1), MIB, 1);
}
END_TEST

START_TEST(an_unreachable_scheduler_is_named)
{
    treadle_options options =
        TREADLE_OPTIONS(.cluster_file = "other.yaml", .connect_timeout = "30ms");
    assert_fails(try_connecting(options), TREADLE_UNREACHABLE,
                 "there is no cluster file at other.yaml");

    int fd = bind_fake_scheduler((struct cluster_file){.epoch = 1});
    assert_fails(try_connecting(options), TREADLE_UNREACHABLE,
                 "cannot reach the scheduler at 127.0.0.1:");
    assert_contains(treadle_error(), "connection refused");
    assert_worker_fails(ARGS("--cluster-file", "other.yaml", "--connect-timeout", "30ms"),
                        "connection refused");

    ck_assert_int_eq(listen(fd, 8), 0);
    assert_fails(try_connecting(options), TREADLE_UNREACHABLE, "no answer in time");
}
END_TEST

/* Sends `bytes`, and asserts that the peer answers with `complaint` and then disconnects. */
static void assert_refused(const char *address, struct span bytes, const char *complaint)
{
    int fd = dial_address(address);
    ck_assert(file_write_all(fd, bytes));
    char answer[1024];
    size_t size = 0;
    for (ssize_t count; (count = read(fd, answer + size, sizeof answer - size)) > 0;)
        size += count;
    ck_assert_msg(memmem(answer, size, complaint, strlen(complaint)), "no \"%s\"", complaint);
    close(fd);
}

START_TEST(a_malformed_frame_costs_only_its_connection)
{
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
    static const struct {
        struct span bytes;
        const char *complaint;
    } frames[] = {
        {BYTES("GET / HTTP/1.1\r\n\r\n"), "this is not Treadle's protocol"},
        {BYTES("TRDF\xff\xff\xff\xff"), "4294967295 bytes, where 1 to 4096 are allowed"},
        {BYTES("TRDC\1\0\0\0"), "this is not Treadle's protocol"},
        {BYTES("TRDF\5\0\0\0\xdd\xff\xff\xff\xff"), "a message is cut short"},
        {BYTES("TRDF\1\0\0\0\7"), "a message is not [type, fields]"},
        {BYTES("TRDF\5\0\0\0\x92\2\x81\1\xa0"), "hello.version has the wrong type"},
        {BYTES("TRDF\3\0\0\0\x92\x18\x80"), "unexpected 'submit' message"},
        {BYTES("TRDF\7\0\0\0\x92\2\x82\1\x63\2\x63"), "one speaks protocol 99 to 99"},
    };
    start_scheduler(ARGS("--encrypt", "no"));
    start_worker(0, NULL);
    connect_client(1);
    struct cluster_file file = read_cluster_file();
    int silent = dial_address(file.address);
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        assert_refused(file.address, frames[i].bytes, frames[i].complaint);
        assert_refused(worker_now("w0")->address, frames[i].bytes, frames[i].complaint);
        await_log(scheduler, frames[i].complaint);
    }
    await_log(workers[0], "malformed frame");
    assert_pattern(put_on("w0", MIB, 1), MIB, 1);
    close(silent);
}
END_TEST

/* ---- Transports ---- */

START_TEST(a_cluster_mixes_transports_and_says_why)
{
    start_scheduler(NULL);
    start_worker(0, NULL);
    start_worker(1, ARGS("--transport", "tcp"));
    start_worker(2, ARGS("--ucx-library", "./absent.so"));
    start_worker(3, NULL);
    connect_client(4);
    for (const char *const *name = ARGS("w1", "w2", "w3"); *name; name++) {
        assert_pattern_on(*name, put_on("w0", 5 * MIB, 1), 5 * MIB, 1);
        assert_pattern_on("w0", put_on(*name, 5 * MIB, 2), 5 * MIB, 2);
    }

    const treadle_link_info *link = link_now("w0", "w3");
    ck_assert(strcmp(link->transport, "ucx") == 0 && !link->is_slow);
    link = link_now("w0", "w1");
    ck_assert(strcmp(link->transport, "tcp") == 0 && link->is_slow);
    ck_assert_str_eq(link->detail, "w1: its transport is set to tcp");
    link = link_now("client", "w2");
    ck_assert_str_eq(link->transport, "tcp");
    assert_contains(link->detail, "w2: cannot load UCX: ./absent.so");
}
END_TEST

START_TEST(asking_for_ucx_fails_rather_than_falls_back)
{
    start_scheduler(ARGS("--transport", "ucx"));
    assert_worker_fails(ARGS("--transport", "ucx", "--ucx-library", "./absent.so"),
                        "the transport is set to ucx: cannot load UCX: ./absent.so");
    assert_fails(try_connecting(TREADLE_OPTIONS(.transport = "tcp")), TREADLE_UNSUPPORTED,
                 "the transport of scheduler is set to ucx, but");
    ck_assert_int_eq(process_stop(scheduler, SIGTERM), 0);

    start_scheduler(ARGS("--transport", "tcp"));
    assert_worker_fails(ARGS("--transport", "ucx"), "the scheduler's transport is set to tcp");
}
END_TEST

START_TEST(the_schedulers_ucx_settings_reach_everyone)
{
    write_file("config.yaml", "ucx: {settings: {TLS: no_such_transport}}");
    setenv("UCX_TLS", "sm", true); /* the environment outranks the scheduler's settings */
    start_scheduler(ARGS("--config", "config.yaml"));
    start_worker(0, NULL);
    unsetenv("UCX_TLS");
    start_worker(1, NULL);
    connect_client(2);
    ck_assert_str_eq(link_now("w0", "scheduler")->transport, "ucx");
    ck_assert_str_eq(link_now("w1", "scheduler")->transport, "tcp");
    assert_contains(process_log(workers[1]), "no_such_transport");
}
END_TEST

/* ---- Losing a link ---- */

/* A proxy between one peer and the scheduler. It cuts the connection when `cuts_wanted` rises. */
static struct {
    int listener;
    struct cluster_file target;
    _Atomic int cuts_wanted, cuts_made;
} proxy;

/* Passes on any bytes that poll() has found. Returns false if the connection has ended. */
static bool forward(const struct pollfd *from, int to)
{
    if (!from->revents)
        return true;
    char data[4096];
    ssize_t count = read(from->fd, data, sizeof data);
    return count > 0 && send(to, data, count, MSG_NOSIGNAL) == count;
}

static void *run_proxy(void *unused)
{
    for (int peer; (peer = accept(proxy.listener, NULL, NULL)) >= 0; proxy.cuts_made++) {
        struct pollfd ends[] = {{peer, POLLIN, 0}, {dial_address(proxy.target.address), POLLIN, 0}};
        while (proxy.cuts_made >= proxy.cuts_wanted && poll(ends, 2, 1) >= 0 &&
               forward(&ends[0], ends[1].fd) && forward(&ends[1], ends[0].fd))
            continue;
        close(ends[0].fd);
        close(ends[1].fd);
    }
    return unused;
}

static void start_proxy(void)
{
    pthread_t thread;
    start_scheduler(ARGS("--worker-grace", "1m", "--client-grace", "1m"));
    proxy.target = read_cluster_file();
    proxy.listener = bind_fake_scheduler(proxy.target);
    ck_assert(listen(proxy.listener, 8) == 0 &&
              pthread_create(&thread, NULL, run_proxy, NULL) == 0);
    pthread_detach(thread);
}

/*
 * Each task adds to its executor's count of calls, so a task that was lost or run twice would show.
 */
static void count_through_cuts(void)
{
    enum {
        CUTS = 5,
        TASKS_PER_CUT = 3000
    };
    for (int cut = 1; cut <= CUTS; cut++) {
        for (int i = 0; i < TASKS_PER_CUT; i++)
            treadle_release(client, submit("whereabouts", .worker = "w0"));
        proxy.cuts_wanted = cut;
        eventually(proxy.cuts_made >= cut);
        ck_assert_int_eq(whereabouts_on("w0").calls, (int64_t)cut * (TASKS_PER_CUT + 1));
    }
}

START_TEST(a_clients_session_outlives_its_links)
{
    start_proxy();
    start_worker(0, NULL);
    setenv("TREADLE_CLUSTER_FILE", "other.yaml", true);
    connect_client(1);
    count_through_cuts();
}
END_TEST

START_TEST(a_workers_session_outlives_its_links)
{
    start_proxy();
    start_worker(0, ARGS("--cluster-file", "other.yaml"));
    connect_client(1);
    count_through_cuts();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("links");
    add_mixed_cluster_tests(suite,
                            TESTS(a_wrong_secret_is_refused, an_unreachable_scheduler_is_named,
                                  a_malformed_frame_costs_only_its_connection,
                                  a_cluster_mixes_transports_and_says_why,
                                  asking_for_ucx_fails_rather_than_falls_back,
                                  the_schedulers_ucx_settings_reach_everyone));
    add_cluster_tests(
        suite, TESTS(a_clients_session_outlives_its_links, a_workers_session_outlives_its_links));
    return suite;
}
