#include "worker/driver/spill_store.h"

#include "common/base/must.h"
#include "common/device/cpu.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

/* Pinning takes about a millisecond for each 2 MB, so it is done only as far as is needed. */
#define SEGMENT_SIZE (32 * MIB)

/* Half of what Linux allows a process, since malloc() and UCX must still get theirs. */
#define MAPPING_LIMIT 32768

static size_t segment_count(const struct spill_store *store)
{
    return round_up(store->host_limit, SEGMENT_SIZE) / SEGMENT_SIZE;
}

/* ---- Opening and closing ---- */

static bool open_host(struct spill_store *store, struct amount limit, struct error *err)
{
    uint64_t total = host_memory_total();
    store->host_limit = limit.bytes != LIMIT_AUTO ? amount_of(limit, total)
                        : store->device->is_gpu   ? total / 10
                                                  : 0;
    if (store->host_limit > total)
        return fail(err, TREADLE_INVALID,
                    "the host limit, %s, is more than the %s that the host has",
                    format_size(store->host_limit).text, format_size(total).text);
    if (store->host_limit == 0)
        return true;

    size_t size = segment_count(store) * SEGMENT_SIZE;
    char *host = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (host == MAP_FAILED)
        return fail_errno(err, "cannot reserve %s of host memory", format_size(size).text);
    madvise(host, size, MADV_HUGEPAGE);
    madvise(host, size, MADV_DONTFORK);
    store->host = host;
    store->is_pinned = must_alloc(segment_count(store));
    return true;
}

static bool open_disk(struct spill_store *store, struct amount limit, struct error *err)
{
    char path[PATH_MAX + 32];
    struct statvfs disk;
    snprintf(path, sizeof path, "%s/treadle-spill-XXXXXX", store->folder);
    store->fd = mkostemp(path, O_CLOEXEC);
    if (store->fd < 0 || unlink(path) < 0 || fstatvfs(store->fd, &disk) < 0)
        return fail_errno(err, "cannot spill to %s", store->folder);
    store->disk_limit = limit.bytes == LIMIT_AUTO ? disk.f_bavail * disk.f_frsize / 2
                                                  : amount_of(limit, disk.f_blocks * disk.f_frsize);
    return true;
}

bool spill_store_open(struct spill_store *store, const struct settings *settings,
                      struct device *device, const struct logger *log, struct error *err)
{
    *store = (struct spill_store){.device = device, .fd = -1, .pinning = PTHREAD_MUTEX_INITIALIZER};
    const char *temporary = getenv("TMPDIR");
    snprintf(store->folder, sizeof store->folder, "%s",
             *settings->spill_dir      ? settings->spill_dir
             : temporary && *temporary ? temporary
                                       : "/var/tmp");
    if (!open_host(store, settings->host_limit, err))
        return false;
    if (amount_of(settings->disk_limit, GIB) == 0 || open_disk(store, settings->disk_limit, err))
        return true;
    if (*settings->spill_dir || settings->disk_limit.bytes != LIMIT_AUTO)
        return false;
    log_warning(log, "%s; set spill-dir to use the disk", err->message);
    return true;
}

void spill_store_release_host(struct spill_store *store)
{
    for (size_t i = 0; store->host && i < segment_count(store); i++) {
        if (store->is_pinned[i]) {
            store->device->ops->unpin(store->device, store->host + i * SEGMENT_SIZE);
            madvise(store->host + i * SEGMENT_SIZE, SEGMENT_SIZE, MADV_DONTNEED);
        }
        store->is_pinned[i] = false;
    }
}

void spill_store_close(struct spill_store *store)
{
    spill_store_release_host(store);
    if (store->host)
        munmap(store->host, segment_count(store) * SEGMENT_SIZE);
    if (store->fd >= 0)
        close(store->fd);
    free(store->is_pinned);
}

/* ---- Tools ---- */

static bool prepare(const struct spill_store *store, struct spill_tools *tools, struct error *err)
{
    struct device *device = store->device;
    return tools->bounce ||
           (device->ops->stream_create(device, &tools->stream, err) &&
            (tools->bounce = device->ops->pinned_alloc(device, CHECKSUM_GRAIN, err)));
}

void spill_tools_free(const struct spill_store *store, struct spill_tools *tools)
{
    if (tools->bounce)
        store->device->ops->pinned_free(store->device, tools->bounce);
}

static bool copy_now(const struct spill_store *store, const struct spill_tools *tools, void *to,
                     const void *from, size_t size, struct error *err)
{
    struct device *device = store->device;
    return device->ops->copy(device, to, from, size, tools->stream, err) &&
           device->ops->stream_wait(device, tools->stream, err);
}

/* ---- Host memory ---- */

static void pin_segment(struct spill_store *store, size_t index)
{
    pthread_mutex_lock(&store->pinning);
    if (!store->is_pinned[index])
        store->device->ops->pin(store->device, store->host + index * SEGMENT_SIZE, SEGMENT_SIZE);
    store->is_pinned[index] = true;
    pthread_mutex_unlock(&store->pinning);
}

/* CUDA refuses a copy that spans two ranges which were pinned apart. */
static bool copy_with_host(struct spill_store *store, const struct spill_tools *tools,
                           struct extent host, char *pool, bool is_to_host, struct error *err)
{
    for (uint64_t done = 0, size; done < host.size; done += size) {
        uint64_t offset = host.offset + done;
        size = min_u64(host.size - done, SEGMENT_SIZE - offset % SEGMENT_SIZE);
        pin_segment(store, offset / SEGMENT_SIZE);
        char *ends[] = {store->host + offset, pool + done};
        if (!copy_now(store, tools, ends[!is_to_host], ends[is_to_host], size, err))
            return false;
    }
    return true;
}

/* ---- The disk, a checksum's part at a time ---- */

static size_t part_size(struct extent disk, size_t part)
{
    return min_u64(disk.size - part * CHECKSUM_GRAIN, CHECKSUM_GRAIN);
}

static bool write_part(const struct spill_store *store, struct extent disk, size_t part,
                       const char *data, struct error *err)
{
    size_t size = part_size(disk, part);
    disk.checksums[part] = XXH3_64bits(data, size);
    for (size_t done = 0; done < size;) {
        off_t offset = (off_t)(disk.offset + part * CHECKSUM_GRAIN + done);
        ssize_t count = pwrite(store->fd, data + done, size - done, offset);
        if (count < 0 && errno != EINTR)
            return fail_errno(err, "cannot spill to %s", store->folder);
        done += count > 0 ? count : 0;
    }
    return true;
}

static bool read_part(const struct spill_store *store, struct extent disk, size_t part, char *data,
                      struct error *err)
{
    size_t size = part_size(disk, part);
    ssize_t count = pread(store->fd, data, size, (off_t)(disk.offset + part * CHECKSUM_GRAIN));
    if (count < 0)
        return fail_errno(err, "cannot read what was spilled to %s", store->folder);
    return ((size_t)count == size && XXH3_64bits(data, size) == disk.checksums[part]) ||
           fail(err, TREADLE_LOST, "what was spilled to %s no longer matches its checksum",
                store->folder);
}

static bool copy_with_disk(const struct spill_store *store, const struct spill_tools *tools,
                           const struct move *move, char *memory, bool is_on_gpu, struct error *err)
{
    bool is_to_disk = move->to.medium == ON_DISK;
    struct extent disk = is_to_disk ? move->to : move->from;
    bool ok = true;
    for (size_t part = 0; ok && part < checksum_count(disk.size); part++) {
        char *place = memory + part * CHECKSUM_GRAIN;
        char *data = is_on_gpu ? tools->bounce : place;
        size_t size = part_size(disk, part);
        if (is_to_disk)
            ok = (!is_on_gpu || copy_now(store, tools, data, place, size, err)) &&
                 write_part(store, disk, part, data, err);
        else
            ok = read_part(store, disk, part, data, err) &&
                 (!is_on_gpu || copy_now(store, tools, place, data, size, err));
    }
    return ok;
}

bool spill_store_move(struct spill_store *store, struct spill_tools *tools, const struct move *move,
                      char *pool, struct error *err)
{
    if (move->to.medium == NOWHERE) { /* where this is not supported, the space is only reused */
        fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)move->from.offset,
                  (off_t)move->from.size);
        return true;
    }
    if (!prepare(store, tools, err))
        return false;
    if (!pool)
        return copy_with_disk(store, tools, move, store->host + move->from.offset, false, err);
    if (move->to.medium == ON_DISK || move->from.medium == ON_DISK)
        return copy_with_disk(store, tools, move, pool, store->device->is_gpu, err);
    bool is_to_host = move->to.medium == IN_HOST;
    return copy_with_host(store, tools, is_to_host ? move->to : move->from, pool, is_to_host, err);
}

bool spill_store_verify(struct spill_store *store, struct spill_tools *tools, const struct pin *pin,
                        struct error *err)
{
    uint64_t start = pin->offset - pin->whole.offset;
    bool ok = prepare(store, tools, err);
    for (size_t part = start / CHECKSUM_GRAIN; ok && part < checksum_count(start + pin->size);
         part++)
        ok = read_part(store, pin->whole, part, tools->bounce, err);
    return ok;
}

/* ---- Mapping, for peers ---- */

static uint64_t slack_of(const struct pin *pin)
{
    return pin->offset % (uint64_t)getpagesize();
}

/* Private and writable, though nobody writes it, since a NIC may not register it otherwise. */
char *spill_store_map(struct spill_store *store, const struct pin *pin, struct error *err)
{
    if (pin->whole.medium == IN_HOST)
        return store->host + pin->offset;
    char *pages = MAP_FAILED;
    errno = ENOMEM;
    if (store->mapping_count < MAPPING_LIMIT)
        pages = mmap(NULL, slack_of(pin) + pin->size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_NORESERVE, store->fd, (off_t)(pin->offset - slack_of(pin)));
    if (pages == MAP_FAILED) {
        error_set_errno(err, "cannot map what was spilled to %s", store->folder);
        return NULL;
    }
    store->mapping_count++;
    return pages + slack_of(pin);
}

void spill_store_unmap(struct spill_store *store, const struct pin *pin, char *address)
{
    if (pin->whole.medium == ON_DISK && address) {
        munmap(address - slack_of(pin), slack_of(pin) + pin->size);
        store->mapping_count--;
    }
}
