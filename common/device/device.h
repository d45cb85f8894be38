/*
 * A device holds slabs of memory that another process can map, and runs work in streams. A GPU and
 * the host are the two kinds; on the host, work has ended by the time it is enqueued.
 */
#pragma once

#include "common/base/error.h"

enum {
    SLAB_HANDLE_SIZE = 64
};

/* One allocation, or another process's view of it. */
struct slab_memory {
    char *base;
    uint64_t size;
    char handle[SLAB_HANDLE_SIZE]; /* by which a process on this machine maps it */
};

struct device {
    const struct device_ops *ops;
    bool is_gpu;
    char id[48];                      /* what device_open() takes to open the same one again */
    char model[128];                  /* for people */
    uint64_t total_bytes, free_bytes; /* when it was opened */
};

enum event_state {
    EVENT_PENDING,
    EVENT_DONE,
    EVENT_BROKEN, /* and so is the device, for this process */
};

/* Streams and events are opaque. Any thread may call these. */
struct device_ops {
    void (*close)(struct device *);

    /* Makes it this thread's current device, for the sake of UCX and of plugins. */
    void (*bind)(struct device *);

    /* The caller fills in the size, and for slab_map() the handle. */
    bool (*slab_create)(struct device *, struct slab_memory *, struct error *);
    void (*slab_destroy)(struct device *, struct slab_memory *);
    bool (*slab_map)(struct device *, struct slab_memory *, struct error *);
    void (*slab_unmap)(struct device *, struct slab_memory *);

    /* Host memory that the device copies to and from at full speed. */
    void *(*pinned_alloc)(struct device *, size_t size, struct error *);
    void (*pinned_free)(struct device *, void *memory);

    /* Makes the caller's own host memory as fast, if it can. */
    void (*pin)(struct device *, void *memory, size_t size);
    void (*unpin)(struct device *, void *memory);

    /* Either side may be host memory. A pageable source may be reused as soon as it returns. */
    bool (*copy)(struct device *, void *to, const void *from, size_t size, void *stream,
                 struct error *);

    /* Its own stream, which waits for no other. */
    void *(*stream)(struct device *);
    /* Another such, which lasts as long as the process uses the device. */
    bool (*stream_create)(struct device *, void **stream, struct error *);
    bool (*stream_wait)(struct device *, void *stream, struct error *);
    /* Waits for every stream that this process has on it. */
    bool (*wait)(struct device *, struct error *);

    /* Marks the stream's present end. `*event` is created if it is NULL. */
    bool (*event_record)(struct device *, void **event, void *stream, struct error *);
    enum event_state (*event_query)(struct device *, void *event, struct error *);
    void (*event_destroy)(struct device *, void *event);

    /* GPUs only. A stamp is a dearer event, which notes when it fired. Both must have. */
    bool (*stamp_record)(struct device *, void **stamp, void *stream, struct error *);
    bool (*stamp_interval)(struct device *, void *from, void *to, uint64_t *time, struct error *);
};

/* `id` is "cpu", or the index or UUID of a GPU that CUDA sees. */
struct device *device_open(const char *id, struct error *err);

/* Accepts NULL. */
void device_close(struct device *device);

/* Copies on the device's own stream, and waits. NULL will do if both sides are host memory. */
bool device_copy_now(struct device *device, void *to, const void *from, size_t size,
                     struct error *err);

/* Some bytes of host or GPU memory, which someone else owns. */
struct region {
    char *data;
    uint64_t size;
    struct device *gpu;   /* NULL for host memory */
    void *registration;   /* of the slab around it with UCX, or NULL */
    struct device *ferry; /* for host memory: a GPU of this process that it may pass through */
};
