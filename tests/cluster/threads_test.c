/* Stresses the parts of Treadle that have threads. `make test-threads` runs this under TSan. */
#include "tests/support/cluster.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <uv.h>

enum {
    THREAD_COUNT = 4,
    ROUNDS = 6
};

#define SIZE (3 * MIB)

static treadle_future *shared;

static void *use_client(void *argument)
{
    uint64_t seed = *(const uint64_t *)argument;
    for (int round = 0; round < ROUNDS; round++) {
        treadle_future *put = put_on(round % 2 ? "w0" : "w1", SIZE, seed);
        treadle_future *made = fill_on("w0", SIZE, seed + 100);
        treadle_future *unwanted = fill_on(NULL, KIB, seed);
        assert_ok(treadle_cancel(client, unwanted));
        assert_pattern_on("w0", put, SIZE, seed);
        assert_pattern(made, SIZE, seed + 100);
        assert_pattern(shared, SIZE, 99);

        treadle_cluster *cluster;
        assert_ok(treadle_inspect(client, 2, TEST_TIMEOUT_MS, &cluster));
        treadle_cluster_free(cluster);
        treadle_release(client, put);
        treadle_release(client, made);
        treadle_release(client, unwanted);
    }
    return NULL;
}

static void run_threads(void *(*run)(void *))
{
    pthread_t threads[THREAD_COUNT];
    uint64_t seeds[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        seeds[i] = i + 1;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run, &seeds[i]), 0);
    }
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
}

START_TEST(threads_share_a_client_while_workers_spill)
{
    start_cluster(2, ARGS("--memory-limit", "8MiB", "--host-limit", "6MiB"));
    shared = fill_on("w0", SIZE, 99);
    /* This also loads both of the functions, which the threads must not be the first to do. */
    assert_pattern_on("w0", shared, SIZE, 99);
    treadle_future *ballast[5];
    for (size_t i = 0; i < COUNT_OF(ballast); i++)
        ballast[i] = fill_on("w0", SIZE, i);
    run_threads(use_client);
    ck_assert_uint_gt(worker_now("w0")->disk_bytes, 0);
    for (size_t i = 0; i < COUNT_OF(ballast); i++)
        assert_pattern_on("w0", ballast[i], SIZE, i);
}
END_TEST

static void *use_own_client(void *argument)
{
    uint64_t sent[KIB] = {*(const uint64_t *)argument}, received[KIB];
    treadle_client *own;
    treadle_future *buffer;
    assert_ok(treadle_connect(NULL, &own));
    assert_ok(treadle_put(own, sent, sizeof sent, &buffer));
    assert_ok(treadle_get(own, buffer, received, sizeof received, TEST_TIMEOUT_MS));
    ck_assert_mem_eq(sent, received, sizeof sent);
    treadle_disconnect(own);
    return NULL;
}

START_TEST(threads_have_a_client_each)
{
    start_cluster(1, NULL);
    run_threads(use_own_client);
}
END_TEST

/* The store is relaxed, since TSan would otherwise know that the close came before the reuse. */
static void *close_by_libuv(void *closed)
{
    uv_fs_t request;
    int fd = open("/dev/null", O_RDONLY);
    uv_fs_close(NULL, &request, fd, NULL);
    atomic_store_explicit((atomic_int *)closed, fd, memory_order_relaxed);
    return NULL;
}

/*
 * Without tests/tsan/visible_close.c, TSan fails this test every time, and those above sometimes.
 */
START_TEST(a_descriptor_that_libuv_closed_may_be_reused)
{
    atomic_int closed = 0;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, close_by_libuv, &closed), 0);
    while (atomic_load_explicit(&closed, memory_order_relaxed) == 0)
        sched_yield();
    int reused = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    close(reused);
    pthread_join(thread, NULL);
    ck_assert_int_eq(reused, closed);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("threads");
    add_cluster_tests(
        suite, TESTS(threads_share_a_client_while_workers_spill, threads_have_a_client_each));
    add_tests(suite, "tsan", NULL, NULL, TESTS(a_descriptor_that_libuv_closed_may_be_reused));
    return suite;
}
