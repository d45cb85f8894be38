/*
 * Where spilled buffers lie: a range of host memory that is pinned as it comes into use, and one
 * sparse file. The file has no name, so nothing is left of it however the worker ends.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/core/core.h"

#include <limits.h>
#include <pthread.h>

struct spill_store {
    struct device *device;
    uint64_t host_limit, disk_limit;
    char folder[PATH_MAX];
    int fd; /* -1 if the disk limit is 0 */
    char *host;
    bool *is_pinned; /* for each segment of `host` */
    pthread_mutex_t pinning;
    size_t mapping_count;
};

/* What one thread needs in order to copy. A zeroed one is ready for use. */
struct spill_tools {
    void *stream;
    char *bounce;
};

/* Settles the limits. `log` hears if the default folder cannot be used. */
bool spill_store_open(struct spill_store *store, const struct settings *settings,
                      struct device *device, const struct logger *log, struct error *err);
void spill_store_close(struct spill_store *store);

/* Gives all the host memory back to the system. No move may be using it. */
void spill_store_release_host(struct spill_store *store);

void spill_tools_free(const struct spill_store *store, struct spill_tools *tools);

/* These two block, and any thread may call them. `pool` is the move's address there, if any. */
bool spill_store_move(struct spill_store *store, struct spill_tools *tools, const struct move *move,
                      char *pool, struct error *err);
bool spill_store_verify(struct spill_store *store, struct spill_tools *tools, const struct pin *pin,
                        struct error *err);

/* The address of what a pin holds in host memory or on disk, until spill_store_unmap(). */
char *spill_store_map(struct spill_store *store, const struct pin *pin, struct error *err);
void spill_store_unmap(struct spill_store *store, const struct pin *pin, char *address);
