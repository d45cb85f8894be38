/* Tests which task runs where and when: priorities, needs, shares, and the reasons for waiting. */
#include "tests/support/cluster.h"

#include <math.h>

#define ON_ANY_OF(...)                        \
    .workers = (const char *[]){__VA_ARGS__}, \
    .worker_count = COUNT_OF(((const char *[]){__VA_ARGS__}))
#define USING(name, amount) .resources = &(treadle_resource){name, amount}, .resource_count = 1

#define assert_ran_on(future, name)                         \
    do {                                                    \
        struct whereabouts where_ = whereabouts_of(future); \
        ck_assert_str_eq(where_.worker, name);              \
    } while (0)

/* ---- Order. The worker joins last, so that the scheduler has every task to choose from. ---- */

START_TEST(higher_priorities_run_first)
{
    static const struct {
        int32_t priority;
        int64_t turn;
    } tasks[] = {{-1, 6}, {0, 4}, {INT32_MIN, 8}, {5, 2}, {0, 5}, {INT32_MAX, 1}, {-1, 7}, {5, 3}};
    treadle_future *futures[2][COUNT_OF(tasks)];
    start_cluster(0, NULL);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        futures[0][i] = submit("whereabouts", .priority = tasks[i].priority);
    ck_assert_uint_eq(cluster_now()->task_count, COUNT_OF(tasks));
    start_worker(0, NULL);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        ck_assert_int_eq(whereabouts_of(futures[0][i]).calls, tasks[i].turn);

    /* These wait in the worker's own queue. */
    struct gate gate = gate_start("w0");
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        futures[1][i] = submit("whereabouts", .priority = tasks[i].priority, .worker = "w0");
    ck_assert_uint_eq(cluster_now()->task_count, COUNT_OF(tasks) + 1);
    gate_open(&gate);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        ck_assert_int_eq(whereabouts_of(futures[1][i]).calls, COUNT_OF(tasks) + tasks[i].turn);
}
END_TEST

START_TEST(a_second_client_does_not_wait_behind_the_first)
{
    treadle_future *many[200];
    start_cluster(0, NULL);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = submit("whereabouts", .priority = 100);
    ck_assert_uint_eq(cluster_now()->task_count, COUNT_OF(many));
    treadle_client *first = client;
    connect_client(0);
    treadle_future *single = submit("whereabouts", .priority = -100);
    ck_assert_uint_eq(cluster_now()->task_count, COUNT_OF(many) + 1);

    start_worker(0, NULL);
    ck_assert_int_eq(whereabouts_of(single).calls, 2);
    assert_ok(treadle_wait_all(first, many, COUNT_OF(many), TEST_TIMEOUT_MS));
    treadle_disconnect(first);
}
END_TEST

/* ---- Needs ---- */

START_TEST(a_task_runs_on_any_of_the_workers_that_it_names)
{
    start_cluster(3, NULL);
    struct gate on_w1 = gate_start("w1");
    assert_ran_on(submit("whereabouts", ON_ANY_OF("w1", "w2", "absent")), "w2");
    struct gate on_w2 = gate_start("w2");
    treadle_future *waiting = submit("whereabouts", .worker = "w1", ON_ANY_OF("w2"));
    await_explanation(waiting, "waits its turn: the workers that could run it are busy");
    gate_open(&on_w1);
    assert_ran_on(waiting, "w1");
    gate_open(&on_w2);
}
END_TEST

START_TEST(a_task_waits_for_its_kind_of_device)
{
    start_cluster(1, NULL);
    bool is_gpu = worker_now("w0")->is_gpu;
    treadle_future *for_gpu = submit("whereabouts", .device = TREADLE_GPU_WORKER);
    treadle_future *for_cpu = submit("whereabouts", .device = TREADLE_CPU_WORKER);
    assert_ran_on(for_cpu, "w0");
    if (is_gpu)
        assert_ran_on(for_gpu, "w0");
    else
        await_explanation(for_gpu, "waits for a GPU worker");
}
END_TEST

START_TEST(resources_limit_how_many_run_at_once)
{
    start_cluster(1, ARGS("--concurrency", "4", "--resources", "licence=3, ssd"));
    struct gate two = gate_submit(TREADLE_TASK(USING("licence", 2)));
    struct gate one = gate_submit(TREADLE_TASK(USING("licence", 1)));
    eventually(gate_is_running(&two) && gate_is_running(&one));
    struct gate late = gate_submit(TREADLE_TASK(USING("licence", 2)));
    gate_open(&one);
    assert_ok(outcome_of(one.future));
    assert_ok(outcome_of(submit("nothing", USING("ssd", 1))));
    await_explanation(late.future, "waits for 2 of the resource 'licence', which other tasks hold");
    ck_assert(!gate_is_running(&late));

    gate_open(&two);
    eventually(gate_is_running(&late));
    gate_open(&late);
    assert_ok(outcome_of(late.future));
}
END_TEST

START_TEST(a_task_that_can_never_fit_fails_at_once)
{
    start_scheduler(NULL);
    start_worker(0, ARGS("--memory-limit", "8MiB", "--memory-timeout", "never"));
    start_worker(1, ARGS("--memory-limit", "16MiB", "--memory-timeout", "never"));
    connect_client(2);
    treadle_future *input = put_on("w0", 6 * MIB, 1);
    treadle_future *pending = submit("nothing", .worker = "absent");
    assert_fails(outcome_of(submit("nothing", WITH_INPUTS(pending), .memory = 17 * MIB)),
                 TREADLE_NO_MEMORY,
                 "it needs 17 MiB of memory, but the largest worker that could run it has a limit "
                 "of 16 MiB");
    assert_fails(
        outcome_of(submit("receive", WITH_INPUTS(input, input), .memory = 3 * MIB, .worker = "w0")),
        TREADLE_NO_MEMORY,
        "it needs 9 MiB of memory, but the largest worker that could run it has a limit of 8 MiB");
    assert_ran_on(submit("whereabouts", WITH_INPUTS(input), .memory = 10 * MIB), "w1");
}
END_TEST

START_TEST(invalid_needs_are_refused)
{
    char long_name[66] = "";
    memset(long_name, 'x', 65);
    const struct {
        treadle_task task;
        const char *message;
    } mistakes[] = {
        {TREADLE_TASK(.share = 1.5), "1.5, is not from 0 to 1"},
        {TREADLE_TASK(.share = -0.5), "-0.5, is not from 0 to 1"},
        {TREADLE_TASK(.share = NAN), "is not from 0 to 1"},
        {TREADLE_TASK(.device = 3), "3 is not a treadle_device"},
        {TREADLE_TASK(.worker_count = 1), "the list of workers"},
        {TREADLE_TASK(.worker_count = 1024, .worker = "w0"), "it may name 1024 workers"},
        {TREADLE_TASK(ON_ANY_OF("w0", NULL)), "a worker's name"},
        {TREADLE_TASK(ON_ANY_OF(long_name)), "at most 64 bytes"},
        {TREADLE_TASK(.resource_count = 1), "the list of resources"},
        {TREADLE_TASK(.resource_count = 65), "and 64 resources"},
        {TREADLE_TASK(USING(NULL, 1)), "a resource needs a name"},
        {TREADLE_TASK(USING(long_name, 1)), "a resource needs a name"},
    };
    treadle_future *future;
    start_cluster(0, NULL);
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        treadle_task task = mistakes[i].task;
        task.fn = plugin_function("nothing");
        assert_fails(treadle_submit(client, &task, &future), TREADLE_INVALID, mistakes[i].message);
    }
    assert_fails(treadle_submit(client,
                                &TREADLE_TASK(.fn = plugin_function("nothing"), .memory = SIZE_MAX),
                                &future),
                 TREADLE_NO_MEMORY, "no worker can hold");
    ck_assert_uint_eq(cluster_now()->task_count, 0);
}
END_TEST

/* ---- Shares ---- */

/* Counts the executors that w0 has started. CPU tasks that run at the same time need one each. */
static size_t executors_started(void)
{
    size_t count = 0;
    for (const char *at = process_log(workers[0]); (at = strstr(at, "is an executor")); at++)
        count++;
    return count;
}

/* Asserts that exactly `count` tasks with this share run at the same time. */
static void assert_runs_at_once(size_t count, double share)
{
    struct gate gates[5];
    for (size_t i = 0; i <= count; i++)
        gates[i] = gate_submit(TREADLE_TASK(.share = share));
    for (size_t i = 0; i < count; i++)
        eventually(gate_is_running(&gates[i]));
    /* After this round trip, the worker has seen all that was sent to it. */
    assert_pattern(put_on("w0", 2000, 1), 2000, 1);
    ck_assert(!gate_is_running(&gates[count]));

    gate_open(&gates[count - 1]);
    eventually(gate_is_running(&gates[count]));
    gate_open(&gates[count]);
    for (size_t i = 0; i < count - 1; i++)
        gate_open(&gates[i]);
    for (size_t i = 0; i <= count; i++)
        assert_ok(outcome_of(gates[i].future));
    ck_assert_uint_eq(executors_started(), count);
}

START_TEST(four_quarters_run_at_once)
{
    start_cluster(1, NULL);
    assert_runs_at_once(4, 0.25);
}
END_TEST

START_TEST(concurrency_is_the_default_share)
{
    start_cluster(1, ARGS("--concurrency", "3", "--max-executors", "1"));
    assert_runs_at_once(3, 0);
}
END_TEST

START_TEST(a_whole_share_runs_alone)
{
    treadle_future *futures[100];
    start_cluster(1, ARGS("--concurrency", "4"));
    assert_runs_at_once(1, 1);
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        futures[i] = submit("whereabouts", .share = 1);
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        ck_assert_int_eq(whereabouts_of(futures[i]).calls, i + 1);

    struct gate part = gate_start(NULL);
    struct gate whole = gate_submit(TREADLE_TASK(.share = 1, WITH_INPUTS(put_on("w0", 2000, 1))));
    eventually(worker_now("w0")->task_count == 2);
    assert_pattern(put_on("w0", 2000, 2), 2000, 2); /* by now the worker has seen the task */
    ck_assert(!gate_is_running(&whole));
    gate_open(&part);
    eventually(gate_is_running(&whole));
    gate_open(&whole);
    ck_assert_uint_eq(executors_started(), 1);
}
END_TEST

/* ---- Workers that join ---- */

START_TEST(waiting_work_moves_to_a_worker_that_joins)
{
    treadle_future *futures[20];
    start_cluster(1, NULL);
    treadle_future *input = put_on("w0", 2000, 1);
    struct gate gate = gate_start(NULL);
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        futures[i] = i < 10 ? submit("whereabouts", WITH_INPUTS(input)) : submit("whereabouts", );
    await_explanation(futures[0], "is running or about to run on worker w0");
    await_explanation(futures[9], "waits its turn on worker w0");
    await_explanation(futures[19], "waits its turn: the workers");

    start_worker(1, NULL);
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        assert_ran_on(futures[i], "w1");
    gate_open(&gate);
    assert_ok(outcome_of(gate.future));
    ck_assert_int_eq(whereabouts_on("w0").calls, 1); /* none has run twice */
}
END_TEST

/* ---- Other reasons for waiting ---- */

START_TEST(a_task_says_what_worker_it_lacks)
{
    start_cluster(0, NULL);
    treadle_future *any = submit("sum", );
    treadle_future *named = submit("whereabouts", .worker = "w1");
    treadle_future *either = submit("whereabouts", ON_ANY_OF("w2", "w1"));
    treadle_future *licensed = submit("whereabouts", USING("licence", 2));
    treadle_future *last = submit("sum", WITH_INPUTS(any, submit("sum", WITH_INPUTS(named))));
    await_explanation(any, "waits for a first worker");
    await_explanation(last, "waits for 2 of its inputs; upstream, task \"sum\"");

    start_worker(0, ARGS("--resources", "licence"));
    await_explanation(any, "it is ready: 8 B");
    await_explanation(named, "waits for a worker named 'w1'");
    await_explanation(either, "waits for a worker named 'w2', or another of those that it names");
    await_explanation(licensed, "waits for 2 of the resource 'licence', which no worker offers");
    await_explanation(last, "waits for 1 of its inputs; upstream, task \"whereabouts\"");
    await_explanation(last, "waits for a worker named 'w1'");

    start_worker(1, ARGS("--resources", "licence=2"));
    assert_ran_on(named, "w1");
    assert_ran_on(either, "w1");
    assert_ran_on(licensed, "w1");
    assert_ok(outcome_of(last));
}
END_TEST

START_TEST(a_task_says_that_it_lacks_memory)
{
    start_cluster(1, ARGS(NO_SPILLING, "--memory-limit", "8MiB", "--memory-timeout", "never"));
    treadle_future *held = put_on("w0", 6 * MIB, 1);
    treadle_future *first = submit("nothing", .memory = 4 * MIB);
    await_explanation(first, "waits for memory on worker w0");
    treadle_future *second = submit("nothing", .memory = 4 * MIB);
    await_explanation(second, "waits for memory: worker w0 holds 6 MiB, and has a limit of 8 MiB");
    treadle_release(client, held);
    assert_ok(outcome_of(first));
    assert_ok(outcome_of(second));
}
END_TEST

START_TEST(a_task_says_what_has_gone_wrong)
{
    start_scheduler(ARGS("--worker-grace", "never"));
    start_worker(0, NULL);
    connect_client(1);
    treadle_future *failed = submit("go_wrong", );
    await_explanation(failed, "it has failed: on purpose");
    char text[8];
    assert_ok(treadle_explain(client, failed, text, sizeof text, TEST_TIMEOUT_MS));
    ck_assert_str_eq(text, "it has ");

    struct gate gate = gate_start("w0");
    process_stop(workers[0], SIGKILL);
    await_explanation(gate.future, "is on worker w0, which has disconnected");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduling");
    add_tcp_cluster_tests(
        suite,
        TESTS(higher_priorities_run_first, a_second_client_does_not_wait_behind_the_first,
              a_task_runs_on_any_of_the_workers_that_it_names, a_task_waits_for_its_kind_of_device,
              resources_limit_how_many_run_at_once, a_task_that_can_never_fit_fails_at_once,
              invalid_needs_are_refused, four_quarters_run_at_once,
              concurrency_is_the_default_share, a_whole_share_runs_alone,
              waiting_work_moves_to_a_worker_that_joins, a_task_says_what_worker_it_lacks,
              a_task_says_that_it_lacks_memory, a_task_says_what_has_gone_wrong));
    return suite;
}
