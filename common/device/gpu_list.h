/* Describes a list of GPUs, and finds a GPU in it by the index or UUID that a user has typed. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

#define GPU_VISIBILITY_VARIABLE "CUDA_VISIBLE_DEVICES"

enum {
    GPU_ID_SIZE = 48
};

/* A whole GPU, or a MIG instance, which is an isolated slice of a GPU. */
struct gpu_info {
    char id[GPU_ID_SIZE];    /* "GPU-<uuid>" or "MIG-<uuid>" */
    char board[GPU_ID_SIZE]; /* the id of the physical GPU; for a whole GPU, the same as `id` */
    char model[96];
    uint64_t total_bytes; /* 0 if unknown */
};

/* Its owner frees it with vec_free(). The functions below return pointers into the list. */
typedef VEC(struct gpu_info) gpu_list;

static inline bool gpu_is_mig(const struct gpu_info *gpu)
{
    return strcmp(gpu->id, gpu->board) != 0;
}

/* Returns the GPU whose id starts with `prefix`, ignoring case. NULL unless exactly one does. */
const struct gpu_info *gpu_list_match_uuid(const gpu_list *gpus, const char *prefix);

/* If `id` is a number, returns the GPU at that index, or NULL. Otherwise matches `id` as a UUID. */
const struct gpu_info *gpu_list_match(const gpu_list *gpus, const char *id);

/*
 * Like gpu_list_match(), for a list of the visible GPUs. If no GPU matches, it fails with
 * TREADLE_NOT_FOUND and a message that tells the user what there is to choose from.
 */
const struct gpu_info *gpu_list_find(const gpu_list *gpus, const char *id, struct error *err);
