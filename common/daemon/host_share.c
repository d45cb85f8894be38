/*
 * A user's workers record their shares in one small file in /dev/shm. A record counts only while
 * its worker holds a lock on it, so the kernel frees the share however the worker ends.
 *
 * Each cluster has a budget of its own. A share is only a limit, which an idle cluster does not
 * use, so it should not leave another cluster without memory.
 */
#include "common/daemon/host_share.h"

#include "common/base/must.h"
#include "common/device/gpus.h"
#include "common/os/allocation.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define PLANNED_TOTAL 0.5 /* for all the workers that have planned shares */
#define GPU_TOTAL 0.4     /* less, because memory that is pinned for a GPU cannot be swapped */
#define CPU_WORKER_MOST 0.25
#define ROUNDING_ERROR 1e-9

struct record {
    uint64_t budget; /* from identify_budget() */
    double share;
    uint64_t is_planned; /* as wide as the others, so that the file has no padding */
};

/* What the running workers have taken of one budget. */
struct usage {
    double total;
    unsigned unplanned_count;
    off_t free_offset; /* of a record that no worker holds */
};

/* ---- The size of a share ---- */

/* GPUs that CUDA_VISIBLE_DEVICES hides count too, since other workers or users may have them. */
static uint64_t count_gpus(void)
{
    uint64_t accessible = gpus_count_accessible();
    uint64_t allocated = allocation_slurm_gpus();
    return allocated > 0 ? min_u64(accessible, allocated) : accessible;
}

double host_share_planned(bool is_gpu, uint64_t worker_count)
{
    if (is_gpu)
        return GPU_TOTAL / (double)max_u64(worker_count, count_gpus());
    return fmin(PLANNED_TOTAL / (double)worker_count, CPU_WORKER_MOST);
}

/* Returns 0 if nothing says how many workers will start. */
static uint64_t count_planned_workers(const struct settings *settings)
{
    if (settings->workers_per_host == 0 && allocation_slurm_tasks() > 1)
        return allocation_slurm_tasks();
    return settings->workers_per_host;
}

uint64_t host_share_count_workers(const struct settings *settings, bool is_gpu)
{
    uint64_t count = count_planned_workers(settings);
    if (count == 0 && is_gpu)
        count = count_gpus();
    return max_u64(count, 1);
}

/* Returns the share that a worker asks for, which is planned if it can tell how many will start. */
static struct record make_request(const struct settings *settings, bool is_gpu)
{
    uint64_t count = count_planned_workers(settings);
    return (struct record){
        .share = host_share_planned(is_gpu, max_u64(count, 1)),
        .is_planned = is_gpu || count > 0,
    };
}

/*
 * The first worker without a plan may have half of what is left, the second a third, and so on.
 * Such shares shrink far more slowly than if each took half.
 */
static struct record fit_request(struct record request, const struct usage *usage)
{
    if (request.is_planned && usage->total + request.share <= PLANNED_TOTAL + ROUNDING_ERROR)
        return request;
    double left = HOST_SHARE_BUDGET - usage->total;
    request.share = fmin(request.share, left / (usage->unplanned_count + 2));
    request.is_planned = false;
    return request;
}

/* ---- Which workers share a budget ---- */

/*
 * Like realpath(), but the end of the path need not exist yet, since workers may start before their
 * scheduler. The caller frees the result.
 */
static char *resolve_path(const char *path)
{
    char *whole = must_format("%s%s", *path == '/' ? "" : "./", path);
    char *resolved = NULL;
    for (size_t length = strlen(whole); !resolved && length > 0; length--) {
        if (whole[length] != '/' && whole[length] != '\0')
            continue;
        char *start = must_format("%.*s", (int)length, whole);
        char folder[PATH_MAX];
        if (realpath(start, folder))
            resolved = must_format("%s%s", strcmp(folder, "/") == 0 ? "" : folder, whole + length);
        free(start);
    }
    free(whole);
    return resolved ? resolved : must_copy_text(path);
}

/* Two Slurm jobs may bring workers to one cluster and one host, and each has memory of its own. */
static uint64_t identify_budget(const struct settings *settings)
{
    char *cluster_file = resolve_path(settings->cluster_file);
    uint64_t hash = XXH3_64bits(cluster_file, strlen(cluster_file));
    free(cluster_file);

    static const char *const variables[] = {"SLURM_JOB_ID", "SLURMD_NODENAME"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            hash = XXH3_64bits_withSeed(value, strlen(value), hash);
    }
    return hash;
}

/* ---- The file ---- */

/* Returns a descriptor, or -1. */
static int open_records(struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "/dev/shm/treadle-shares-%u", geteuid());
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        error_set_errno(err, "cannot open %s", path);
        return -1;
    }
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid())
        return fd;
    error_set(err, TREADLE_SYSTEM, "%s belongs to another user", path);
    close(fd);
    return -1;
}

static struct flock lock_for_record(off_t offset)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = sizeof(struct record)};
}

static bool is_record_held(int fd, off_t offset)
{
    struct flock lock = lock_for_record(offset);
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static struct usage read_usage(int fd, uint64_t budget)
{
    struct usage usage = {.free_offset = -1};
    struct record record;
    off_t offset = 0;
    for (; pread(fd, &record, sizeof record, offset) == sizeof record; offset += sizeof record) {
        if (!is_record_held(fd, offset)) {
            usage.free_offset = offset;
        } else if (record.budget == budget) {
            usage.total += record.share;
            usage.unplanned_count += !record.is_planned;
        }
    }
    if (usage.free_offset < 0)
        usage.free_offset = offset;
    return usage;
}

/* Cuts `record` down to what is left, and adds it. A lock on the whole file makes that one step. */
static bool add_record(int fd, struct record *record, struct error *err)
{
    if (flock(fd, LOCK_EX) < 0)
        return fail_errno(err, "cannot lock the workers' shares in /dev/shm");
    struct usage usage = read_usage(fd, record->budget);
    *record = fit_request(*record, &usage);
    struct flock lock = lock_for_record(usage.free_offset);
    if (pwrite(fd, record, sizeof *record, usage.free_offset) != sizeof *record ||
        fcntl(fd, F_SETLK, &lock) < 0 || flock(fd, LOCK_UN) < 0)
        return fail_errno(err, "cannot record a share in /dev/shm");
    return true;
}

/* On success the descriptor stays open for good, because closing it would release the record. */
static bool reserve(struct record *record, struct error *err)
{
    int fd = open_records(err);
    if (fd < 0)
        return false;
    if (add_record(fd, record, err))
        return true;
    close(fd);
    return false;
}

double host_share_reserve(const struct settings *settings, bool is_gpu, const struct logger *log)
{
    struct record record = make_request(settings, is_gpu);
    record.budget = identify_budget(settings);
    double requested = record.share;
    struct error err;
    if (!reserve(&record, &err))
        log_warning(log, "%s, so this worker's limits ignore the host's other workers",
                    err.message);
    if (record.share < requested)
        log_info(log,
                 "earlier workers leave this one %.2g%% of the host; for equal shares, set "
                 "workers-per-host for them all",
                 100 * record.share);
    return record.share;
}

bool host_share_check(struct error *err)
{
    int fd = open_records(err);
    if (fd < 0)
        return false;
    close(fd);
    return true;
}
