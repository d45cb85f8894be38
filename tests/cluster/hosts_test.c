/* Tests that workers share their host's cores and RAM, and run CPU tasks beside a GPU's work. */
#include "tests/support/cluster.h"
#include "tests/support/pretend.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HOST ARGS("--host-cpus", "4", "--host-memory", "1GiB")
#define ON_CPU .device = TREADLE_CPU_WORKER

/* Workers notice one another by their GPU's UUID, so that must differ from other tests'. */
static void start_with_one_gpu(void)
{
    if (strcmp(device_under_test(), "cpu") == 0) {
        char machine[64];
        snprintf(machine, sizeof machine, "gpu 16384 Pretend\nserial %d\n", getpid());
        pretend_machine(machine);
        setenv("TREADLE_DEVICE", "0", true);
    }
    start_cluster(1, HOST);
}

static struct gate run_gate(treadle_task task)
{
    struct gate gate = gate_submit(task);
    gate_await_running(&gate);
    return gate;
}

static void finish_gate(struct gate *gate)
{
    gate_open(gate);
    assert_ok(outcome_of(gate->future));
}

/* ---- Cores and RAM ---- */

START_TEST(the_workers_of_a_host_share_its_cores_and_ram)
{
    start_cluster(2, HOST);
    struct gate gate = run_gate(TREADLE_TASK(.worker = "w0", .cpus = 3, .host_memory = 768 * MIB));
    assert_ok(outcome_of(submit("nothing", .cpus = 1, .host_memory = 256 * MIB)));
    treadle_future *for_cores = submit("nothing", .worker = "w1", .cpus = 2);
    treadle_future *for_ram = submit("nothing", .worker = "w1", .host_memory = 512 * MIB);
    await_explanation(for_cores, "waits for 2 cores; other tasks leave 1 on ");
    await_explanation(for_ram, "waits for 512 MiB of RAM; other tasks leave 256 MiB on ");
    assert_ok(outcome_of(submit("nothing", .worker = "w1", .share = 0.0625, .priority = 1)));

    finish_gate(&gate);
    assert_ok(outcome_of(for_cores));
    assert_ok(outcome_of(for_ram));
    await_explanation(submit("nothing", .cpus = 5),
                      "waits for 5 cores, but no worker that could run it has more than 4");
}
END_TEST

START_TEST(a_large_request_goes_before_the_small_ones_that_follow_it)
{
    start_with_one_gpu();
    struct gate running = run_gate(TREADLE_TASK(ON_CPU));
    struct gate large = gate_submit(TREADLE_TASK(ON_CPU, .cpus = 4));
    await_explanation(large.future, "it has a reservation on worker w0");
    treadle_future *small = submit("nothing", ON_CPU);
    await_explanation(small, "would delay task \"gate\"");

    finish_gate(&running);
    gate_await_running(&large);
    await_explanation(small, "waits for 1 core; other tasks leave 0");
    finish_gate(&large);
    assert_ok(outcome_of(small));
}
END_TEST

START_TEST(cpu_tasks_run_on_every_core_while_the_gpu_is_busy)
{
    start_with_one_gpu();
    struct gate gates[5] = {gate_start("w0")};
    for (size_t i = 1; i < COUNT_OF(gates); i++)
        gates[i] = run_gate(TREADLE_TASK(ON_CPU));
    treadle_future *late = submit("nothing", ON_CPU);
    await_explanation(late, "waits for 1 core");

    finish_gate(&gates[1]);
    assert_ok(outcome_of(late));
    for (size_t i = 0; i < COUNT_OF(gates); i++)
        if (i != 1)
            finish_gate(&gates[i]);
}
END_TEST

START_TEST(a_task_still_holds_its_cores_after_the_scheduler_restarts)
{
    setenv("TREADLE_WORKER_GRACE", "1m", true);
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    start_with_one_gpu();
    struct gate gate = run_gate(TREADLE_TASK(ON_CPU, .cpus = 3));
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);

    treadle_future *waiting = submit("nothing", ON_CPU, .cpus = 2);
    await_explanation(waiting, "waits for 2 cores; other tasks leave 1");
    assert_ok(outcome_of(submit("nothing", )));
    finish_gate(&gate);
    assert_ok(outcome_of(waiting));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("hosts");
    add_tcp_cluster_tests(suite, TESTS(the_workers_of_a_host_share_its_cores_and_ram));
    const TTest *const *with_cuda =
        TESTS(a_large_request_goes_before_the_small_ones_that_follow_it,
              cpu_tasks_run_on_every_core_while_the_gpu_is_busy,
              a_task_still_holds_its_cores_after_the_scheduler_restarts);
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, with_cuda);
#else
    skip_tests("this build has no stand-in for CUDA", with_cuda);
#endif
    return suite;
}
