/*
 * A worker's share of host memory goes to its pool if it is a `cpu` worker, and otherwise to its
 * host limit. A spill folder that is in memory is paid for out of the same share.
 */
#include "common/daemon/host_limits.h"

#include "common/os/allocation.h"
#include "common/text/units.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* ---- The folder ---- */

struct folder {
    const char *path;
    int error; /* why files cannot be created there, as an errno; 0 if they can */
    bool is_in_memory;
    uint64_t total_bytes, free_bytes;
};

static struct folder examine_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return (struct folder){.path = path, .error = ENOTDIR};
    struct statfs system;
    if (access(path, W_OK | X_OK) < 0 || statfs(path, &system) < 0)
        return (struct folder){.path = path, .error = errno};
    return (struct folder){
        .path = path,
        .is_in_memory = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC,
        .total_bytes = system.f_blocks * system.f_frsize,
        .free_bytes = system.f_bavail * system.f_frsize,
    };
}

/* The default is the first of the usual folders that is on a disk, or else the first that works. */
static struct folder choose_folder(const struct settings *settings)
{
    if (*settings->spill_dir)
        return examine_folder(settings->spill_dir);
    const char *temporary = getenv("TMPDIR");
    const char *const candidates[] = {temporary ? temporary : "", "/var/tmp", "/tmp"};
    struct folder fallback = {.error = ENOENT};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        struct folder folder = examine_folder(candidates[i]);
        if (!folder.error && !folder.is_in_memory)
            return folder;
        if (fallback.error)
            fallback = folder;
    }
    return fallback;
}

/* ---- The limits that the user has set. Those that are left to the default stay 0. ---- */

static bool is_auto(struct amount setting)
{
    return setting.bytes == LIMIT_AUTO;
}

static bool set_memory_limit(uint64_t *limit, const char *name, struct amount setting,
                             const struct allocation_limit *memory, struct error *err)
{
    *limit = is_auto(setting) ? 0 : amount_of(setting, memory->value);
    if (*limit > memory->value)
        return fail(err, TREADLE_INVALID,
                    "the %s, %s, is more than the %s of host memory that %s allows", name,
                    format_size(*limit).text, format_size(memory->value).text, memory->source);
    return true;
}

static bool set_disk_limit(uint64_t *limit, const struct settings *settings,
                           const struct folder *folder, struct error *err)
{
    struct amount setting = settings->disk_limit;

    /* A limit of 0 bytes, or of 0%, is 0 on a disk of any size. */
    bool is_off = amount_of(setting, GIB) == 0;
    bool is_required = !is_off && (*settings->spill_dir || !is_auto(setting));
    if (folder->error && is_required) {
        errno = folder->error;
        return fail_errno(err, "cannot spill to %s", folder->path);
    }
    *limit = is_auto(setting) ? 0 : amount_of(setting, folder->total_bytes);
    return true;
}

/* ---- The defaults ---- */

static uint64_t part_of(uint64_t bytes, double share)
{
    return (uint64_t)(share * (double)bytes);
}

/* Moving bytes from memory to a folder in memory frees none, so the folder gets what is left. */
static uint64_t default_disk_limit(const struct host_limits *limits, const struct folder *folder,
                                   double share, uint64_t memory_share)
{
    uint64_t disk_share = part_of(folder->free_bytes, share);
    if (!folder->is_in_memory)
        return disk_share;
    uint64_t left = memory_share - min_u64(memory_share, host_limits_memory(limits));
    bool has_size = folder->total_bytes > 0; /* ramfs has none, and tmpfs need not */
    return has_size ? min_u64(left, disk_share) : left;
}

bool host_limits_choose(struct host_limits *limits, const struct settings *settings, bool is_gpu,
                        double share, struct error *err)
{
    struct allocation_limit memory = allocation_memory();
    struct folder folder = choose_folder(settings);
    *limits = (struct host_limits){.is_spill_dir_in_memory = folder.is_in_memory};
    snprintf(limits->spill_dir, sizeof limits->spill_dir, "%s", folder.path);

    struct amount pool = is_gpu ? (struct amount){0} : settings->memory_limit;
    if (!set_memory_limit(&limits->cpu_pool_limit, "memory limit", pool, &memory, err) ||
        !set_memory_limit(&limits->host_limit, "host limit", settings->host_limit, &memory, err) ||
        !set_disk_limit(&limits->disk_limit, settings, &folder, err))
        return false;

    /* A worker needs memory to run tasks at all, so a disk limit may cost it only half. */
    uint64_t memory_share = part_of(memory.value, share);
    uint64_t for_folder = folder.is_in_memory ? min_u64(limits->disk_limit, memory_share / 2) : 0;
    if (is_gpu && is_auto(settings->host_limit))
        limits->host_limit = memory_share - for_folder;
    if (!is_gpu && limits->cpu_pool_limit == 0)
        limits->cpu_pool_limit = memory_share - for_folder;
    if (is_auto(settings->disk_limit))
        limits->disk_limit = default_disk_limit(limits, &folder, share, memory_share);
    return true;
}

uint64_t host_limits_memory(const struct host_limits *limits)
{
    uint64_t in_folder = limits->is_spill_dir_in_memory ? limits->disk_limit : 0;
    return limits->cpu_pool_limit + limits->host_limit + in_folder;
}

/* ---- What tasks may ask for ---- */

/*
 * The part of the host's RAM that tasks may ask for by default. The rest is for the daemons. Pools
 * are not subtracted: their limits come to half of the host, but an idle pool takes nothing.
 */
#define TASK_MEMORY_FRACTION 0.95

uint64_t host_limits_task_memory(const struct settings *settings)
{
    uint64_t memory = allocation_memory().value;
    uint64_t requested = amount_of(settings->host_memory, memory);
    return requested > 0 ? requested : part_of(memory, TASK_MEMORY_FRACTION);
}

uint64_t host_limits_task_cpus(const struct settings *settings)
{
    return settings->host_cpus > 0 ? settings->host_cpus : allocation_cpus().value;
}
