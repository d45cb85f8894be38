/* A machine has few GPUs, so a list of them is searched from the start. */
#include "scheduler/core/model/neighbours.h"

#include "common/base/must.h"
#include "proto/messages/limits.h"

void neighbours_read(struct neighbours *neighbours, const struct msg_join *join)
{
    size_t count = min_u64(min_u64(join->neighbours.count, join->distances.count), GANG_LIMIT);
    for (size_t i = 0; i < count; i++) {
        struct neighbour neighbour = {
            .device_id = must_copy_text(join->neighbours.items[i]),
            .distance = min_u64(join->distances.items[i], UNKNOWN_DISTANCE),
        };
        must(vec_push(&neighbours->list, neighbour));
    }
}

void neighbours_free(struct neighbours *neighbours)
{
    vec_each(neighbour, &neighbours->list)
        free(neighbour->device_id);
    vec_free(&neighbours->list);
}

uint64_t neighbours_distance(const struct neighbours *neighbours, const char *device_id)
{
    vec_each(neighbour, &neighbours->list)
        if (strcmp(neighbour->device_id, device_id) == 0)
            return neighbour->distance;
    return UNKNOWN_DISTANCE;
}
