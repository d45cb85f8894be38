/* Tests what users are told of hosts, and of the CPU tasks that run beside a GPU's work. */
#include "tests/support/cluster.h"
#include "tests/support/pretend.h"
#include "tests/support/shell.h"

#include <stdlib.h>

#define HOST_FLAGS "--host-cpus", "6", "--host-memory", "8GiB", "--disk-limit", "64MiB"
#define UNTIL_OPEN "sh -c 'until [ -e open ]; do sleep 0.01; done'"

/* Asserts that the output of `treadle status`, with each run of blanks as one space, has `part`. */
#define assert_status(flags, part) \
    expect_text(0, "treadle status " flags " | tr -s ' \\n' ' '", part)

START_TEST(workers_share_one_host_and_tasks_hold_parts_of_it)
{
    start_cluster(2, ARGS(HOST_FLAGS, "--concurrency", "3"));
    struct process *run =
        start_script("exec treadle run --cpus 4 --host-memory 1GiB -- " UNTIL_OPEN);
    eventually(cluster_now()->hosts[0]->held_cpus == 4);

    const treadle_cluster *cluster = cluster_now();
    ck_assert_uint_eq(cluster->host_count, 1);
    const treadle_host_info *host = cluster->hosts[0];
    ck_assert_str_eq(host->name, cluster->workers[0]->host);
    ck_assert(cluster->workers[0]->host_info == host && cluster->workers[1]->host_info == host);
    ck_assert(cluster->workers[0]->cpus == 6 && cluster->workers[0]->concurrency == 3);
    ck_assert(host->memory == 8 * GIB && host->held_memory == GIB);
    assert_status("", "HOST WORKERS CORES-HELD RAM-HELD SPILL-DISK ");
    assert_status("", " 2 4 of 6 1 GiB of 8 GiB 0 B of 128 MiB ");
    assert_status("--json", "\"worker_count\": 2, \"cpus\": 6, \"held_cpus\": 4, "
                            "\"memory\": 8589934592, \"held_memory\": 1073741824, "
                            "\"disk_limit\": 134217728, \"disk\": 0 }");

    write_file("open", "");
    ck_assert_int_eq(process_wait(run), 0);
    assert_status("", " 2 0 of 6 0 B of 8 GiB ");
}
END_TEST

START_TEST(each_allocation_of_a_machine_is_a_host_with_its_own_disk)
{
    start_cluster(1, ARGS(HOST_FLAGS));
    setenv("SLURMD_NODENAME", "n1", true);
    setenv("SLURM_JOB_ID", "17", true);
    start_worker(1, ARGS("--host-cpus", "3", "--memory-limit", "8MiB", "--host-limit", "0"));
    eventually(cluster_now()->worker_count == 2);
    assert_ok(outcome_of(fill_on("w1", 5 * MIB, 1)));
    assert_ok(outcome_of(fill_on("w1", 5 * MIB, 2)));
    eventually(worker_now("w1")->host_info->disk_bytes >= 5 * MIB);

    ck_assert_uint_eq(worker_now("w0")->host_info->disk_bytes, 0);
    ck_assert_str_eq(worker_now("w1")->host_info->allocation, "Slurm job 17");
    assert_status("", " (Slurm job 17) 1 0 of 3 ");
}
END_TEST

START_TEST(a_cpu_task_is_shown_apart_from_the_gpus_work)
{
    pretend_machine("gpu 16384 Pretend\n");
    start_cluster(1, ARGS(HOST_FLAGS, "--device", "0"));
    struct process *run = start_script("exec treadle run --gpus 0 --cpus 2 -- " UNTIL_OPEN);
    eventually(worker_now("w0")->cpu_busy_ns > 0);
    assert_status("", " 1 (1 CPU) ready ");
    assert_status("--json", "\"task_count\": 1, \"cpu_task_count\": 1,");

    struct process *watcher = start_script("exec treadle status --interval 50ms");
    await_log(watcher, "BUSY  GPU  CORES");
    await_log(watcher, "0%    0%   2.0");
    process_stop(watcher, SIGKILL);

    write_file("open", "");
    ck_assert_int_eq(process_wait(run), 0);
    const treadle_worker_info *worker = worker_now("w0");
    ck_assert(worker->busy_ns == 0 && worker->cpu_busy_ns > 0 && worker->cpu_task_count == 0);
    const char *trace = expect(0, "treadle trace");
    assert_contains(trace, "{\"name\":\"CPU tasks\"}");
    ck_assert_ptr_null(strstr(trace, "{\"name\":\"tasks\"}"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("host_view");
    add_tcp_cluster_tests(suite, TESTS(workers_share_one_host_and_tasks_hold_parts_of_it,
                                       each_allocation_of_a_machine_is_a_host_with_its_own_disk));
    const TTest *const *with_cuda = TESTS(a_cpu_task_is_shown_apart_from_the_gpus_work);
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, with_cuda);
#else
    skip_tests("this build has no CUDA", with_cuda);
#endif
    return suite;
}
