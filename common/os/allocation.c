/*
 * libuv's figures are not enough, since it reads the memory limit of the process's own cgroup only.
 * Slurm and systemd set limits on an ancestor, and some Slurm sites set none, but end a job that
 * they find to be over its allocation.
 */
#include "common/os/allocation.h"

#include "common/os/cgroup.h"
#include "common/text/units.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#define NO_LIMIT UINT64_MAX

static void lower(struct allocation_limit *limit, uint64_t value, const char *source)
{
    if (value >= limit->value)
        return;
    limit->value = value;
    snprintf(limit->source, sizeof limit->source, "%.*s", (int)sizeof limit->source - 1, source);
}

static void lower_by_file(struct allocation_limit *limit, uint64_t value,
                          const struct cgroup *cgroup, const char *file)
{
    char path[sizeof cgroup->folder + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", cgroup->folder, file);
    lower(limit, value, path);
}

/* ---- Slurm ---- */

/* Returns "" if the variable is not set. */
static const char *slurm_variable(const char *name)
{
    /* The shell of salloc has the allocation's variables, but may run on a login node. */
    const char *value = getenv("SLURMD_NODENAME") ? getenv(name) : NULL;
    return value ? value : "";
}

/* Returns 0 if the variable does not hold a number. */
static uint64_t slurm_count(const char *name)
{
    uint64_t count = 0;
    struct error ignored;
    parse_count(slurm_variable(name), &count, &ignored);
    return count;
}

/* Slurm writes a number of MiB, but users may set the same variables to a size such as "4G". */
static uint64_t slurm_size(const char *name)
{
    uint64_t mebibytes = slurm_count(name);
    if (mebibytes > 0)
        return min_u64(mebibytes, NO_LIMIT / MIB) * MIB;
    struct amount size = {0};
    struct error ignored;
    parse_amount(slurm_variable(name), &size, &ignored);
    return size.bytes;
}

/* The variable gives the memory for each of `count` things. A size of 0 asks for all there is. */
static void lower_to_slurm_memory(struct allocation_limit *limit, const char *name, uint64_t count)
{
    uint64_t total;
    if (!__builtin_mul_overflow(slurm_size(name), count, &total) && total > 0)
        lower(limit, total, name);
}

/*
 * Slurm's own variables come second, since they hold only the request. They are often missing if
 * the job has the site's default, and count too many CPUs if it uses one thread of each core.
 */
static void lower_to_job_memory(struct allocation_limit *limit)
{
    char name[64];
    snprintf(name, sizeof name, ALLOCATED_MEMORY_VARIABLE "%s", slurm_variable("SLURM_JOB_ID"));
    uint64_t allocated = slurm_size(name);
    if (allocated > 0) {
        lower(limit, allocated, "the Slurm allocation");
        return;
    }
    lower_to_slurm_memory(limit, "SLURM_MEM_PER_NODE", 1);
    lower_to_slurm_memory(limit, "SLURM_MEM_PER_CPU", slurm_count("SLURM_CPUS_ON_NODE"));
    lower_to_slurm_memory(limit, "SLURM_MEM_PER_GPU", allocation_slurm_gpus());
}

struct allocation_name allocation_name(void)
{
    struct allocation_name name = {""};
    const char *job = slurm_variable("SLURM_JOB_ID");
    if (*job)
        snprintf(name.text, sizeof name.text, "Slurm job %s", job);
    return name;
}

uint64_t allocation_slurm_gpus(void)
{
    return slurm_count("SLURM_GPUS_ON_NODE");
}

/* The list is like "2(x3),1", which means two tasks on each of three nodes, and one on the next. */
uint64_t allocation_slurm_tasks(void)
{
    uint64_t most = 0;
    for (const char *entry = slurm_variable("SLURM_STEP_TASKS_PER_NODE"); *entry;) {
        most = max_u64(most, strtoull(entry, NULL, 10));
        entry += strcspn(entry, ",");
        entry += strspn(entry, ",");
    }
    return most;
}

/* ---- Memory ---- */

static void lower_to_cgroup_memory(struct allocation_limit *limit, const struct cgroup *cgroup)
{
    if (cgroup->is_version_2) {
        /* Above memory.high a process is not killed, but it is slowed almost to a halt. */
        static const char *const files[] = {"memory.max", "memory.high"};
        for (size_t i = 0; i < COUNT_OF(files); i++)
            lower_by_file(limit, cgroup_read(cgroup, files[i], 0, NO_LIMIT), cgroup, files[i]);
        return;
    }
    const char *file = "memory.limit_in_bytes";
    lower_by_file(limit, cgroup_read(cgroup, file, 0, NO_LIMIT), cgroup, file);
}

static void lower_to_cgroups_memory(struct allocation_limit *limit)
{
    struct cgroup cgroup;
    if (!cgroup_find(&cgroup, "memory"))
        return;
    do
        lower_to_cgroup_memory(limit, &cgroup);
    while (cgroup_ascend(&cgroup));

    /* Version 1 also tells the limit of the ancestors that are not mounted. */
    const char *file = "memory.stat";
    uint64_t inherited = cgroup_read_key(&cgroup, file, "hierarchical_memory_limit", NO_LIMIT);
    lower_by_file(limit, inherited, &cgroup, file);
}

struct allocation_limit allocation_memory(void)
{
    struct allocation_limit limit = {uv_get_total_memory(), "the machine"};
    lower_to_cgroups_memory(&limit);
    lower_to_job_memory(&limit);

    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0)
        lower(&limit, address_space.rlim_cur, "ulimit -v");
    return limit;
}

/* What a cgroup and its descendants use, less the cached files that the kernel can drop. */
static uint64_t used_memory(const struct cgroup *cgroup)
{
    bool is_v2 = cgroup->is_version_2;
    uint64_t used = cgroup_read(cgroup, is_v2 ? "memory.current" : "memory.usage_in_bytes", 0, 0);
    const char *active = is_v2 ? "active_file" : "total_active_file";
    const char *inactive = is_v2 ? "inactive_file" : "total_inactive_file";
    uint64_t cached = cgroup_read_key(cgroup, "memory.stat", active, 0) +
                      cgroup_read_key(cgroup, "memory.stat", inactive, 0);
    return used - min_u64(used, cached);
}

uint64_t allocation_free_memory(void)
{
    uint64_t least = min_u64(uv_get_free_memory(), allocation_memory().value);
    struct cgroup cgroup;
    for (bool more = cgroup_find(&cgroup, "memory"); more; more = cgroup_ascend(&cgroup)) {
        struct allocation_limit limit = {.value = NO_LIMIT};
        lower_to_cgroup_memory(&limit, &cgroup);
        if (limit.value != NO_LIMIT)
            least = min_u64(least, limit.value - min_u64(limit.value, used_memory(&cgroup)));
    }
    return least;
}

/* ---- CPUs ---- */

/* A quota is rounded down, since all of a cgroup's threads stop once they have used it up. */
static void lower_to_cgroup_quota(struct allocation_limit *limit, const struct cgroup *cgroup)
{
    const char *file = cgroup->is_version_2 ? "cpu.max" : "cpu.cfs_quota_us";
    uint64_t quota = cgroup_read(cgroup, file, 0, 0);
    uint64_t period = cgroup->is_version_2 ? cgroup_read(cgroup, file, 1, 0)
                                           : cgroup_read(cgroup, "cpu.cfs_period_us", 0, 0);
    if (quota > 0 && period > 0)
        lower_by_file(limit, max_u64(quota / period, 1), cgroup, file);
}

static void lower_to_cgroups_quota(struct allocation_limit *limit)
{
    struct cgroup cgroup;
    for (bool more = cgroup_find(&cgroup, "cpu"); more; more = cgroup_ascend(&cgroup))
        lower_to_cgroup_quota(limit, &cgroup);
}

struct allocation_limit allocation_cpus(void)
{
    struct allocation_limit limit = {(uint64_t)sysconf(_SC_NPROCESSORS_ONLN), "the machine"};

    /* The kernel keeps the mask within the cgroup's cpuset. */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        lower(&limit, CPU_COUNT(&allowed), "the affinity mask");

    lower_to_cgroups_quota(&limit);

    uint64_t allocated = slurm_count("SLURM_CPUS_ON_NODE");
    if (allocated > 0)
        lower(&limit, allocated, "SLURM_CPUS_ON_NODE");
    return limit;
}

struct allocation_cores allocation_cores(void)
{
    struct allocation_cores cores = {.count = allocation_cpus().value};
    if (sched_getaffinity(0, sizeof cores.allowed, &cores.allowed) != 0)
        CPU_ZERO(&cores.allowed);

    /* A quota that this process's mask is within may still bind it and its relatives together. */
    struct allocation_limit quota = {.value = NO_LIMIT};
    lower_to_cgroups_quota(&quota);
    cores.is_mask_only =
        quota.value == NO_LIMIT && cores.count == (uint64_t)CPU_COUNT(&cores.allowed);
    return cores;
}
