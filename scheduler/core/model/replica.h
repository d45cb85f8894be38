/*
 * A replica is one worker's copy of a buffer. Its record exists from the moment that the worker is
 * meant to get the buffer. data/replicas.h adds and removes replicas.
 */
#pragma once

#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

struct replica {
    struct buffer *buffer;
    struct worker *worker;
    struct list buffer_entry; /* in buffer->replicas if it is present; else in buffer->spread */
    struct list worker_entry; /* in worker->replicas */
    uint32_t source;          /* the id of the worker that it is being fetched from, or 0 */
    uint32_t serving;         /* how many other replicas are being fetched from this one */
    bool is_present;          /* the worker has the bytes */
    bool is_made_on_host;     /* by a CPU task beside a GPU, so it is not in the pool */
    bool awaits_echo; /* its upload is asked for only once the worker has answered an `echo` */
};

/* How much of the replica a GPU worker keeps in host memory, if there is room. */
static inline uint64_t replica_host_bytes(const struct replica *replica)
{
    const struct buffer *buffer = replica->buffer;
    return replica->is_made_on_host ? buffer_pool_bytes(buffer) : buffer_host_bytes(buffer);
}

/* Returns the worker's replica of the buffer, whether or not that is present yet; or NULL. */
static inline struct replica *replica_on(const struct buffer *buffer, const struct worker *worker)
{
    if (buffer->origin && buffer->origin->worker == worker)
        return buffer->origin;
    return map_get(&worker->copies, buffer_id(buffer));
}

/*
 * Returns the present replica that is best to fetch from, which is on a connected worker if any is.
 * Returns NULL if no replica is present.
 */
static inline struct replica *replica_best_source(const struct buffer *buffer)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry)
        if (!worker_is_away(replica->worker))
            return replica;
    return list_first(&buffer->replicas, struct replica, buffer_entry);
}
