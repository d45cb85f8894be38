/*
 * Tests spilling buffers from a worker's pool to host memory and the disk, and what can go wrong.
 */
#include "tests/support/cluster.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT (8 * MIB)
#define FOLDER "overflow"
#define SMALL_POOL "--memory-limit", "8MiB", "--spill-dir", FOLDER
#define DISK_ONLY SMALL_POOL, "--host-limit", "0"

/*
 * This size spans three checksums, the last only in part. Two such buffers do not fit in the pool.
 */
#define SIZE (4 * MIB + 5001)

static void start_spilling(size_t worker_count, const char *const *flags)
{
    ck_assert_int_eq(mkdir(FOLDER, 0700), 0);
    start_cluster(worker_count, flags);
}

/* Makes w0 spill `buffer`, by running a task that needs the whole pool. Returns `buffer`. */
static treadle_future *spilled_from_w0(treadle_future *buffer)
{
    assert_ok(outcome_of(buffer));
    assert_ok(outcome_of(submit("nothing", .memory = LIMIT, .worker = "w0")));
    eventually(worker_now("w0")->buffer_bytes == 0);
    return buffer;
}

/* The file has no name, so it is reached through the worker's descriptor. */
static int open_spill_file(void)
{
    char pattern[32];
    glob_t found;
    int fd = -1;
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", workers[0]->pid);
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc && fd < 0; i++) {
        char target[PATH_MAX] = "";
        if (readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
            strstr(target, "/" FOLDER "/"))
            fd = open(found.gl_pathv[i], O_RDWR | O_CLOEXEC);
    }
    globfree(&found);
    ck_assert_int_ge(fd, 0);
    return fd;
}

/* ---- There and back ---- */

static void assert_within_limits(uint64_t host_limit)
{
    const treadle_worker_info *worker = worker_now("w0");
    ck_assert_uint_le(worker->pool_bytes, LIMIT);
    ck_assert_uint_le(worker->peak_bytes, LIMIT);
    ck_assert_uint_le(worker->host_bytes, host_limit);
    ck_assert_str_eq(worker->problem, "");
}

START_TEST(four_times_the_limit_passes_through_host_memory_and_the_disk)
{
    treadle_future *buffers[32];
    start_spilling(1, ARGS(SMALL_POOL, "--host-limit", "6MiB"));
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        size_t size = MIB + i * 1001;
        buffers[i] = i % 4 == 0 ? put_on("w0", size, i) : fill_on("w0", size, i);
        assert_within_limits(6 * MIB);
    }
    assert_ok(treadle_wait_all(client, buffers, COUNT_OF(buffers), TEST_TIMEOUT_MS));
    eventually(worker_now("w0")->host_bytes >= MIB && worker_now("w0")->disk_bytes >= 18 * MIB);
    for (size_t i = 0; i < 2 * COUNT_OF(buffers); i++) {
        size_t index = i * 7 % COUNT_OF(buffers);
        assert_pattern_on("w0", buffers[index], MIB + index * 1001, index);
        assert_within_limits(6 * MIB);
    }
    ck_assert_uint_gt(worker_now("w0")->peak_bytes, LIMIT / 2);
}
END_TEST

static void assert_is_served_in_place(treadle_future *buffer)
{
    static const size_t parts[][2] = {{0, 1}, {2 * MIB - 3, 5000}, {4097, 3 * MIB}, {SIZE - 1, 1}};
    static char out[3 * MIB];
    assert_pattern(buffer, SIZE, 1);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t offset = parts[i][0], size = parts[i][1];
        assert_ok(treadle_get_part(client, buffer, out, size, &TREADLE_GET(.offset = offset),
                                   TEST_TIMEOUT_MS));
        ck_assert_uint_eq(pattern_mismatch(out, size, 1, offset), size);
    }
    assert_pattern_on("w1", buffer, SIZE, 1);
    ck_assert_uint_eq(worker_now("w0")->buffer_bytes, 0);
}

START_TEST(a_buffer_is_served_from_host_memory)
{
    start_spilling(2, ARGS(SMALL_POOL, "--host-limit", "16MiB"));
    assert_is_served_in_place(spilled_from_w0(fill_on("w0", SIZE, 1)));
    ck_assert_uint_ge(worker_now("w0")->host_bytes, SIZE);
    ck_assert_uint_eq(worker_now("w0")->disk_bytes, 0);
}
END_TEST

START_TEST(a_buffer_is_served_from_the_disk)
{
    start_spilling(2, ARGS(DISK_ONLY));
    assert_is_served_in_place(spilled_from_w0(fill_on("w0", SIZE, 1)));
    ck_assert_uint_ge(worker_now("w0")->disk_bytes, SIZE);
}
END_TEST

/* The task waits for a gate on w1, so its input is released before the task is sent to w0. */
static treadle_future *invert_in_place(treadle_future *input)
{
    treadle_future *outputs[2];
    struct gate gate = gate_start("w1");
    assert_ok(treadle_submit(client,
                             &TREADLE_TASK(.fn = plugin_function("invert"),
                                           WITH_INPUTS(input, gate.future), .output_count = 2,
                                           .worker = "w0"),
                             outputs));
    treadle_release(client, input);
    await_explanation(outputs[0], "waits for 1 of its inputs");
    gate_open(&gate);
    ck_assert_int_eq(number_of(outputs[1]), 1);
    return outputs[0];
}

/* The disk still has the input's bytes, which must not be mistaken for the output's. */
START_TEST(a_spilled_buffer_is_updated_in_place)
{
    start_spilling(2, ARGS(DISK_ONLY));
    treadle_future *inverted =
        spilled_from_w0(invert_in_place(spilled_from_w0(fill_on("w0", SIZE, 1))));
    static uint8_t out[SIZE];
    assert_ok(treadle_get(client, inverted, out, sizeof out, TEST_TIMEOUT_MS));
    for (size_t i = 0; i < SIZE; i++)
        out[i] = ~out[i];
    ck_assert_uint_eq(pattern_mismatch(out, SIZE, 1, 0), SIZE);
    assert_pattern(invert_in_place(inverted), SIZE, 1);
}
END_TEST

/* ---- A full disk ---- */

static void assert_no_room(const char *why)
{
    assert_fails(outcome_of(fill_on("w0", SIZE, 9)), TREADLE_NO_MEMORY, why);
    const char *problem = worker_now("w0")->problem;
    assert_contains(problem, why);
    await_log(workers[0], why);
}

START_TEST(the_disk_limit_loses_nothing_and_names_the_folder)
{
    start_spilling(1, ARGS(DISK_ONLY, "--disk-limit", "6MiB", "--memory-timeout", "20ms"));
    treadle_future *first = put_on("w0", SIZE, 1);
    treadle_future *second = put_on("w0", SIZE, 2);
    assert_no_room("the disk limit of 6 MiB in " FOLDER " has been reached");
    ck_assert_uint_le(worker_now("w0")->disk_bytes, 6 * MIB);
    assert_pattern(first, SIZE, 1);
    assert_pattern(second, SIZE, 2);

    treadle_release(client, first);
    eventually(!*worker_now("w0")->problem);
    assert_pattern(fill_on("w0", SIZE, 3), SIZE, 3);
    assert_pattern(second, SIZE, 2);
}
END_TEST

static void limit_file_size(rlim_t size)
{
    struct rlimit limit;
    ck_assert_int_eq(prlimit(workers[0]->pid, RLIMIT_FSIZE, NULL, &limit), 0);
    limit.rlim_cur = min_u64(size, limit.rlim_max);
    ck_assert_int_eq(prlimit(workers[0]->pid, RLIMIT_FSIZE, &limit, NULL), 0);
}

START_TEST(a_disk_that_refuses_a_write_loses_nothing_and_is_named)
{
    start_spilling(1, ARGS(DISK_ONLY, "--memory-timeout", "20ms"));
    treadle_future *kept = fill_on("w0", SIZE, 1);
    assert_ok(outcome_of(kept)); /* the slab and the executor's memory are files too */
    limit_file_size(3 * MIB);
    assert_no_room("cannot spill to " FOLDER ": File too large");
    assert_pattern(kept, SIZE, 1);

    limit_file_size(RLIM_INFINITY);
    eventually(outcome_of(submit("nothing", .memory = SIZE)) == TREADLE_OK);
    ck_assert_str_eq(worker_now("w0")->problem, "");
    assert_pattern_on("w0", kept, SIZE, 1);
}
END_TEST

/* ---- A disk that changes what it was given ---- */

/*
 * Spills `buffer`, flips a bit of it on the disk, and returns it. The buffer must be the first that
 * w0 has spilled since its disk was last empty, so that it lies at the start of the file.
 */
static treadle_future *corrupted(treadle_future *buffer)
{
    uint8_t byte;
    spilled_from_w0(buffer);
    int fd = open_spill_file();
    ck_assert_int_eq(pread(fd, &byte, 1, SIZE - 1), 1);
    ck_assert_uint_eq(byte, pattern_byte(1, SIZE - 1));
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, SIZE - 1), 1);
    close(fd);
    return buffer;
}

static treadle_status read_whole(treadle_future *buffer, const char *worker)
{
    static char out[SIZE];
    return worker ? outcome_of(submit("nothing", WITH_INPUTS(buffer), .worker = worker))
                  : treadle_get(client, buffer, out, sizeof out, TEST_TIMEOUT_MS);
}

START_TEST(a_corrupted_upload_is_lost_whoever_reads_it)
{
    const char *const readers[] = {"w0", "w1", NULL};
    start_spilling(2, ARGS(DISK_ONLY));
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        assert_fails(read_whole(corrupted(put_on("w0", SIZE, 1)), readers[i]), TREADLE_LOST,
                     "what was spilled to " FOLDER " no longer matches its checksum");
        eventually(worker_now("w0")->disk_bytes == 0);
    }
}
END_TEST

START_TEST(a_corrupted_result_is_made_again)
{
    start_spilling(1, ARGS(DISK_ONLY));
    assert_pattern(corrupted(fill_on("w0", SIZE, 1)), SIZE, 1);
    await_log(workers[0], "no longer matches its checksum");
}
END_TEST

START_TEST(another_replica_stands_in_for_a_corrupted_one)
{
    start_spilling(2, ARGS(DISK_ONLY));
    treadle_future *buffer = fill_on("w0", SIZE, 1);
    assert_pattern_on("w1", buffer, SIZE, 1);
    assert_pattern_on("w0", corrupted(buffer), SIZE, 1);
    await_log(workers[0], "no longer matches its checksum");
    eventually(worker_now("w0")->disk_bytes == 0);
    assert_pattern(corrupted(buffer), SIZE, 1); /* the client still believes that w0 has it */
    eventually(worker_now("w0")->disk_bytes == 0);
}
END_TEST

/* ---- Workers that end ---- */

START_TEST(a_killed_worker_leaves_nothing_in_the_folder)
{
    start_spilling(1, ARGS(DISK_ONLY));
    spilled_from_w0(fill_on("w0", SIZE, 1));
    close(open_spill_file());
    process_stop(workers[0], SIGKILL);
    ck_assert_int_eq(rmdir(FOLDER), 0);
}
END_TEST

START_TEST(a_worker_stops_cleanly_while_it_spills)
{
    start_spilling(1, ARGS(SMALL_POOL, "--host-limit", "6MiB"));
    for (size_t i = 0; i < 1000; i++)
        fill_on("w0", MIB, i);
    eventually(worker_now("w0")->disk_bytes > LIMIT);
    ck_assert_int_eq(process_stop(workers[0], SIGTERM), 0);
    ck_assert_int_eq(rmdir(FOLDER), 0);
}
END_TEST

/* A spilled buffer is mapped while it is served, and a process may have only 65,530 mappings. */
START_TEST(a_task_gathers_more_spilled_inputs_than_can_be_mapped)
{
    static treadle_future *inputs[70000];
    start_scheduler(NULL);
    start_worker(0, ARGS("--memory-limit", "4MiB", "--host-limit", "0", "--device", "cpu"));
    start_worker(1, ARGS("--device", "cpu"));
    connect_client(2);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = fill_on("w0", 1100, i);
    for (size_t i = 0; i < COUNT_OF(inputs); i += 1000)
        assert_ok(treadle_wait_all(client, inputs + i, 1000, TEST_TIMEOUT_MS));
    treadle_future *first =
        submit("verify", .inputs = inputs, .input_count = COUNT_OF(inputs), .worker = "w1");
    ck_assert_int_eq(number_of(first), 1100);
    assert_pattern_on("w1", inputs[COUNT_OF(inputs) / 2], 1100, COUNT_OF(inputs) / 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("spill");
    add_cluster_tests(
        suite, TESTS(four_times_the_limit_passes_through_host_memory_and_the_disk,
                     a_buffer_is_served_from_host_memory, a_buffer_is_served_from_the_disk,
                     a_spilled_buffer_is_updated_in_place,
                     the_disk_limit_loses_nothing_and_names_the_folder,
                     a_disk_that_refuses_a_write_loses_nothing_and_is_named,
                     a_corrupted_upload_is_lost_whoever_reads_it, a_corrupted_result_is_made_again,
                     another_replica_stands_in_for_a_corrupted_one,
                     a_killed_worker_leaves_nothing_in_the_folder,
                     a_worker_stops_cleanly_while_it_spills));
    add_mixed_cluster_tests(suite, TESTS(a_task_gathers_more_spilled_inputs_than_can_be_mapped));
    return suite;
}
