/* Tests how an upload survives a lost worker: by the client's copy, or by its replicas. */
#include "common/device/device.h"
#include "tests/support/cluster.h"
#include "tests/support/gpu.h"
#include "tests/support/pretend.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#define SIZE (3 * MIB)

static void start_cluster_without_grace(size_t worker_count)
{
    setenv("TREADLE_WORKER_GRACE", "10ms", true);
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_cluster(worker_count, NULL);
}

/*
 * Kills a worker, waits until the scheduler has given it up, and starts another of the same name.
 */
static void replace_worker(size_t index)
{
    size_t count = cluster_now()->worker_count;
    process_stop(workers[index], SIGKILL);
    eventually(cluster_now()->worker_count < count);
    start_worker(index, NULL);
}

static treadle_future *put_with(uint64_t seed, treadle_put_options options)
{
    static char data[SIZE];
    treadle_future *future;
    pattern_write(data, SIZE, seed);
    assert_ok(treadle_put_with(client, data, SIZE, &options, &future));
    memset(data, 0, SIZE);
    return future;
}

/* Returns a finished result that was made from `put` and has the same bytes. Releases `put`. */
static treadle_future *result_of(treadle_future *put)
{
    treadle_future *result = inverse_on("w0", inverse_on("w0", put));
    assert_ok(outcome_of(result));
    return result;
}

static size_t heap_size(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* ---- Copies ---- */

START_TEST(a_copy_is_sent_to_whichever_worker_comes_next)
{
    start_cluster_without_grace(0);
    treadle_future *result = inverse_on(NULL, put_with(1, TREADLE_PUT(.keep_copy = 1)));
    start_worker(0, NULL);
    result = result_of(inverse_on(NULL, result));
    for (int loss = 0; loss < 2; loss++) {
        replace_worker(0);
        assert_pattern(result, SIZE, 1);
    }
}
END_TEST

START_TEST(a_copy_outlives_the_scheduler)
{
    start_cluster_without_grace(1);
    treadle_future *result = result_of(put_with(1, TREADLE_PUT(.keep_copy = 1)));
    process_stop(scheduler, SIGKILL);
    process_stop(workers[0], SIGKILL);
    start_worker(0, NULL);
    start_scheduler(NULL);
    assert_pattern_on("w0", result, SIZE, 1);
}
END_TEST

START_TEST(gpu_memory_is_copied_too)
{
    static char data[SIZE];
    struct error err;
    struct slab_memory slab = {.size = SIZE};
    treadle_future *put;
    if (strcmp(device_under_test(), "cpu") == 0)
        pretend_machine_here("gpu 1024\n");
    start_cluster_without_grace(1);
    struct device *gpu = device_open(gpu_id(), &err);
    pattern_write(data, SIZE, 1);
    ck_assert_msg(gpu && gpu->ops->slab_create(gpu, &slab, &err) &&
                      device_copy_now(gpu, slab.base, data, SIZE, &err),
                  "%s", err.message);
    assert_ok(treadle_put_with(client, slab.base, SIZE, &TREADLE_PUT(.keep_copy = 1), &put));
    memset(data, 0, SIZE);
    ck_assert(device_copy_now(gpu, slab.base, data, SIZE, &err));

    treadle_future *result = result_of(put);
    replace_worker(0);
    assert_pattern(result, SIZE, 1);
    gpu->ops->slab_destroy(gpu, &slab);
    device_close(gpu);
}
END_TEST

START_TEST(many_copies_are_sent_again_at_once)
{
    treadle_future *results[300];
    char data[2000];
    start_cluster_without_grace(1);
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        pattern_write(data, sizeof data, i);
        assert_ok(
            treadle_put_with(client, data, sizeof data, &TREADLE_PUT(.keep_copy = 1), &results[i]));
        results[i] = inverse_on(NULL, inverse_on(NULL, results[i]));
    }
    assert_ok(treadle_wait_all(client, results, COUNT_OF(results), TEST_TIMEOUT_MS));
    replace_worker(0);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_pattern(results[i], sizeof data, i);
}
END_TEST

START_TEST(copies_are_freed_with_the_last_result_that_came_of_them)
{
    treadle_future *results[10];
    start_cluster_without_grace(1);
    size_t before = heap_size();
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = result_of(put_with(i, TREADLE_PUT(.keep_copy = 1)));
    eventually(worker_now("w0")->buffer_count == COUNT_OF(results));
    treadle_release_many(client, results, COUNT_OF(results));
    eventually(heap_size() < before + COUNT_OF(results) * SIZE / 2);
}
END_TEST

START_TEST(the_oldest_spare_copy_gives_way)
{
    setenv("TREADLE_COPY_LIMIT", "4MiB", true);
    start_cluster_without_grace(1);
    treadle_future *old = result_of(put_with(1, TREADLE_PUT(.keep_copy = 1)));
    cluster_now(); /* two round trips, by which the release has been answered */
    cluster_now();
    treadle_future *recent = result_of(put_with(2, TREADLE_PUT(.keep_copy = 1)));
    replace_worker(0);
    assert_pattern(recent, SIZE, 2);
    assert_fails(outcome_of(submit("nothing", WITH_INPUTS(old))), TREADLE_LOST, "see copy-limit");
}
END_TEST

START_TEST(with_no_room_for_a_copy_two_replicas_last_until_they_are_read)
{
    setenv("TREADLE_COPY_LIMIT", "1MiB", true);
    start_cluster_without_grace(2);
    treadle_future *put = put_with(1, TREADLE_PUT(.keep_copy = 1));
    replace_worker(0);
    assert_pattern(result_of(put), SIZE, 1);
    eventually(cluster_now()->buffer_count == 1);
}
END_TEST

static void *put_plainly(void *future)
{
    static char data[SIZE];
    pattern_write(data, SIZE, 1);
    treadle_put(client, data, SIZE, future);
    return NULL;
}

START_TEST(a_put_goes_elsewhere_if_its_worker_dies_meanwhile)
{
    setenv("TREADLE_HEARTBEAT_TIMEOUT", "1m", true);
    start_cluster_without_grace(1);
    process_freeze(workers[0]);
    treadle_future *put = NULL;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, put_plainly, &put), 0);
    eventually(worker_now("w0")->buffer_count == 1);
    replace_worker(0);
    pthread_join(thread, NULL);
    assert_pattern(put, SIZE, 1);
}
END_TEST

/* ---- Replicas ---- */

START_TEST(replicas_stay_for_as_long_as_a_result_depends_on_them)
{
    start_cluster_without_grace(2);
    treadle_future *result = result_of(put_with(1, TREADLE_PUT(.replicas = 2)));
    replace_worker(0);
    assert_pattern(result, SIZE, 1);
    replace_worker(1);
    eventually(cluster_now()->worker_count == 2 && worker_now("w1")->buffer_bytes >= SIZE);
    treadle_release(client, result);
    eventually(cluster_now()->buffer_count == 0);
}
END_TEST

START_TEST(a_result_outlives_all_the_replicas_that_it_came_of)
{
    start_cluster_without_grace(2);
    treadle_future *put = put_with(1, TREADLE_PUT(.replicas = 2));
    start_worker(2, NULL);
    treadle_future *result = inverse_on("w2", inverse_on("w0", put));
    assert_ok(outcome_of(result));
    process_freeze(scheduler); /* so that no further replica is made */
    process_stop(workers[0], SIGKILL);
    process_stop(workers[1], SIGKILL);
    process_thaw(scheduler);
    eventually(cluster_now()->buffer_count == 1);
    assert_pattern(result, SIZE, 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("copies");
    add_cluster_tests(suite, TESTS(a_copy_is_sent_to_whichever_worker_comes_next,
                                   many_copies_are_sent_again_at_once,
                                   a_put_goes_elsewhere_if_its_worker_dies_meanwhile));
    add_tcp_cluster_tests(suite,
                          TESTS(a_copy_outlives_the_scheduler,
                                copies_are_freed_with_the_last_result_that_came_of_them,
                                the_oldest_spare_copy_gives_way,
                                with_no_room_for_a_copy_two_replicas_last_until_they_are_read,
                                replicas_stay_for_as_long_as_a_result_depends_on_them,
                                a_result_outlives_all_the_replicas_that_it_came_of));
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, TESTS(gpu_memory_is_copied_too));
#else
    skip_tests("this build has no CUDA", TESTS(gpu_memory_is_copied_too));
#endif
    return suite;
}
