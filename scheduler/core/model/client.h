/*
 * A client is a peer that submits tasks. It chooses the ids of its own functions, tasks and
 * requests, so that submitting never waits for the scheduler.
 */
#pragma once

#include "common/base/tree.h"
#include "common/config/settings.h"
#include "proto/codec/code.h"
#include "scheduler/core/model/family.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/processor.h"

struct client {
    struct peer peer;
    struct list leaving_entry; /* in membership's list, once it has left */
    struct family_member family;
    uint64_t last_id;       /* the highest that it has used */
    uint64_t arrival_entry; /* the journal's entry that records its arrival */

    struct list tasks;  /* every task of its that still has a record */
    void *task_classes; /* a search tree; a root has those of its whole family */
    struct map aliases; /* the buffers that it has looked up by name, by its own ids for them */
    struct map copies;  /* the puts of which it keeps a copy, by id */
    struct map lock_requests; /* by id */
    uint64_t last_detailed;   /* the last failed task whose details it has been sent */

    /* A restarted scheduler has gone on without it, and it has not sent `caught_up` since. */
    bool has_missed_recovery;

    /* Kept by function.h */
    struct list functions;
    VEC(struct code *) codes;
    struct bytes partial_code; /* the pieces so far of the code that it is sending */

    /* Kept by fair_share.h, in a root for its whole family */
    uint64_t usage[PROCESSOR_COUNT]; /* the time that it has been charged */
    size_t open_count;               /* of its tasks */
    bool has_accounts;               /* it has had a task, and so has been given its first usage */

    /* Kept by lane.h */
    struct list lane_groups[PROCESSOR_COUNT];

    struct bytes job_spec; /* the messages of a job that it has not started yet */
    uint64_t last_job;     /* the number of the last job that it has started */
    struct job *job;       /* the job whose steps it submits, if it is a job's client */
    int32_t priority;      /* that job's, or else 0. It never changes once the client has tasks. */

    struct client_stats *stats; /* the monitor's record; NULL until it has had a task */
};

/* Creates a client and enters it in the table of peers. */
struct client *client_create(struct scheduler *scheduler, uint64_t id, const char *name);

/* Frees a client that has left. Its tasks, functions and aliases must have been removed. */
void client_destroy(struct client *client);

static inline bool client_is_root(const struct client *client)
{
    return client->family.root == client;
}

/* Returns NULL if `peer` is NULL or a worker. */
static inline struct client *client_of_peer(struct peer *peer)
{
    return peer && peer->role == PROGRAM_CLIENT ? CONTAINER_OF(peer, struct client, peer) : NULL;
}

/* Returns NULL if there is no such client, or if it has left. */
static inline struct client *client_by_id(const struct scheduler *scheduler, uint64_t id)
{
    return client_of_peer(peer_by_id(scheduler, id));
}

/*
 * The place of a client among those that want a processor. The least goes first: the one with the
 * highest priority, then the least usage, and then the task with the lowest `sequence`.
 */
static inline struct tree_key client_rank(const struct client *client, enum processor processor,
                                          uint64_t sequence)
{
    return (struct tree_key){.major = (uint64_t)INT32_MAX - client->priority,
                             .minor = client->usage[processor],
                             .tiebreak = sequence};
}

/*
 * Marks `count` ids from `first` on as used. Fails unless they lie in the client's own range, above
 * all that it has used before.
 */
bool client_use_ids(struct client *client, uint64_t first, uint64_t count, struct error *err);
