/*
 * A worker is a peer that runs tasks and holds buffers. Its record exists from its arrival, but it
 * counts as part of the cluster only once it has joined, by sending a `join` message.
 *
 * Any module may read a worker. Each group of fields is changed by the module that it names.
 */
#pragma once

#include "common/base/heap.h"
#include "common/config/settings.h"
#include "scheduler/core/model/host.h"
#include "scheduler/core/model/neighbours.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/processor.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/resources.h"

/* Why a worker may be getting no tasks. Kept by policy/availability.h. */
struct worker_availability {
    struct list entry;  /* in the list of unavailable workers, for any of the three reasons */
    char *pause_reason; /* if the worker has paused itself; otherwise NULL */
    uint64_t suspended_at, suspended_for; /* after a run of failures; otherwise the second is 0 */
    bool is_draining;

    bool must_recall; /* it has not yet been asked to give back the attempts that wait there */
    uint32_t suspension_count; /* that have run out since an attempt last succeeded */
    uint64_t witness;          /* the id of the worker whose success has led to the suspension */
    struct list doubted_entry; /* in the list of workers from which work is withheld */
    uint64_t doubted_until;

    /* Kept by policy/streaks.h */
    uint32_t failure_streak; /* attempts in a row that have failed */
    struct streak *streak;   /* what is known of those; NULL if there are none */
};

/* How far a draining worker has got. Kept by policy/evacuation.h. */
struct worker_evacuation {
    bool is_stopping;  /* it asked to be drained, and cannot wait for another worker to join */
    bool is_dismissed; /* it has been told to exit */
    uint64_t next_at;  /* when its replicas are looked at again */
    VEC(struct reply_to) waiters; /* the clients that have asked for it to be drained */
};

/* Whether a worker is looking for tasks. Kept by policy/dispatch.h. */
struct worker_dispatch {
    enum dispatch_state {
        DISPATCH_FULL,          /* it can take no task until something wakes it */
        DISPATCH_AWAKE,         /* it is to look for a task in this turn */
        DISPATCH_RESTING,       /* it has room, but found no task */
        DISPATCH_RESTING_CORES, /* its device is full, and it found no CPU task */
    } state;
    struct heap_node heap_node; /* in the heap of awake or of resting workers */
    bool has_refused; /* it passed over a task when it last looked, perhaps for want of memory */
};

struct worker {
    struct peer peer;
    struct list entry; /* in workers->joined */

    /* From its `join` message */
    struct host *host;
    char *device, *device_id, *address;
    bool is_gpu;
    bool runs_cpu_tasks;        /* beside its GPU's work, for which it has cores and host memory */
    uint64_t memory_limit;      /* the size of pool beyond which it spills */
    uint64_t task_limit;        /* the most of its pool that one task or buffer may take */
    uint64_t host_limit;        /* the most that `usage.host_bytes` may be */
    uint64_t host_object_limit; /* for host objects: `host_limit`, or 0 for a `cpu` worker */
    uint64_t default_share;
    char *warning;
    struct resources resources;
    struct neighbours neighbours;

    /* From its latest reports */
    struct msg_usage usage;
    struct msg_gpu_usage gpu;
    char *problem; /* why it cannot spill, or "" */

    /* Kept by function.h */
    struct map functions;   /* those that it has been sent, by id */
    struct map code_uses;   /* a size_t for each code's address: how many of those are in it */
    uint64_t last_function; /* the id of one of its functions, which saves a lookup */

    /* Kept by queue.h */
    struct list queues;
    size_t backlog; /* the tasks in those queues */
    struct map queues_by_key;
    struct list loose_queues; /* those from which tasks may be stolen */

    /* Kept by lane_table.h: its `struct lane_member`s */
    struct list lanes;

    /* Kept by estimates.h */
    struct map speeds; /* of its fetches, by the id of the worker that it fetched from */

    /* Kept by data/replicas.h */
    struct list replicas;
    struct map copies; /* those of its replicas that are not their buffer's origin, by buffer id */
    size_t replica_count;
    uint64_t stored_bytes;      /* of the replicas that are present */
    uint64_t incoming_bytes;    /* of the replicas that are on their way */
    uint64_t host_object_bytes; /* how much of those two is host objects */

    /* Kept by data/updates.h: the contents of the next `drop` and `forecast` messages */
    VEC(uint64_t) drops, forecasts;

    /* Kept by tasks/attempts.h. attempt_fix_in_place() also takes attempts out of `movable`. */
    struct list attempts; /* oldest first */
    struct list movable;  /* those of its attempts that could be recalled and run elsewhere */
    size_t attempt_count, movable_count;
    size_t classless_count; /* how many were adopted only to be revoked, so their needs are lost */
    size_t cpu_attempt_count;    /* how many of its attempts are CPU tasks beside its GPU */
    uint64_t cpu_promised_bytes; /* how much host memory those are expected to add */
    size_t rank_count;           /* how many of its attempts are ranks */

    /* The same module keeps the attempts that stand aside, which count in none of the above. */
    struct list aside; /* oldest first */
    size_t aside_count;
    size_t waiter_count; /* how many of those wait for other tasks */
    size_t life_count;   /* how many actors it has, whether constructed or not */
    uint64_t kept_share; /* the sum of the shares that those have been given */

    /* Kept by group.h */
    struct group *claimed_by; /* or NULL */

    /* The same module keeps these. The first three leave out the CPU tasks. */
    uint64_t queued_time;    /* how long all its attempts are expected to take */
    uint64_t busy_share;     /* the sum of the shares of the attempts that have all their inputs */
    uint64_t promised_bytes; /* how much memory its attempts are expected to add */
    uint64_t freeing_bytes;  /* its memory that attempts on any worker will free by ending */
    uint64_t freeing_client; /* the id of the last client whose attempt added to that */

    /* When its device last ended an attempt, or ceased to be idle */
    uint64_t last_progress;

    /* An attempt that has the device to itself, as a gang's member or until it is sent; or NULL */
    struct attempt *reserved_for;

    /* Kept by tasks/gang.h */
    bool is_emptying_gpu; /* it has been sent `vacate` for that attempt, and has not answered */

    /* Kept by tasks/placement.h */
    uint64_t input_bytes; /* how much it holds of the inputs of the task that is being placed */
    uint64_t input_bytes_round; /* the placement for which that was counted */

    /* Kept by policy/steal.h */
    uint64_t recalled_for;  /* the thief's id, until this worker has answered a `recall` */
    uint64_t may_recall_at; /* when it may next have attempts recalled from others */

    struct worker_availability availability;
    struct worker_evacuation evacuation;
    struct worker_dispatch dispatch;
    struct list woken_entry, victim_entry; /* in workers->woken, and workers->victims */
    struct list rotation_entry; /* in the order in which data/replication.h tries workers */
    struct worker_stats *stats; /* the monitor's record; NULL until it has joined */

    struct host_member member; /* of `host` */
};

struct worker_table {
    struct list joined; /* in the order of joining */
    size_t count;       /* of those */
    void *by_name;      /* a search tree of the same workers */
    struct host_table hosts;

    /* Of the memory that one task may take, on all the workers that have ever joined */
    uint64_t smallest_limit, largest_limit;
    uint64_t largest_cpu_limit; /* for a task that asks for the CPU */

    struct list woken;          /* workers that may be able to take a task, for policy/dispatch.h */
    struct list victims;        /* workers that may have tasks to spare, for policy/steal.h */
    struct list notified_hosts; /* whose waiters may be worth waking, for waiters.h */
};

struct worker_table *worker_table_create(void);

/* Every worker must have been destroyed. */
void worker_table_destroy(struct worker_table *workers);

/* Creates a worker that has not joined yet, and enters it in the table of peers. */
struct worker *worker_create(struct scheduler *scheduler, uint64_t id, const char *name);

/*
 * Copies what `join` says of the worker, apart from its resources, and lists the worker as joined.
 * No joined worker may have the same name.
 */
void worker_mark_joined(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_join *join);

/* Takes a worker out of the table's lists, so that no lookup finds it and nothing wakes it. */
void worker_unlist(struct scheduler *scheduler, struct worker *worker);

/* Frees an unlisted worker, which must have no attempts, queues or replicas left. */
void worker_destroy(struct scheduler *scheduler, struct worker *worker);

/* Returns NULL if `peer` is NULL or a client. */
static inline struct worker *worker_of_peer(struct peer *peer)
{
    return peer && peer->role == PROGRAM_WORKER ? CONTAINER_OF(peer, struct worker, peer) : NULL;
}

static inline bool worker_has_joined(const struct worker *worker)
{
    return !list_is_empty(&worker->entry);
}

/* Both return NULL unless such a worker has joined. */
struct worker *worker_by_id(const struct scheduler *scheduler, uint64_t id);
struct worker *worker_by_name(const struct scheduler *scheduler, const char *name);

/*
 * Notes that something has changed which may let the worker take a task. The worker looks for one
 * at the end of the turn, so nothing else happens during this call.
 */
static inline void worker_wake(struct scheduler *scheduler, struct worker *worker)
{
    if (worker_has_joined(worker) && list_is_empty(&worker->woken_entry))
        list_push_back(&scheduler->workers->woken, &worker->woken_entry);
}

/* Notes that the worker may have tasks that another worker could steal. */
static inline void worker_mark_as_victim(struct scheduler *scheduler, struct worker *worker)
{
    if (list_is_empty(&worker->victim_entry))
        list_push_back(&scheduler->workers->victims, &worker->victim_entry);
}

/* What the worker's device is. */
static inline enum processor worker_processor(const struct worker *worker)
{
    return worker->is_gpu ? PROCESSOR_GPU : PROCESSOR_CPU;
}

static inline bool worker_is_away(const struct worker *worker)
{
    return peer_is_away(&worker->peer);
}

/* Whether the worker is neither paused, suspended nor draining. */
static inline bool worker_is_available(const struct worker *worker)
{
    return list_is_empty(&worker->availability.entry);
}

/* How many of the worker's attempts are for its device, and so are not CPU tasks beside a GPU. */
static inline size_t worker_device_attempt_count(const struct worker *worker)
{
    return worker->attempt_count - worker->cpu_attempt_count;
}

/* Whether all the attempts for the worker's device wait for memory that spilling cannot free. */
static inline bool worker_is_stuck(const struct worker *worker)
{
    size_t count = worker_device_attempt_count(worker);
    return count > 0 && worker->usage.stuck_count >= count;
}

/* The memory that the worker is expected to use once its transfers and attempts have ended. */
static inline uint64_t worker_committed_bytes(const struct worker *worker)
{
    return worker->stored_bytes + worker->incoming_bytes + worker->promised_bytes;
}

/*
 * How much of its pool the worker needs in order to hold `bytes` at once, if `host_bytes` of those
 * may be in host memory instead.
 */
static inline uint64_t worker_pool_need(const struct worker *worker, uint64_t bytes,
                                        uint64_t host_bytes)
{
    return host_bytes <= worker->host_object_limit ? bytes - host_bytes : bytes;
}

/* Returns "ready", "paused", "draining" or "disconnected". Users see a suspension as a pause. */
const char *worker_state_name(const struct worker *worker);
