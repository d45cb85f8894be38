/*
 * Tests how the limits on memory and CPUs are found. Each test builds a tree of cgroups out of
 * plain files, and covers its own /proc/self/cgroup and /proc/self/mountinfo with files that lead
 * there.
 */
#include "common/os/allocation.h"
#include "common/os/file.h"
#include "tests/support/main.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#define V2_MOUNT "30 1 0:26 / unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS                                                \
    "31 1 0:27 / cpuset rw shared:5 - cgroup cgroup rw,cpuset\n" \
    "32 1 0:28 / cpu rw - cgroup cgroup rw,cpuacct,cpu\n"        \
    "33 1 0:29 / memory rw - cgroup cgroup rw,memory\n"
#define V1_NO_LIMIT "9223372036854771712\n"

static bool enter_mount_namespace(void)
{
    return unshare(CLONE_NEWNS | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

static bool cover(const char *file, const char *replacement)
{
    return mount(replacement, file, "none", MS_BIND, NULL) == 0;
}

static bool can_cover_files(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(enter_mount_namespace() && cover("/proc/self/cgroup", "/dev/null") ? 0 : 1);
    return waitpid(child, &status, 0) == child && status == 0;
}

/* The process starts outside any cgroup and any allocation. */
static void set_up(void)
{
    write_file("cgroup", "");
    write_file("mountinfo", "");
    ck_assert(enter_mount_namespace());
    ck_assert(cover("/proc/self/cgroup", "cgroup") && cover("/proc/self/mountinfo", "mountinfo"));
    clearenv();
}

static void join(const char *cgroups, const char *mounts)
{
    write_file("cgroup", cgroups);
    write_file("mountinfo", mounts);
}

static void put(const char *path, const char *text)
{
    struct error err;
    ck_assert(file_make_folders(path, 0700, &err));
    write_file(path, text);
}

#define assert_limit(call, expected_value, expected_source) \
    do {                                                    \
        struct allocation_limit limit = (call);             \
        ck_assert_uint_eq(limit.value, expected_value);     \
        ck_assert_str_eq(limit.source, expected_source);    \
    } while (0)

/* ---- Memory ---- */

START_TEST(version_2_gives_the_least_limit_of_all_ancestors)
{
    join("0::/job/step/task\n", V2_MOUNT);
    put("unified/job/step/task/memory.max", "max\n");
    put("unified/other/memory.max", "1048576\n");
    assert_limit(allocation_memory(), uv_get_total_memory(), "the machine");

    put("unified/job/memory.max", "8388608\n");
    put("unified/job/step/memory.max", "16777216\n");
    assert_limit(allocation_memory(), 8 * MIB, "unified/job/memory.max");
    put("unified/job/step/memory.high", "4194304\n");
    assert_limit(allocation_memory(), 4 * MIB, "unified/job/step/memory.high");
}
END_TEST

START_TEST(version_1_is_read_where_both_versions_are_mounted)
{
    join("0::/\n5:cpuset:/\n4:memory:/job/task\n", V2_MOUNT V1_MOUNTS);
    put("unified/cgroup.controllers", "");
    put("memory/job/task/memory.limit_in_bytes", V1_NO_LIMIT);
    put("memory/job/memory.limit_in_bytes", "8388608\n");
    assert_limit(allocation_memory(), 8 * MIB, "memory/job/memory.limit_in_bytes");
}
END_TEST

START_TEST(a_cgroup_namespace_has_its_limit_at_the_top)
{
    put("memory.max", "1048576\n"); /* not a cgroup's, since it is above the mount point */
    put("unified/memory.max", "8388608\n");
    join("0::/\n", V2_MOUNT);
    assert_limit(allocation_memory(), 8 * MIB, "unified/memory.max");
}
END_TEST

START_TEST(a_container_may_mount_only_its_own_cgroup)
{
    join("4:memory:/pod\\x2d1/box/inner\n",
         "33 1 0:29 /pod\\134x2d1/bo wrong rw - cgroup cgroup rw,memory\n"
         "34 1 0:29 / my\\040memory rw - cgroup cgroup rw,memory\n"
         "35 34 0:29 /pod\\134x2d1/box my\\040memory rw - cgroup cgroup rw,memory\n");
    put("wrongx/inner/memory.limit_in_bytes", "1048576\n");
    put("my memory/inner/memory.limit_in_bytes", "16777216\n");
    assert_limit(allocation_memory(), 16 * MIB, "my memory/inner/memory.limit_in_bytes");
    put("my memory/memory.stat", "cache 0\nhierarchical_memory_limit 8388608\n");
    assert_limit(allocation_memory(), 8 * MIB, "my memory/memory.stat");
}
END_TEST

START_TEST(files_that_make_no_sense_set_no_limit)
{
    join("\n:\nnonsense\n0::/job", "\n - \n1 - cgroup2 a b\n30 1 0:26 / unified\n" V2_MOUNT);
    put("unified/job/memory.max", "");
    put("unified/job/memory.high", "12x");
    put("unified/job/cpu.max", "50000");
    assert_limit(allocation_memory(), uv_get_total_memory(), "the machine");
    ck_assert(!strstr(allocation_cpus().source, "cpu.max"));
}
END_TEST

START_TEST(slurms_allocation_counts_however_it_was_asked_for)
{
    setenv("SLURM_MEM_PER_NODE", "64", true);
    assert_limit(allocation_memory(), uv_get_total_memory(), "the machine"); /* a login node */
    setenv("SLURMD_NODENAME", "node1", true);
    assert_limit(allocation_memory(), 64 * MIB, "SLURM_MEM_PER_NODE");
    setenv("SLURM_MEM_PER_NODE", "32M", true);
    assert_limit(allocation_memory(), 32 * MIB, "SLURM_MEM_PER_NODE");
    setenv("SLURM_MEM_PER_NODE", "0", true);
    assert_limit(allocation_memory(), uv_get_total_memory(), "the machine");

    setenv("SLURM_MEM_PER_CPU", "10", true);
    setenv("SLURM_CPUS_ON_NODE", "6", true);
    assert_limit(allocation_memory(), 60 * MIB, "SLURM_MEM_PER_CPU");
    setenv("SLURM_MEM_PER_GPU", "10", true);
    setenv("SLURM_GPUS_ON_NODE", "4", true);
    assert_limit(allocation_memory(), 40 * MIB, "SLURM_MEM_PER_GPU");
    ck_assert_uint_eq(allocation_free_memory(), 40 * MIB);
}
END_TEST

START_TEST(free_memory_is_what_the_fullest_ancestor_has_left)
{
    join("0::/job/task\n", V2_MOUNT);
    put("unified/job/task/memory.max", "8000\n");
    put("unified/job/task/memory.current", "1000\n");
    put("unified/job/memory.max", "10000\n");
    put("unified/job/memory.current", "9000\n");
    put("unified/job/memory.stat", "file 5000\ninactive_file 2000\nactive_file 500\n");
    ck_assert_uint_eq(allocation_free_memory(), 3500);

    join("4:memory:/job\n", V1_MOUNTS);
    put("memory/job/memory.limit_in_bytes", "10000\n");
    put("memory/job/memory.usage_in_bytes", "9000\n");
    put("memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 700\n");
    ck_assert_uint_eq(allocation_free_memory(), 1700);
}
END_TEST

/* ---- CPUs. These tests need two or more. ---- */

START_TEST(an_ancestors_quota_limits_the_cpus)
{
    join("0::/pod/box\n", V2_MOUNT);
    put("unified/pod/box/cpu.max", "max 100000\n");
    ck_assert_uint_gt(allocation_cpus().value, 1);
    put("unified/pod/cpu.max", "150000 100000\n");
    assert_limit(allocation_cpus(), 1, "unified/pod/cpu.max");

    join("5:cpuset:/\n3:cpuacct,cpu:/pod/box\n0::/\n", V1_MOUNTS);
    put("cpu/pod/box/cpu.cfs_quota_us", "-1\n");
    put("cpu/pod/box/cpu.cfs_period_us", "100000\n");
    ck_assert_uint_gt(allocation_cpus().value, 1);
    put("cpu/pod/cpu.cfs_quota_us", "20000\n");
    put("cpu/pod/cpu.cfs_period_us", "100000\n");
    assert_limit(allocation_cpus(), 1, "cpu/pod/cpu.cfs_quota_us");
}
END_TEST

START_TEST(slurm_and_the_affinity_mask_limit_the_cpus)
{
    setenv("SLURMD_NODENAME", "node1", true);
    setenv("SLURM_CPUS_ON_NODE", "1", true);
    assert_limit(allocation_cpus(), 1, "SLURM_CPUS_ON_NODE");

    clearenv();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    assert_limit(allocation_cpus(), 1, "the affinity mask");
}
END_TEST

START_TEST(cores_add_up_across_masks_only_if_no_quota_binds_them)
{
    join("0::/pod\n", V2_MOUNT);
    put("unified/pod/cpu.max", "max 100000\n");
    ck_assert(allocation_cores().is_mask_only);
    put("unified/pod/cpu.max", "500000000 100000\n");
    ck_assert(!allocation_cores().is_mask_only);

    join("", "");
    setenv("SLURMD_NODENAME", "node1", true);
    setenv("SLURM_CPUS_ON_NODE", "1", true);
    ck_assert(!allocation_cores().is_mask_only);
}
END_TEST

static void add_or_skip(Suite *suite, const char *name, const char *obstacle,
                        const TTest *const *tests)
{
    if (obstacle)
        skip_tests(obstacle, tests);
    else
        add_tests(suite, name, set_up, NULL, tests);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("allocation");
    const char *obstacle = can_cover_files() ? NULL : "they need a mount namespace";
    add_or_skip(suite, "memory", obstacle,
                TESTS(version_2_gives_the_least_limit_of_all_ancestors,
                      version_1_is_read_where_both_versions_are_mounted,
                      a_cgroup_namespace_has_its_limit_at_the_top,
                      a_container_may_mount_only_its_own_cgroup,
                      files_that_make_no_sense_set_no_limit,
                      slurms_allocation_counts_however_it_was_asked_for,
                      free_memory_is_what_the_fullest_ancestor_has_left));
    add_or_skip(suite, "cpus", uv_available_parallelism() < 2 ? "they need two CPUs" : obstacle,
                TESTS(an_ancestors_quota_limits_the_cpus,
                      slurm_and_the_affinity_mask_limit_the_cpus,
                      cores_add_up_across_masks_only_if_no_quota_binds_them));
    return suite;
}
