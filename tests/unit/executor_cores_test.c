/* Tests the choice of an executor's cores and thread counts. */
#include "tests/support/main.h"
#include "worker/driver/executor_cores.h"

/* A host of 64 cores, half of which are near the worker's GPU. */
static struct worker_limits one_of(uint64_t worker_count)
{
    struct worker_limits limits = {
        .has_gpu = true, .cpus = 64, .near_cpus = 32, .own_cpus = 64 / worker_count};
    for (int id = 0; id < 64; id++)
        CPU_SET(id, &limits.allowed_cpus);
    return limits;
}

static unsigned count_cpu_executors_that_stay_near(struct worker_limits limits, uint64_t cpus)
{
    struct worker_action start = {.is_cpu_only = true, .cpus = cpus};
    unsigned count = 0;
    uint64_t taken = 0;
    for (int i = 0; i < 64; i++) {
        struct executor_cores cores = executor_cores_choose(&start, &limits, 1, taken);
        taken += cores.near_cpus;
        count += !cores.is_anywhere;
    }
    return count;
}

START_TEST(cpu_executors_stay_near_only_within_the_workers_share)
{
    ck_assert_uint_eq(count_cpu_executors_that_stay_near(one_of(1), 0), 32);
    ck_assert_uint_eq(count_cpu_executors_that_stay_near(one_of(8), 0), 8);
    ck_assert_uint_eq(count_cpu_executors_that_stay_near(one_of(8), 3), 2);
    ck_assert_uint_eq(count_cpu_executors_that_stay_near(one_of(1), 33), 0);
}
END_TEST

static uint64_t default_threads(struct worker_limits limits, uint64_t concurrency)
{
    return executor_cores_choose(&(struct worker_action){0}, &limits, concurrency, 0).threads;
}

START_TEST(a_task_that_asks_for_no_cores_has_threads_for_its_share)
{
    ck_assert_uint_eq(default_threads(one_of(8), 1), 8);
    ck_assert_uint_eq(default_threads(one_of(8), 4), 2);
    ck_assert_uint_eq(default_threads(one_of(64), 4), 1);

    struct worker_limits alone = one_of(1);
    ck_assert_uint_eq(default_threads(alone, 1), 32);
    alone.near_cpus = alone.cpus;
    ck_assert_uint_eq(default_threads(alone, 1), 0);
    alone.cpus = alone.near_cpus = alone.own_cpus = 4; /* as under a cgroup's quota */
    ck_assert_uint_eq(default_threads(alone, 1), 4);
    alone.has_gpu = false;
    ck_assert_uint_eq(default_threads(alone, 1), 1);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("executor_cores",
                    TESTS(cpu_executors_stay_near_only_within_the_workers_share,
                          a_task_that_asks_for_no_cores_has_threads_for_its_share));
}
