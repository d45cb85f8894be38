#include "common/device/cpu.h"

#include "common/text/units.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

/* Another process opens the slab through /proc, so no descriptor has to be passed. */
struct handle {
    pid_t owner;
    int fd;
};

static struct handle handle_of(const struct slab_memory *slab)
{
    struct handle handle;
    memcpy(&handle, slab->handle, sizeof handle);
    return handle;
}

static bool map(struct slab_memory *slab, int fd, struct error *err)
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
    struct handle handle = {getpid(), memfd_create("treadle-slab", MFD_CLOEXEC)};
    if (handle.fd < 0)
        return fail_errno(err, "cannot create a slab");
    memcpy(slab->handle, &handle, sizeof handle);

    bool ok = ftruncate(handle.fd, (off_t)slab->size) == 0
                  ? map(slab, handle.fd, err)
                  : fail_errno(err, "cannot grow a slab to %s", format_size(slab->size).text);
    if (!ok)
        close(handle.fd);
    return ok;
}

static int open_slab(const struct slab_memory *slab)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle_of(slab).owner, handle_of(slab).fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool slab_map(struct device *device, struct slab_memory *slab, struct error *err)
{
    (void)device;
    int fd = open_slab(slab);
    if (fd < 0)
        return fail_errno(err, "cannot open a slab of process %d", handle_of(slab).owner);
    bool ok = map(slab, fd, err);
    close(fd);
    return ok;
}

static size_t place_in_page(const void *address)
{
    return (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
}

void *cpu_view_create(const struct slab_memory *slab, const char *data, size_t size)
{
    int fd = open_slab(slab);
    if (fd < 0)
        return NULL;
    size_t lead = place_in_page(data);
    char *pages = mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd,
                       data - lead - slab->base);
    close(fd);
    return pages == MAP_FAILED ? NULL : pages + lead;
}

void cpu_view_destroy(void *view, size_t size)
{
    size_t lead = place_in_page(view);
    munmap((char *)view - lead, lead + size);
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

static void *pinned_alloc(struct device *device, size_t size, struct error *err)
{
    (void)device;
    void *memory = malloc(size);
    if (!memory)
        (void)fail_memory(err);
    return memory;
}

static void free_with_device(struct device *device, void *memory)
{
    (void)device;
    free(memory);
}

static void pin(struct device *device, void *memory, size_t size)
{
    (void)device, (void)memory, (void)size;
}

static void unpin(struct device *device, void *memory)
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

static void *no_stream(struct device *device)
{
    (void)device;
    return NULL;
}

static bool stream_create(struct device *device, void **stream, struct error *err)
{
    (void)err;
    *stream = no_stream(device);
    return true;
}

static bool stream_wait(struct device *device, void *stream, struct error *err)
{
    (void)device, (void)stream, (void)err;
    return true;
}

static bool wait_for_all(struct device *device, struct error *err)
{
    return stream_wait(device, NULL, err);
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

static void bind_nothing(struct device *device)
{
    (void)device;
}

static void close_device(struct device *device)
{
    free(device);
}

static const struct device_ops host_ops = {
    .close = close_device,
    .bind = bind_nothing,
    .slab_create = slab_create,
    .slab_destroy = slab_destroy,
    .slab_map = slab_map,
    .slab_unmap = slab_unmap,
    .pinned_alloc = pinned_alloc,
    .pinned_free = free_with_device,
    .pin = pin,
    .unpin = unpin,
    .copy = copy,
    .stream_create = stream_create,
    .stream = no_stream,
    .stream_wait = stream_wait,
    .wait = wait_for_all,
    .event_record = event_record,
    .event_query = event_query,
    .event_destroy = free_with_device,
};

uint64_t host_memory_total(void)
{
    uint64_t allowed = uv_get_constrained_memory();
    return min_u64(uv_get_total_memory(), allowed > 0 ? allowed : UINT64_MAX);
}

struct device *cpu_device_open(struct error *err)
{
    struct device *device = malloc(sizeof *device);
    if (!device) {
        (void)fail_memory(err);
        return NULL;
    }
    uint64_t total = host_memory_total();
    *device = (struct device){
        .ops = &host_ops,
        .id = "cpu",
        .model = "cpu",
        .total_bytes = total,
        .free_bytes = min_u64(total, uv_get_free_memory()),
    };
    return device;
}
