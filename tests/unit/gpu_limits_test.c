/*
 * Tests how much of its GPU a worker may fill, and what it offers tasks of its host. The cluster
 * tests cover its own share of the host.
 */
#include "tests/unit/require.h"
#include "worker/driver/limits.h"

static struct worker_limits choose(struct settings settings, struct device gpu,
                                   struct allocation_cores cores)
{
    settings.cluster_file = "cluster.yaml";
    settings.spill_dir = "";
    struct logger log = {0};
    struct worker_limits limits;
    struct error err;
    require(worker_limits_choose(&limits, &settings, &gpu, &cores, &log, &err));
    return limits;
}

static struct worker_limits limits_for(uint64_t total_bytes, uint64_t free_bytes, uint64_t setting)
{
    struct device gpu = {.is_gpu = true, .total_bytes = total_bytes, .free_bytes = free_bytes};
    return choose((struct settings){.memory_limit.bytes = setting}, gpu, allocation_cores());
}

static const struct device small_gpu = {.is_gpu = true, .total_bytes = GIB, .free_bytes = GIB};

START_TEST(one_task_may_have_all_but_two_contexts)
{
    struct worker_limits limits = limits_for(80 * GIB, 50 * GIB, 0);
    ck_assert_uint_eq(limits.memory_limit, 40 * GIB);
    ck_assert_uint_eq(limits.task_limit, 80 * GIB - 1536 * MIB);
}
END_TEST

START_TEST(a_small_gpu_has_small_contexts)
{
    ck_assert_uint_eq(limits_for(GIB, GIB, 0).task_limit, GIB - 64 * MIB);
}
END_TEST

START_TEST(a_limit_that_is_set_binds_every_task)
{
    struct worker_limits limits = limits_for(80 * GIB, 80 * GIB, GIB);
    ck_assert_uint_eq(limits.memory_limit, GIB);
    ck_assert_uint_eq(limits.task_limit, GIB);
}
END_TEST

START_TEST(a_worker_offers_the_cores_that_it_had_before_it_moved_near_its_gpu)
{
    struct allocation_cores cores = {.count = 64, .is_mask_only = true};
    for (int id = 0; id < 64; id++)
        CPU_SET(id, &cores.allowed);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);

    struct worker_limits limits = choose((struct settings){0}, small_gpu, cores);
    ck_assert_uint_eq(limits.cpus, 64);
    ck_assert_uint_eq(limits.near_cpus, 1);
    ck_assert(limits.has_named_cpus && CPU_EQUAL(&limits.allowed_cpus, &cores.allowed));
}
END_TEST

START_TEST(tasks_may_ask_for_nearly_all_of_the_ram_whatever_the_pool_may_take)
{
    setenv("SLURMD_NODENAME", "node1", true);
    setenv("SLURM_JOB_ID", "17", true);
    setenv("SLURM_MEM_PER_NODE", "100", true);
    struct settings settings = {.host_limit.bytes = 40 * MIB};
    struct worker_limits limits = choose(settings, small_gpu, allocation_cores());
    ck_assert_uint_eq(limits.host_memory, 95 * MIB);
    ck_assert_str_eq(limits.allocation.text, "Slurm job 17");
}
END_TEST

START_TEST(settings_override_what_the_host_has)
{
    struct settings settings = {.host_cpus = 500, .host_memory.bytes = 4096 * GIB};
    struct worker_limits limits = choose(settings, small_gpu, allocation_cores());
    ck_assert_uint_eq(limits.cpus, 500);
    ck_assert_uint_eq(limits.near_cpus, 500);
    ck_assert(!limits.has_named_cpus);
    ck_assert_uint_eq(limits.host_memory, 4096 * GIB);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("gpu_limits",
                    TESTS(one_task_may_have_all_but_two_contexts, a_small_gpu_has_small_contexts,
                          a_limit_that_is_set_binds_every_task,
                          a_worker_offers_the_cores_that_it_had_before_it_moved_near_its_gpu,
                          tasks_may_ask_for_nearly_all_of_the_ram_whatever_the_pool_may_take,
                          settings_override_what_the_host_has));
}
