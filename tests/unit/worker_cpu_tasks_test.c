/* Tests that a GPU worker's core runs CPU tasks in host memory, in executors of their own. */
#include "tests/unit/worker_scenario.h"

#define HOST_LIMIT (32 * MIB)

static uint64_t launch_count;

static void start_gpu_worker(void)
{
    launch_count = 0;
    is_gpu = true;
    start_spilling_worker(HOST_LIMIT, GIB);
}

#define ASSIGN_CPU_TASK(id, ...)                                                                   \
    FROM_SCHEDULER(assign, .attempt = (id), .task = (id), .function = FUNCTION, .output_count = 1, \
                   .args = {&(uint64_t){id}, sizeof(uint64_t)}, .is_cpu_task = true, __VA_ARGS__)

/* Runs a CPU task whose output takes all of its reservation. */
static void make_output(uint64_t task, uint64_t size)
{
    ASSIGN_CPU_TASK(task, .memory = size);
    finish_all_moves();
    assert_issued(task);
    FROM_EXECUTOR(allocated, .launch = ++launch_count, .size = size, .is_reserved = true);
    finish_with_block(1, size);
    assert_ended(task, TREADLE_OK);
}

START_TEST(the_executor_is_started_for_the_cores_and_limited_to_the_ram)
{
    ASSIGN_CPU_TASK(A, .cpus = 3, .host_memory = GIB);
    assert_issued(A);
    ck_assert(last_start.is_cpu_only);
    ck_assert_uint_eq(last_start.cpus, 3);
    ck_assert_uint_eq(executor_ram_limit, GIB);
    FROM_EXECUTOR(result, .value = {"1", 1}, .size = 1);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);

    ASSIGN_CPU_TASK(B, .cpus = 3);
    assert_issued(B);
    ck_assert_uint_eq(executor_ram_limit, 0);
}
END_TEST

START_TEST(a_task_with_other_cores_gets_another_executor)
{
    make_output(A, MIB);
    ASSIGN_CPU_TASK(B, .cpus = 2);
    assert_mail(&work, run, 0);
    assert_mail(&control, retire, 1);
    reap_executor();
    assert_issued(B);
    ck_assert_uint_eq(last_start.cpus, 2);
}
END_TEST

START_TEST(an_output_lies_in_host_memory_and_takes_nothing_of_the_gpu)
{
    make_output(A, 8 * MIB);
    ck_assert_int_eq(tier_of(A), IN_HOST_MEMORY);
    ck_assert_uint_eq(usage.host_bytes, 8 * MIB);
    ck_assert_uint_eq(usage.pool_bytes, 0);
}
END_TEST

START_TEST(an_input_in_the_pool_is_copied_to_the_host_and_stays_in_the_pool)
{
    complete_fetch(announce(DATA, MIB));
    ASSIGN_CPU_TASK(A, .inputs = NUMBERS(DATA));
    ck_assert(!executor);
    end_move(IN_POOL, IN_HOST_MEMORY, NULL);
    ck_assert_uint_eq(TAKE(&work, operand)->slab, HOST_SLAB);
    ck_assert_uint_eq(usage.buffer_bytes, MIB);
}
END_TEST

START_TEST(a_running_tasks_input_is_not_spilled_to_make_room)
{
    make_output(A, 12 * MIB);
    make_output(B, 12 * MIB);
    ASSIGN_CPU_TASK(C, .inputs = NUMBERS(A), .memory = 12 * MIB);
    finish_all_moves();
    assert_issued(C);
    ck_assert_int_eq(tier_of(A), IN_HOST_MEMORY);
    ck_assert_int_eq(tier_of(B), ON_DISK);
    ck_assert_uint_eq(usage.pool_bytes, 0);
}
END_TEST

START_TEST(a_task_too_large_for_host_memory_is_refused_though_the_pool_could_hold_it)
{
    ASSIGN_CPU_TASK(A, .memory = HOST_LIMIT + MIB);
    ck_assert_ptr_nonnull(strstr(assert_ended(A, TREADLE_NO_MEMORY), "33 MiB of host memory"));
}
END_TEST

START_TEST(an_idle_executor_gives_up_what_it_retains_for_a_task_that_needs_the_room)
{
    ASSIGN_CPU_TASK(A, .memory = MIB);
    assert_issued(A);
    FROM_EXECUTOR(allocated, .launch = 1, .size = MIB, .is_reserved = true);
    FROM_EXECUTOR(retain_block, .launch = 1, .block = 1, .id = 1);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);

    ASSIGN_CPU_TASK(B, .memory = HOST_LIMIT);
    assert_mail(&control, retire, 1);
    reap_executor();
    assert_issued(B);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_cpu_tasks");
    add_tests(suite, "gpu", start_gpu_worker, stop_worker,
              TESTS(the_executor_is_started_for_the_cores_and_limited_to_the_ram,
                    a_task_with_other_cores_gets_another_executor,
                    an_output_lies_in_host_memory_and_takes_nothing_of_the_gpu,
                    an_input_in_the_pool_is_copied_to_the_host_and_stays_in_the_pool,
                    a_running_tasks_input_is_not_spilled_to_make_room,
                    a_task_too_large_for_host_memory_is_refused_though_the_pool_could_hold_it,
                    an_idle_executor_gives_up_what_it_retains_for_a_task_that_needs_the_room));
    return suite;
}
