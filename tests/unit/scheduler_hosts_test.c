/* Tests how the scheduler's core shares out hosts' cores and RAM, and runs CPU tasks beside GPUs.
 */
#include "tests/unit/scheduler_hosts_rig.h"

/* ---- Cores and RAM ---- */

START_TEST(the_workers_of_a_host_share_its_cores)
{
    ADD_CPU(W0);
    ADD_CPU(W1);
    uint64_t first = expect_assignment(W0, SUBMIT(.needs = NEEDS(.cpus = 3)));
    uint64_t second = SUBMIT(.needs = NEEDS(.cpus = 3));
    assert_nothing_assigned();
    assert_explanation(second, "waits for 3 cores; other tasks leave 1 on h");
    finish_attempt(W0, first, 0, SECOND);
    ck_assert_uint_eq(count_assigned(W0) + count_assigned(W1), 1);
}
END_TEST

START_TEST(ram_that_one_worker_frees_goes_to_another)
{
    ADD_CPU(W0);
    ADD_GPU(W1);
    uint64_t first = expect_assignment(W0, SUBMIT(.needs = NEEDS(.host_memory = 48 * GIB)));
    uint64_t second = SUBMIT(.function = gpu_function, .needs = NEEDS(.host_memory = 32 * GIB));
    assert_nothing_assigned();
    assert_explanation(second, "waits for 32 GiB of RAM; other tasks leave 16 GiB on h");

    finish_attempt(W0, first, 0, SECOND);
    end_turn();
    const struct msg_assign *assign = TAKE(&mail[W1], assign);
    ck_assert(assign->task == second && assign->host_memory == 32 * GIB && !assign->is_cpu_task);
}
END_TEST

START_TEST(each_allocation_of_a_machine_is_a_host)
{
    ADD_CPU(W0, .allocation = "Slurm job 1");
    ADD_CPU(W1, .allocation = "Slurm job 2");
    expect_assignment(W0, SUBMIT(.needs = NEEDS(.cpus = HOST_CORES)));
    expect_assignment(W1, SUBMIT(.needs = NEEDS(.cpus = HOST_CORES)));
}
END_TEST

START_TEST(a_host_has_all_the_cores_that_its_workers_are_bound_to)
{
    ADD_GPU(W0, .cpus = 2, .cpu_ids = NUMBERS(0, 1));
    ADD_GPU(W1, .cpus = 2, .cpu_ids = NUMBERS(1, 2));
    submit_cpu_tasks(5);
    ck_assert_uint_eq(count_assigned(W0) + count_assigned(W1), 3);
    ck_assert(count_assigned(W0) <= 2 && count_assigned(W1) <= 2);
}
END_TEST

START_TEST(a_worker_that_says_nothing_of_its_host_sets_no_limit)
{
    add_cpu_worker(W0);
    expect_assignment(W0, SUBMIT(.needs = NEEDS(.cpus = 1000, .host_memory = 1000 * GIB)));
}
END_TEST

START_TEST(a_cancelled_task_holds_its_cores_until_it_has_stopped)
{
    ADD_GPU(W0);
    uint64_t cancelled = SUBMIT(.needs = ON_CPU(.cpus = HOST_CORES));
    uint64_t attempt = expect_assignment(W0, cancelled);
    uint64_t next = SUBMIT(.needs = ON_CPU());
    FROM(CLIENT, cancel, .buffer = cancelled);
    assert_nothing_assigned();
    FROM(W0, ended, .attempt = attempt, .status = TREADLE_CANCELLED);
    expect_assignment(W0, next);
}
END_TEST

START_TEST(tasks_that_wait_on_a_worker_do_not_hold_all_the_cores)
{
    ADD_GPU(W0);
    make_buffer_on(W0, 0, MICROSECOND);
    for (int i = 0; i < HOST_CORES; i++)
        SUBMIT(.needs = NEEDS(.cpus = 1));
    ck_assert_uint_eq(count_assigned(W0), 2);
}
END_TEST

START_TEST(a_task_that_asks_for_more_than_any_host_has_gets_a_notice)
{
    ADD_GPU(W0);
    ADD_GPU(W1, .host = "large", .cpus = 8);
    SUBMIT(.needs = NEEDS(.cpus = 9));
    SUBMIT(.needs = ON_CPU(.host_memory = 2 * HOST_RAM));
    now += 3 * SECOND;
    assert_nothing_assigned();
    ck_assert_str_eq(TAKE(&mail[CLIENT], unmet_needs)->lack,
                     "waits for 9 cores, but no worker that could run it has more than 8");
    ck_assert_str_eq(
        TAKE(&mail[CLIENT], unmet_needs)->lack,
        "waits for 128 GiB of RAM, but no worker that could run it has more than 64 GiB");
}
END_TEST

/* ---- CPU tasks ---- */

START_TEST(cpu_tasks_fill_the_cores_of_a_worker_whose_gpu_is_full)
{
    ADD_GPU(W0);
    expect_assignment(W0, SUBMIT(.function = gpu_function));
    SUBMIT(.function = gpu_function);
    assert_nothing_assigned();

    submit_cpu_tasks(HOST_CORES + 2);
    ck_assert_uint_eq(count_assigned(W0), HOST_CORES);
    struct msg_assign assign = *TAKE(&mail[W0], assign);
    ck_assert(assign.is_cpu_task && assign.share == 0 && assign.cpus == 0);
    finish_attempt(W0, assign.attempt, 0, SECOND);
    ck_assert_uint_eq(count_assigned(W0), HOST_CORES);
}
END_TEST

START_TEST(a_task_that_asks_for_nothing_gets_the_gpu_while_all_cores_are_held)
{
    ADD_GPU(W0);
    expect_assignment(W0, SUBMIT(.needs = ON_CPU(.cpus = HOST_CORES)));
    SUBMIT(.needs = ON_CPU());
    uint64_t task = SUBMIT();
    ck_assert_uint_eq(count_assigned(W0), 1);
    const struct msg_assign *assign = TAKE(&mail[W0], assign);
    ck_assert(assign->task == task && !assign->is_cpu_task);
}
END_TEST

START_TEST(cpu_tasks_go_to_the_gpus_of_a_host_in_proportion_to_their_near_cores)
{
    ADD_GPU(W0, .cpus = 12, .near_cpus = 4);
    ADD_GPU(W1, .cpus = 12, .near_cpus = 8);
    expect_assignment(W1, SUBMIT(.needs = only_on(W1))); /* its GPU's load makes no difference */
    submit_cpu_tasks(6);
    ck_assert_uint_eq(count_assigned(W0), 2);
    ck_assert_uint_eq(count_assigned(W1), 4);
}
END_TEST

START_TEST(cpu_tasks_spread_over_idle_hosts)
{
    ADD_GPU(W0);
    ADD_GPU(W1, .host = "other");
    end_turn();
    submit_cpu_tasks(4);
    ck_assert_uint_eq(count_assigned(W0), 2);
    ck_assert_uint_eq(count_assigned(W1), 2);
}
END_TEST

START_TEST(a_worker_whose_gpu_is_busy_steals_cpu_tasks)
{
    ADD_GPU(W0);
    ADD_GPU(W1, .host = "other");
    uint64_t input = make_buffer_on(W0, MIB, SECOND);
    expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    for (int i = 0; i < 2 * HOST_CORES; i++)
        SUBMIT(.inputs = NUMBERS(input), .needs = ON_CPU());
    ck_assert_uint_eq(count_assigned(W0), HOST_CORES);
    ck_assert_uint_eq(count_assigned(W1), HOST_CORES);
}
END_TEST

START_TEST(a_paused_worker_takes_cpu_tasks_but_a_draining_one_does_not)
{
    ADD_GPU(W0);
    FROM(W0, pause, .reason = "other programs fill its GPU");
    SUBMIT();
    expect_assignment(W0, SUBMIT(.needs = ON_CPU()));
    FROM(CLIENT, drain, .request = take_id(), .worker = "w0");
    submit_cpu_tasks(1);
    assert_nothing_assigned();
}
END_TEST

START_TEST(a_function_with_no_cpu_version_cannot_be_a_cpu_task)
{
    ck_assert(!DELIVER(CLIENT, submit, .task = take_id(), .function = gpu_function,
                       .output_count = 1, .needs = ON_CPU()));
    assert_contains(err.message, "needs make no sense");
}
END_TEST

START_TEST(nothing_runs_ahead_of_or_behind_a_cpu_task)
{
    ADD_GPU(W0);
    uint64_t first = SUBMIT();
    uint64_t second = SUBMIT(.inputs = NUMBERS(first), .needs = ON_CPU());
    uint64_t third = SUBMIT(.inputs = NUMBERS(second));
    for (uint64_t task = first; task <= third; task++) {
        ck_assert_uint_eq(count_assigned(W0), 1);
        ck_assert_uint_eq(finish_next(W0, MIB, SECOND), task);
    }
}
END_TEST

START_TEST(the_reader_of_a_cpu_task_is_sent_while_the_task_before_it_runs)
{
    ADD_GPU(W0);
    for (int i = 0; i < HOST_CORES; i++)
        SUBMIT(.function = gpu_function, .inputs = NUMBERS(SUBMIT(.needs = ON_CPU())));
    for (int i = 0; i < HOST_CORES - 1; i++)
        finish_next(W0, MIB, SECOND);
    ck_assert(TAKE(&mail[W0], assign)->is_cpu_task);
    ck_assert_uint_eq(count_assigned(W0), 2);
}
END_TEST

START_TEST(a_cpu_task_has_to_fit_host_memory_and_not_the_pool)
{
    ADD_GPU(W0);
    uint64_t task = SUBMIT(.needs = ON_CPU(), .memory = HOST_LIMIT + 1);
    assert_contains(assert_failed(task, TREADLE_NO_MEMORY)->message, "has a limit of 4 GiB");

    ADD_GPU(W1, .host = "large", .host_limit = 4 * MEMORY_LIMIT);
    expect_assignment(W1, SUBMIT(.needs = ON_CPU(), .memory = 2 * MEMORY_LIMIT));
}
END_TEST

START_TEST(a_cpu_task_that_outgrows_host_memory_moves_to_a_worker_with_more)
{
    ADD_GPU(W0);
    uint64_t task = SUBMIT(.needs = ON_CPU());
    uint64_t attempt = expect_assignment(W0, task);
    ADD_GPU(W1, .host_limit = 2 * HOST_LIMIT);
    FROM(W0, ended, .attempt = attempt, .status = TREADLE_NO_MEMORY, .footprint = HOST_LIMIT + 1);
    expect_assignment(W1, task);
}
END_TEST

/* Has W0's CPU tasks fill three quarters of its host memory, and returns the last result. */
static uint64_t fill_host_memory(void)
{
    submit_cpu_tasks(3);
    finish_next(W0, HOST_LIMIT / 4, SECOND);
    finish_next(W0, HOST_LIMIT / 4, SECOND);
    return finish_next(W0, HOST_LIMIT / 4, SECOND);
}

START_TEST(cpu_tasks_wait_for_a_reader_that_will_free_host_memory)
{
    ADD_GPU(W0);
    uint64_t result = fill_host_memory();
    uint64_t reader = SUBMIT(.function = gpu_function, .inputs = NUMBERS(result));
    FROM(CLIENT, release, .buffers = NUMBERS(result));
    uint64_t attempt = expect_assignment(W0, reader);
    submit_cpu_tasks(1);
    assert_nothing_assigned();
    finish_attempt(W0, attempt, 0, SECOND);
    ck_assert_uint_eq(count_assigned(W0), 1);
}
END_TEST

START_TEST(one_cpu_task_runs_at_a_time_while_unread_results_fill_host_memory)
{
    ADD_GPU(W0);
    uint64_t result = fill_host_memory();
    expect_assignment(W0, SUBMIT(.function = gpu_function));
    expect_assignment(W0, SUBMIT(.function = gpu_function, .inputs = NUMBERS(result)));
    uint64_t reader = SUBMIT(.function = gpu_function, .inputs = NUMBERS(result));
    submit_cpu_tasks(HOST_CORES);
    ck_assert_uint_eq(count_assigned(W0), 1);
    assert_explanation(last_id, "waits for memory: worker w0 has 3 GiB of results in host memory");

    /* With no reader to wait for, the results can only be spilled. */
    FROM(CLIENT, cancel, .buffer = reader);
    ck_assert_uint_eq(count_assigned(W0), HOST_CORES);
}
END_TEST

START_TEST(a_gpu_is_stuck_for_memory_even_while_cpu_tasks_run)
{
    ADD_GPU(W0);
    uint64_t on_cpu = SUBMIT(.needs = ON_CPU());
    expect_assignment(W0, on_cpu);
    uint64_t on_gpu = SUBMIT();
    expect_assignment(W0, on_gpu);
    FROM(W0, usage, .stuck_count = 1);
    assert_explanation(on_gpu, "waits for memory on worker w0");
    assert_explanation(on_cpu, "is running");
    expect_assignment(W0, SUBMIT(.needs = ON_CPU(), .memory = MIB));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler hosts");
    add_tests(suite, "cores and RAM", start_scheduler, stop_scheduler,
              TESTS(the_workers_of_a_host_share_its_cores,
                    ram_that_one_worker_frees_goes_to_another,
                    each_allocation_of_a_machine_is_a_host,
                    a_host_has_all_the_cores_that_its_workers_are_bound_to,
                    a_worker_that_says_nothing_of_its_host_sets_no_limit,
                    a_cancelled_task_holds_its_cores_until_it_has_stopped,
                    tasks_that_wait_on_a_worker_do_not_hold_all_the_cores,
                    a_task_that_asks_for_more_than_any_host_has_gets_a_notice));
    add_tests(suite, "CPU tasks", start_scheduler, stop_scheduler,
              TESTS(cpu_tasks_fill_the_cores_of_a_worker_whose_gpu_is_full,
                    a_task_that_asks_for_nothing_gets_the_gpu_while_all_cores_are_held,
                    cpu_tasks_go_to_the_gpus_of_a_host_in_proportion_to_their_near_cores,
                    cpu_tasks_spread_over_idle_hosts, a_worker_whose_gpu_is_busy_steals_cpu_tasks,
                    a_paused_worker_takes_cpu_tasks_but_a_draining_one_does_not,
                    a_function_with_no_cpu_version_cannot_be_a_cpu_task,
                    nothing_runs_ahead_of_or_behind_a_cpu_task,
                    the_reader_of_a_cpu_task_is_sent_while_the_task_before_it_runs,
                    a_cpu_task_has_to_fit_host_memory_and_not_the_pool,
                    a_cpu_task_that_outgrows_host_memory_moves_to_a_worker_with_more,
                    cpu_tasks_wait_for_a_reader_that_will_free_host_memory,
                    one_cpu_task_runs_at_a_time_while_unread_results_fill_host_memory,
                    a_gpu_is_stuck_for_memory_even_while_cpu_tasks_run));
    return suite;
}
