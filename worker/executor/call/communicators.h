/* Makes NCCL communicators, and keeps the latest few, since making one takes most of a second. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

#include <stdint.h>

struct runtime;

/* NCCL's ncclUniqueId. */
struct nccl_id {
    char bytes[128];
};

/* The functions of libnccl that are used. Each returns an ncclResult_t, which is 0 for success. */
struct nccl {
    int (*GetUniqueId)(struct nccl_id *id);
    int (*CommInitRank)(void **communicator, int size, struct nccl_id id, int rank);
    int (*CommAbort)(void *communicator);
    const char *(*GetErrorString)(int result);
};

struct communicator {
    uint64_t key;
    struct nccl_id id;
    void *handle;
};

/* A zeroed one is empty. */
struct communicators {
    struct nccl nccl;              /* zeroed until the library has been loaded */
    VEC(struct communicator) kept; /* oldest first */
};

struct group_place {
    uint64_t key; /* the same for all groups with the same workers in the same order */
    size_t rank, size;
};

/* Returns the group's ncclComm_t, or NULL. Every rank must call it, and it waits for them all. */
void *communicators_get(struct communicators *communicators, struct runtime *runtime,
                        uint64_t launch, struct group_place place, struct error *err);
