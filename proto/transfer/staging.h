/* Buffers through which data passes, when a link cannot or must not touch it where it lies. */
#pragma once

#include "common/base/list.h"
#include "common/device/device.h"

/* Large enough to copy at full speed, small enough that copying overlaps sending. */
#define STAGE_SIZE (2 * MIB)
#define GPU_STAGE_SIZE (16 * MIB)

enum stage_kind {
    STAGE_PLAIN,
    STAGE_PINNED, /* any GPU may use it */
    STAGE_ON_GPU,
    STAGE_KIND_COUNT
};

struct stage {
    struct list node;
    enum stage_kind kind;
    struct device *gpu; /* that allocated it, unless it is plain */
    struct slab_memory memory;
};

/* Keeps the stages that are not in use, since pinning or mapping one takes a millisecond. */
struct staging {
    struct list idle[STAGE_KIND_COUNT];
    size_t idle_count;
    bool gpu_is_full; /* a stage on one has been refused */
};

static inline uint64_t stage_size(enum stage_kind kind)
{
    return kind == STAGE_ON_GPU ? GPU_STAGE_SIZE : STAGE_SIZE;
}

void staging_init(struct staging *staging);
struct stage *staging_take(struct staging *staging, enum stage_kind kind, struct device *gpu,
                           struct error *err);
void staging_give_back(struct staging *staging, struct stage *stage);

/* Call it while the devices are still open. */
void staging_free(struct staging *staging);
