/* Pinned buffers, through which GPU data passes on links that carry host memory only. */
#pragma once

#include "common/device/device.h"
#include "common/list.h"

/* Large enough to copy at full speed, small enough that copying overlaps sending. */
#define STAGE_SIZE (2 * MIB)

struct stage {
    struct list node;
    struct device *gpu; /* that pinned it; any GPU may use it */
    char *data;
};

/* Keeps the stages that are not in use, since pinning takes a millisecond. */
struct staging {
    struct list idle;
    size_t idle_count;
};

void staging_init(struct staging *staging);
struct stage *staging_take(struct staging *staging, struct device *gpu, struct error *err);
void staging_give_back(struct staging *staging, struct stage *stage);

/* Call it while the devices are still open. */
void staging_free(struct staging *staging);
