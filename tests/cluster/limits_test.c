/*
 * Tests how a host's workers divide its memory and its spill folder. Slurm's variables give every
 * test a host of 1000 MiB, so that a share of 1% is 10 MiB.
 */
#include "tests/support/cluster.h"
#include "tests/support/pretend.h"
#include "tests/support/shell.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#define FOUR_GPUS "gpu 1024 A\ngpu 1024 A\ngpu 1024 A\ngpu 1024 A\n"
#define IN_MEMORY "/dev/shm"

static void start_in_allocation(void)
{
    setenv("SLURMD_NODENAME", "node", true);
    setenv("SLURM_MEM_PER_NODE", "1000", true);
    setenv("TREADLE_DEVICE", "cpu", true);
    start_scheduler(NULL);
}

/* Starts a worker, and returns it once it has logged its limits. */
static struct process *add_worker(const char *const *flags)
{
    static unsigned count;
    char name[16];
    snprintf(name, sizeof name, "w%u", count++);
    struct process *worker =
        process_start(name, ARGS(built("bin/treadle-worker").text, "--name", name), flags);
    await_log(worker, "of host memory, and ");
    return worker;
}

static void assert_logged(const struct process *worker, const char *part)
{
    const char *log = process_log(worker);
    assert_contains(log, part);
}

/* ---- Shares ---- */

START_TEST(workers_that_start_together_by_hand_stay_within_the_budget)
{
    enum {
        WORKER_COUNT = 8
    };
    start_in_allocation();
    for (int i = 0; i < WORKER_COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        process_start(name, ARGS(built("bin/treadle-worker").text, "--name", name), NULL);
    }
    connect_client(WORKER_COUNT);

    treadle_cluster *cluster;
    assert_ok(treadle_inspect(client, WORKER_COUNT, TEST_TIMEOUT_MS, &cluster));
    uint64_t total = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        ck_assert_uint_ge(cluster->workers[i]->memory_limit, 9 * MIB);
        total += cluster->workers[i]->memory_limit;
    }
    treadle_cluster_free(cluster);
    ck_assert_uint_le(total, 600 * MIB);
}
END_TEST

START_TEST(a_worker_that_is_killed_gives_its_share_back)
{
    start_in_allocation();
    struct process *first = add_worker(NULL);
    assert_logged(first, "a memory limit of 250 MiB");
    process_stop(first, SIGKILL);
    assert_logged(add_worker(NULL), "a memory limit of 250 MiB");
}
END_TEST

START_TEST(a_budget_belongs_to_one_cluster_and_one_allocation)
{
    start_in_allocation();
    add_worker(NULL);
    expect(0, "ln -s . here");
    assert_logged(add_worker(ARGS("--cluster-file", "here/cluster.yaml")), "limit of 116.7 MiB");

    expect(0, "cp cluster.yaml other.yaml");
    assert_logged(add_worker(ARGS("--cluster-file", "other.yaml")), "limit of 250 MiB");
    setenv("SLURM_JOB_ID", "another", true);
    assert_logged(add_worker(NULL), "limit of 250 MiB");
}
END_TEST

START_TEST(workers_that_know_their_number_get_equal_shares)
{
    start_in_allocation();
    setenv("SLURM_STEP_TASKS_PER_NODE", "2(x3),4", true);
    for (int i = 0; i < 4; i++)
        assert_logged(add_worker(NULL), "a memory limit of 125 MiB");
    assert_logged(add_worker(NULL), "a memory limit of 50 MiB"); /* one too many */
}
END_TEST

START_TEST(up_tells_its_workers_how_many_they_are)
{
    start_in_allocation();
    struct process *up = start_script("exec treadle up --join --foreground --workers 5");
    connect_client(5);
    assert_logged(up, "a memory limit of 100 MiB");
    ck_assert_uint_eq(worker_now("node-cpu4")->memory_limit, 100 * MIB);
    ck_assert_ptr_null(strstr(process_log(up), "earlier workers"));
}
END_TEST

START_TEST(a_gpu_worker_leaves_room_for_the_other_gpus)
{
    start_in_allocation();
    pretend_machine(FOUR_GPUS);
    setenv("CUDA_VISIBLE_DEVICES", "2", true);
    assert_logged(add_worker(ARGS("--device", "0")), " 100 MiB of host memory");
    setenv("SLURM_GPUS_ON_NODE", "2", true);
    assert_logged(add_worker(ARGS("--device", "0")), " 200 MiB of host memory");
    assert_logged(add_worker(NULL), "a memory limit of 150 MiB"); /* half of what is left */
}
END_TEST

START_TEST(a_limit_that_is_set_is_each_workers_own)
{
    start_in_allocation();
    for (int i = 0; i < 2; i++)
        assert_logged(add_worker(ARGS("--memory-limit", "70%")), "a memory limit of 700 MiB");
    expect_text(1, "treadle-worker --host-limit 2GiB",
                "more than the 1000 MiB of host memory that SLURM_MEM_PER_NODE allows");
}
END_TEST

/* ---- The spill folder ---- */

START_TEST(the_disk_is_divided_as_the_memory_is)
{
    start_in_allocation();
    const char *script = "treadle doctor --local --json | grep -m1 disk_bytes | tr -dc 0-9 || true";
    setenv("TREADLE_WORKERS_PER_HOST", "50", true);
    double limit = strtod(expect(0, script), NULL);
    struct statvfs disk;
    ck_assert_int_eq(statvfs(".", &disk), 0);
    double expected = 0.01 * (double)(disk.f_bavail * disk.f_frsize);
    ck_assert_double_eq_tol(limit, expected, expected / 4); /* others write to the disk too */
}
END_TEST

START_TEST(a_folder_in_memory_is_paid_for_out_of_the_share)
{
    start_in_allocation();
    setenv("TREADLE_WORKERS_PER_HOST", "5", true);
    setenv("TREADLE_SPILL_DIR", IN_MEMORY, true);
    struct process *worker = add_worker(NULL);
    assert_logged(worker, "a memory limit of 100 MiB");
    assert_logged(worker, "nothing will be spilled to " IN_MEMORY ", which is in memory");
    assert_logged(add_worker(ARGS("--memory-limit", "99MiB")), "and 1 MiB in " IN_MEMORY);
    assert_logged(add_worker(ARGS("--disk-limit", "30MiB")), "a memory limit of 70 MiB");
    assert_logged(add_worker(ARGS("--disk-limit", "2GiB")), "but there is only 1000 MiB");
}
END_TEST

START_TEST(the_default_folder_is_on_a_disk)
{
    start_in_allocation();
    unsetenv("TREADLE_SPILL_DIR");
    expect(0, "mkdir temporary");
    setenv("TMPDIR", "temporary", true);
    assert_logged(add_worker(NULL), " in temporary");
    setenv("TMPDIR", IN_MEMORY, true);
    assert_logged(add_worker(NULL), " in /var/tmp");
    setenv("TMPDIR", "missing", true);
    assert_logged(add_worker(NULL), " in /var/tmp");
}
END_TEST

/* ---- The doctor ---- */

START_TEST(the_doctor_shows_the_limits_and_finds_those_that_do_not_fit)
{
    start_in_allocation();
    pretend_machine(FOUR_GPUS);
    setenv("TREADLE_DEVICE", "auto", true);
    const char *text = expect(0, "treadle doctor --local || true");
    assert_contains(text, "host memory: 1000 MiB, set by SLURM_MEM_PER_NODE");
    assert_contains(text, "gpu3: a share of 10%; 100 MiB of host memory");
    ck_assert_ptr_null(strstr(text, "may fill"));
    assert_contains(text, " and 950 MiB of RAM together\n");
    assert_contains(text, "cpus and host_memory");
    expect_text(0, "TREADLE_HOST_CPUS=9999 TREADLE_HOST_MEMORY=2GiB treadle doctor --local || true",
                "tasks may hold 9999 cores and 2 GiB of RAM together\n"
                "  host-cpus is more than there are, so tasks will share cores\n"
                "  host-memory is more than there is");
    expect_text(1, "TREADLE_HOST_LIMIT=50% treadle doctor --local",
                "the workers may fill 2 GiB of host memory, but there is only 1000 MiB");
}
END_TEST

static bool is_tmpfs(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    add_tcp_cluster_tests(suite,
                          TESTS(workers_that_start_together_by_hand_stay_within_the_budget,
                                a_worker_that_is_killed_gives_its_share_back,
                                a_budget_belongs_to_one_cluster_and_one_allocation,
                                workers_that_know_their_number_get_equal_shares,
                                up_tells_its_workers_how_many_they_are,
                                a_limit_that_is_set_is_each_workers_own,
                                a_folder_in_memory_is_paid_for_out_of_the_share,
                                the_doctor_shows_the_limits_and_finds_those_that_do_not_fit));
    const TTest *const *with_disk =
        TESTS(the_disk_is_divided_as_the_memory_is, the_default_folder_is_on_a_disk);
    if (is_tmpfs("/tmp") || is_tmpfs("/var/tmp"))
        skip_tests("the temporary folders are not on a disk", with_disk);
    else
        add_tcp_cluster_tests(suite, with_disk);

    const TTest *const *with_cuda = TESTS(a_gpu_worker_leaves_room_for_the_other_gpus);
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, with_cuda);
#else
    skip_tests("this build has no CUDA", with_cuda);
#endif
    return suite;
}
