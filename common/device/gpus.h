/* Which GPUs this process may use. Finding out creates no CUDA context, and takes no GPU memory. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum {
    GPU_ID_SIZE = 48
};

/* A GPU, or a MIG instance. */
struct gpu_info {
    char id[GPU_ID_SIZE];    /* "GPU-<uuid>" or "MIG-<uuid>" */
    char board[GPU_ID_SIZE]; /* the GPU that it is, or is part of */
    char model[96];
    uint64_t total_bytes; /* 0 if unknown */
};

/* The caller frees it with vec_free(). */
typedef VEC(struct gpu_info) gpu_list;

static inline bool gpu_is_mig(const struct gpu_info *gpu)
{
    return strcmp(gpu->id, gpu->board) != 0;
}

/*
 * Lists those that CUDA_VISIBLE_DEVICES allows, in its order. A GPU in MIG mode stands for its
 * instances. A machine without a driver has none; a driver that is there and broken is an error.
 */
bool gpus_visible(gpu_list *gpus, struct error *err);

/* `id` is an index in the list, a UUID, or enough of one. TREADLE_NOT_FOUND says what there is. */
const struct gpu_info *gpus_find(const gpu_list *gpus, const char *id, struct error *err);

/*
 * Has CUDA, when it starts in this process or a child, see `chosen` and the peers that it can share
 * memory with. CUDA sees one MIG instance and nothing else, so this may set CUDA_VISIBLE_DEVICES.
 */
bool gpus_expose(const gpu_list *gpus, const struct gpu_info *chosen, struct error *err);
