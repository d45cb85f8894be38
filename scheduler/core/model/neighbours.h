/* How far a worker's GPU is from the other GPUs of its machine, as its `join` has said. */
#pragma once

#include "common/base/vec.h"
#include "proto/codec/message.h"

/* Distances only rank links. This is that of a GPU of which nothing is known, and the greatest. */
enum {
    UNKNOWN_DISTANCE = 255
};

struct neighbour {
    char *device_id;
    uint64_t distance;
};

/* A zeroed one is empty. */
struct neighbours {
    VEC(struct neighbour) list;
};

/* Fills empty `neighbours`. It takes at most GANG_LIMIT, and none that lacks a distance. */
void neighbours_read(struct neighbours *neighbours, const struct msg_join *join);

void neighbours_free(struct neighbours *neighbours);

uint64_t neighbours_distance(const struct neighbours *neighbours, const char *device_id);
