/*
 * A slab is a memfd, mapped shared. Another process opens it as /proc/PID/fd/FD, so no descriptor
 * has to be passed over a socket. Copies are plain memcpy(), which leaves nothing for streams and
 * events to do.
 */
#include "common/device/cpu.h"

#include "common/os/host_memory.h"
#include "common/text/units.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Slabs ---- */

/* What this device keeps in slab_memory.handle. */
struct memfd_handle {
    pid_t owner; /* the process that created the slab */
    int fd;      /* in the owner, which keeps it open until it destroys the slab */
};

static struct memfd_handle handle_of(const struct slab_memory *slab)
{
    struct memfd_handle handle;
    memcpy(&handle, slab->handle, sizeof handle);
    return handle;
}

/* Returns a new descriptor for the slab's memfd, which the caller closes, or -1. */
static int open_slab(const struct slab_memory *slab)
{
    struct memfd_handle handle = handle_of(slab);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.owner, handle.fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool map_memfd(struct slab_memory *slab, int fd, struct error *err)
{
    slab->base = mmap(NULL, slab->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (slab->base == MAP_FAILED)
        return fail_errno(err, "cannot map a slab of %s", format_size(slab->size).text);
    madvise(slab->base, slab->size, MADV_HUGEPAGE);
    madvise(slab->base, slab->size, MADV_DONTDUMP);
    return true;
}

static bool slab_create(struct device *device, struct slab_memory *slab, struct error *err)
{
    (void)device;
    int fd = memfd_create("treadle-slab", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot create a slab");
    struct memfd_handle handle = {.owner = getpid(), .fd = fd};
    memcpy(slab->handle, &handle, sizeof handle);

    if (ftruncate(fd, (off_t)slab->size) != 0) {
        error_set_errno(err, "cannot grow a slab to %s", format_size(slab->size).text);
        close(fd);
        return false;
    }
    if (!map_memfd(slab, fd, err)) {
        close(fd);
        return false;
    }
    return true;
}

static bool slab_map(struct device *device, struct slab_memory *slab, struct error *err)
{
    (void)device;
    int fd = open_slab(slab);
    if (fd < 0)
        return fail_errno(err, "cannot open a slab of process %d", handle_of(slab).owner);
    bool ok = map_memfd(slab, fd, err);
    close(fd);
    return ok;
}

static void slab_unmap(struct device *device, struct slab_memory *slab)
{
    (void)device;
    munmap(slab->base, slab->size);
}

static void slab_destroy(struct device *device, struct slab_memory *slab)
{
    slab_unmap(device, slab);
    close(handle_of(slab).fd);
}

/* ---- Copy-on-write views ---- */

static size_t offset_in_page(const void *address)
{
    return (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
}

void *cpu_view_create(const struct slab_memory *slab, const char *data, size_t size)
{
    int fd = open_slab(slab);
    if (fd < 0)
        return NULL;

    /* A mapping must start at a page boundary, so it includes some bytes before the view. */
    size_t padding = offset_in_page(data);
    off_t offset_in_slab = data - padding - slab->base;
    char *mapping = mmap(NULL, padding + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                         fd, offset_in_slab);
    close(fd);
    return mapping == MAP_FAILED ? NULL : mapping + padding;
}

void cpu_view_destroy(void *view, size_t size)
{
    size_t padding = offset_in_page(view);
    munmap((char *)view - padding, padding + size);
}

/* ---- The other operations, most of which have nothing to do ---- */

static void *pinned_alloc(struct device *device, size_t size, struct error *err)
{
    (void)device;
    void *memory = malloc(size);
    if (!memory)
        (void)fail_memory(err);
    return memory;
}

static void pinned_free(struct device *device, void *memory)
{
    (void)device;
    free(memory);
}

static void pin_memory(struct device *device, void *memory, size_t size)
{
    (void)device, (void)memory, (void)size;
}

static void unpin_memory(struct device *device, void *memory)
{
    (void)device, (void)memory;
}

static bool copy(struct device *device, void *to, const void *from, size_t size, void *stream,
                 struct error *err)
{
    (void)device, (void)stream, (void)err;
    memcpy(to, from, size);
    return true;
}

static void *own_stream(struct device *device)
{
    (void)device;
    return NULL;
}

static bool stream_create(struct device *device, void **stream, struct error *err)
{
    (void)device, (void)err;
    *stream = NULL;
    return true;
}

static bool stream_wait(struct device *device, void *stream, struct error *err)
{
    (void)device, (void)stream, (void)err;
    return true;
}

static bool wait_for_all(struct device *device, struct error *err)
{
    (void)device, (void)err;
    return true;
}

static bool event_record(struct device *device, void **event, void *stream, struct error *err)
{
    (void)device, (void)event, (void)stream, (void)err;
    return true;
}

static enum event_state event_query(struct device *device, void *event, struct error *err)
{
    (void)device, (void)event, (void)err;
    return EVENT_DONE;
}

static void event_destroy(struct device *device, void *event)
{
    (void)device, (void)event;
}

static void bind_to_thread(struct device *device)
{
    (void)device;
}

static void close_device(struct device *device)
{
    free(device);
}

static const struct device_ops cpu_ops = {
    .close = close_device,
    .bind = bind_to_thread,
    .slab_create = slab_create,
    .slab_destroy = slab_destroy,
    .slab_map = slab_map,
    .slab_unmap = slab_unmap,
    .pinned_alloc = pinned_alloc,
    .pinned_free = pinned_free,
    .pin_memory = pin_memory,
    .unpin_memory = unpin_memory,
    .copy = copy,
    .stream_create = stream_create,
    .own_stream = own_stream,
    .stream_wait = stream_wait,
    .wait_for_all = wait_for_all,
    .event_record = event_record,
    .event_query = event_query,
    .event_destroy = event_destroy,
};

struct device *cpu_device_open(struct error *err)
{
    struct device *device = malloc(sizeof *device);
    if (!device) {
        (void)fail_memory(err);
        return NULL;
    }
    uint64_t total_bytes = host_memory_total();
    *device = (struct device){
        .ops = &cpu_ops,
        .id = "cpu",
        .model = "cpu",
        .total_bytes = total_bytes,
        .free_bytes = min_u64(total_bytes, uv_get_free_memory()),
    };
    return device;
}
