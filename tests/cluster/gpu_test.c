/* Tests that need a real GPU. `make test-gpu` also runs the other cluster tests on the GPU. */
#include "common/device/device.h"
#include "tests/support/cluster.h"
#include "tests/support/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define assert_done(call) ck_assert_msg(call, "%s", err.message)

static struct error err;
static struct device *gpu;

static void use_gpu(void)
{
    setenv("TREADLE_DEVICE", gpu_id(), true);
    assert_done(gpu = device_open(gpu_id(), &err));
}

static char *gpu_alloc(size_t size)
{
    struct slab_memory slab = {.size = size + 1};
    assert_done(gpu->ops->slab_create(gpu, &slab, &err));
    return slab.base;
}

static void assert_pattern_on_gpu(const char *data, size_t size, uint64_t seed, size_t offset)
{
    char *host = malloc(size + 1);
    assert_done(size == 0 || device_copy_now(gpu, host, data, size, &err));
    ck_assert_uint_eq(pattern_mismatch(host, size, seed, offset), size);
    free(host);
}

/*
 * The copy to the GPU is still in flight when the put begins, so the put must wait for the stream.
 */
static treadle_future *put_from_gpu(const char *worker, char *data, size_t size, uint64_t seed)
{
    void *stream = gpu->ops->own_stream(gpu);
    char *pinned = gpu->ops->pinned_alloc(gpu, size, &err);
    assert_done(pinned);
    pattern_write(pinned, size, seed);
    assert_done(gpu->ops->copy(gpu, data, pinned, size, stream, &err));
    treadle_future *buffer;
    assert_ok(treadle_put_with(client, data, size, &TREADLE_PUT(.worker = worker, .stream = stream),
                               &buffer));
    gpu->ops->pinned_free(gpu, pinned);
    return buffer;
}

static void move_through_gpu_memory(size_t size, uint64_t seed)
{
    char *from = gpu_alloc(size) + 1; /* a caller's pointer need not be aligned */
    char *to = gpu_alloc(size);
    treadle_future *buffer = put_from_gpu("w0", from, size, seed);
    assert_pattern_on("w1", buffer, size, seed);
    assert_ok(treadle_get(client, buffer, to, size, TEST_TIMEOUT_MS));
    assert_pattern_on_gpu(to, size, seed, 0);
    assert_ok(treadle_get_part(client, buffer, to, size / 2, &TREADLE_GET(.offset = size / 3),
                               TEST_TIMEOUT_MS));
    assert_pattern_on_gpu(to, size / 2, seed, size / 3);

    char *host = malloc(size);
    treadle_part parts[] = {TREADLE_PART(buffer, to + size / 2, size - size / 2, size / 2),
                            TREADLE_PART(buffer, host, size), TREADLE_PART(buffer, to, size / 2)};
    assert_ok(treadle_get_many(client, parts, COUNT_OF(parts), TEST_TIMEOUT_MS));
    assert_pattern_on_gpu(to, size, seed, 0);
    ck_assert_uint_eq(pattern_mismatch(host, size, seed, 0), size);
    free(host);
    treadle_release(client, buffer);
}

START_TEST(gpu_memory_is_put_moved_and_got)
{
    static const size_t sizes[] = {1, 1024, 1025, 5 * MIB + 3, 300000000};
    use_gpu();
    start_cluster(2, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        move_through_gpu_memory(sizes[i], i);
    if (strcmp(transport_under_test(), "ucx") == 0) {
        assert_contains(link_now("w0", "w1")->detail, "cuda_ipc");
        assert_contains(link_now("client", "w0")->detail, "cuda_ipc");
    }
}
END_TEST

static void move_through_host_memory(char *data, size_t size, uint64_t seed)
{
    treadle_future *buffer;
    pattern_write(data, size, seed);
    assert_ok(treadle_put_with(client, data, size, &TREADLE_PUT(.worker = "w0"), &buffer));
    assert_pattern_on("w0", buffer, size, seed);
    assert_ok(treadle_get_part(client, buffer, data, size - 7, &TREADLE_GET(.offset = 7),
                               TEST_TIMEOUT_MS));
    ck_assert_uint_eq(pattern_mismatch(data, size - 7, seed, 7), size - 7);
    treadle_release(client, buffer);
}

START_TEST(host_memory_is_ferried_by_the_programs_gpu)
{
    const size_t size = 100 * MIB + 3;
    use_gpu();
    gpu->ops->bind(gpu);
    start_cluster(1, NULL);
    char *pinned = gpu->ops->pinned_alloc(gpu, size, &err), *pageable = malloc(size);
    assert_done(pinned);
    move_through_host_memory(pinned + 1, size - 1, 1);
    move_through_host_memory(pageable, size, 2);
    move_through_host_memory(pageable, 3 * MIB, 3);
    free(pageable);
    gpu->ops->pinned_free(gpu, pinned);
}
END_TEST

START_TEST(a_result_is_published_only_when_its_kernel_ends)
{
    use_gpu();
    start_cluster(2, NULL);
    treadle_future *slow = submit(
        "fill",
        WITH_ARGS(TREADLE_INT("size", MIB), TREADLE_INT("seed", 5), TREADLE_INT("delay_ms", 300)),
        .worker = "w0");
    treadle_future *inverted = submit("invert", WITH_INPUTS(slow), .worker = "w0");
    assert_pattern_on("w1", submit("invert", WITH_INPUTS(inverted), .worker = "w0"), MIB, 5);
    assert_pattern(slow, MIB, 5);
}
END_TEST

START_TEST(an_illegal_access_is_blamed_on_its_task_alone)
{
    use_gpu();
    start_cluster(1, NULL);
    treadle_future *kept = fill_on("w0", MIB, 1);
    assert_fails(outcome_of(submit("illegal_access", )), TREADLE_DEVICE, "ILLEGAL_ADDRESS");

    treadle_future *before = fill_on("w0", MIB, 2);
    treadle_future *guilty = submit("illegal_access", .worker = "w0");
    treadle_future *after = fill_on("w0", MIB, 3);
    assert_fails(outcome_of(guilty), TREADLE_DEVICE, "task \"illegal_access\"");
    assert_pattern_on("w0", kept, MIB, 1);
    assert_pattern_on("w0", before, MIB, 2);
    assert_pattern_on("w0", after, MIB, 3);
}
END_TEST

START_TEST(a_worker_whose_context_is_broken_exits_and_its_work_moves)
{
    use_gpu();
    start_cluster(0, NULL);
    setenv("CUDA_VISIBLE_DEVICES", gpu->id, true);
    setenv("TREADLE_DEVICE", "0", true);
    setenv("LD_PRELOAD", built("tests/stand_ins/libfault.so.1").text, true);
    start_worker(0, NULL);
    unsetenv("LD_PRELOAD");
    treadle_future *made = fill_on(NULL, 64 * MIB, 1);
    assert_ok(outcome_of(made));
    start_worker(1, NULL);
    eventually(cluster_now()->worker_count == 2);

    kill(workers[0]->pid, SIGUSR2);
    ck_assert_int_eq(process_wait(workers[0]), 1);
    assert_contains(process_log(workers[0]), "context is broken: an illegal memory access");
    assert_pattern_on("w1", made, 64 * MIB, 1);
}
END_TEST

START_TEST(a_kernel_that_never_ends_can_be_cancelled)
{
    use_gpu();
    start_cluster(1, NULL);
    treadle_future *kept = fill_on("w0", MIB, 1);
    assert_ok(outcome_of(kept));
    pid_t executor = (pid_t)whereabouts_on("w0").executor;
    char folder[PATH_MAX], path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/launched", getcwd(folder, sizeof folder));
    treadle_future *endless = submit("endless", WITH_ARGS(TREADLE_STRING("path", path)));
    eventually(access(path, F_OK) == 0);
    assert_ok(treadle_cancel(client, endless));
    assert_pattern_on("w0", kept, MIB, 1);
    ck_assert(has_ended(executor));
}
END_TEST

/* tests/python/test_gpu_libraries.py, which may fill the GPU, has one that does fit. */
START_TEST(a_plain_cuda_malloc_that_cannot_fit_says_who_holds_the_gpu)
{
    use_gpu();
    start_cluster(1, NULL);
    treadle_future *kept = fill_on("w0", MIB, 1);
    assert_ok(outcome_of(kept));
    int64_t size = 2 * (int64_t)gpu->total_bytes;
    assert_fails(outcome_of(submit("cuda_malloc", WITH_ARGS(TREADLE_INT("size", size)))),
                 TREADLE_NO_MEMORY, "no luck; the task does not fit");
    assert_ok(outcome_of(submit("cuda_malloc", WITH_ARGS(TREADLE_INT("size", MIB)))));
    assert_pattern_on("w0", kept, MIB, 1);
}
END_TEST

START_TEST(tasks_that_share_a_gpu_overlap_on_streams_of_their_own)
{
    use_gpu();
    start_cluster(1, NULL);
    treadle_future *outputs[4][2];
    struct meeting_place places[COUNT_OF(outputs)];
    treadle_task task = TREADLE_TASK(.fn = plugin_function("meet"),
                                     WITH_ARGS(TREADLE_INT("count", COUNT_OF(outputs))),
                                     .output_count = 2, .share = 0.25);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        assert_ok(treadle_submit(client, &task, outputs[i]));
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        ck_assert_int_eq(number_of(outputs[i][1]), COUNT_OF(outputs));
        assert_ok(treadle_get(client, outputs[i][0], &places[i], sizeof *places, TEST_TIMEOUT_MS));
        ck_assert_int_eq(places[i].executor, places[0].executor);
        ck_assert_uint_eq(places[i].state_stream, places[i].stream);
        for (size_t j = 0; j < i; j++)
            ck_assert_uint_ne(places[i].stream, places[j].stream);
    }
}
END_TEST

START_TEST(gpu_and_cpu_workers_share_a_cluster)
{
    use_gpu();
    start_scheduler(NULL);
    start_worker(0, ARGS("--device", "cpu"));
    start_worker(1, NULL);
    connect_client(2);
    move_through_gpu_memory(9 * MIB, 1);
    assert_pattern_on("w0", fill_on("w1", 9 * MIB, 2), 9 * MIB, 2);
    await_explanation(submit("illegal_access", .worker = "w0"), "waits for a GPU worker");
    struct whereabouts where =
        whereabouts_of(submit("whereabouts", .device = TREADLE_CPU_WORKER, .worker = "w1"));
    ck_assert_str_eq(where.worker, "w1");
    where = whereabouts_of(submit("whereabouts", .device = TREADLE_GPU_WORKER));
    ck_assert_str_eq(where.worker, "w1");
    treadle_future *refused;
    assert_fails(treadle_submit(client,
                                &TREADLE_TASK(.fn = plugin_function("illegal_access"),
                                              .device = TREADLE_CPU_WORKER),
                                &refused),
                 TREADLE_INVALID, "has only a CUDA version");
    assert_fails(outcome_of(submit("illegal_access", )), TREADLE_DEVICE, "on worker w1");
}
END_TEST

/* With its CUDA transports left out, UCX behaves as a build without CUDA does. */
START_TEST(a_ucx_without_cuda_means_staging)
{
    use_gpu();
    start_scheduler(ARGS("--ucx-nvlink", "no")); /* as between two hosts */
    start_worker(1, NULL);
    setenv("UCX_TLS", "sm,tcp", true);
    start_worker(0, NULL);
    connect_client(2);
    move_through_gpu_memory(9 * MIB + 1, 1);
    assert_pattern_on("w0", fill_on("w1", 9 * MIB, 2), 9 * MIB, 2);
    const treadle_link_info *link = link_now("w0", "w1");
    ck_assert(strcmp(link->transport, "ucx") == 0 && link->is_slow);
    assert_contains(link->detail, "GPU data is staged");
}
END_TEST

/* This is the path between two machines that have only Ethernet, with UCX's TCP turned on. */
START_TEST(ucx_moves_gpu_memory_without_cuda_ipc)
{
    setenv("UCX_TLS", "tcp,cuda_copy", true);
    setenv("TREADLE_UCX_TCP", "yes", true);
    setenv("TREADLE_UCX_NVLINK", "no", true);
    use_gpu();
    start_cluster(2, NULL);
    for (size_t size = 2000; size < 100 * MIB; size *= 7)
        move_through_gpu_memory(size, size);
    ck_assert_str_eq(link_now("w0", "w1")->transport, "ucx");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu");
    const TTest *const *tests = TESTS(
        gpu_memory_is_put_moved_and_got, host_memory_is_ferried_by_the_programs_gpu,
        a_result_is_published_only_when_its_kernel_ends,
        an_illegal_access_is_blamed_on_its_task_alone, a_kernel_that_never_ends_can_be_cancelled,
        a_worker_whose_context_is_broken_exits_and_its_work_moves,
        a_plain_cuda_malloc_that_cannot_fit_says_who_holds_the_gpu,
        tasks_that_share_a_gpu_overlap_on_streams_of_their_own,
        gpu_and_cpu_workers_share_a_cluster);
    const TTest *const *mixed =
        TESTS(a_ucx_without_cuda_means_staging, ucx_moves_gpu_memory_without_cuda_ipc);
#ifdef HAVE_NVCC
    const char *obstacle = has_gpu() ? NULL : "there is no GPU";
#else
    const char *obstacle = has_gpu() ? "this build had no nvcc" : "there is no GPU, or no CUDA";
#endif
    if (obstacle) {
        skip_tests(obstacle, tests);
        skip_tests(obstacle, mixed);
    } else {
        add_cluster_tests(suite, tests);
        add_mixed_cluster_tests(suite, mixed);
    }
    return suite;
}
