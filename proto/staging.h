/* Buffers through which data passes, when a link cannot or must not touch it where it lies. */
#pragma once

#include "common/device/device.h"
#include "common/list.h"

/* Large enough to copy at full speed, small enough that copying overlaps sending. */
#define STAGE_SIZE (2 * MIB)

struct stage {
    struct list node;
    struct device *gpu; /* that pinned it; any GPU may use it. NULL if it is not pinned */
    char *data;
};

/* Keeps the stages that are not in use, since pinning takes a millisecond. */
struct staging {
    struct list idle[2]; /* plain, then pinned */
    size_t idle_count;
};

void staging_init(struct staging *staging);
/* With a `gpu`, the stage is pinned. */
struct stage *staging_take(struct staging *staging, struct device *gpu, struct error *err);
void staging_give_back(struct staging *staging, struct stage *stage);

/* Copies now. `gpu` is the one that has either side, or NULL. */
bool staging_copy(struct device *gpu, void *to, const void *from, size_t size, struct error *err);

/* Call it while the devices are still open. */
void staging_free(struct staging *staging);
