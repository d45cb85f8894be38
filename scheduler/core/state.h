/*
 * The scheduler's records, shared by the files of its core.
 *
 * A task is what a client asked for, an attempt is one try at it on one worker, a buffer is one of
 * its outputs, and a replica is one worker's copy of a buffer. A put is a task with no function.
 */
#pragma once

#include "common/base/heap.h"
#include "common/base/id_map.h"
#include "common/base/must.h"
#include "proto/codec/code.h"
#include "scheduler/core/core.h"

#include <treadle/treadle.h>

/* A worker's queue covers a round trip on a busy machine, and little more. */
#define QUEUE_TIME (4 * MILLISECOND)

/* So that two workers that are both short of memory do not pass a task back and forth. */
enum {
    RECALL_LIMIT = 3
};

/* ---- Peers ---- */

struct peer {
    uint64_t id;
    enum program role;
    char *name;
    bool has_left; /* a client's record lasts until its tasks have been cleared away */
    struct bytes outbox;
    struct list outbox_entry; /* in scheduler->senders while there is something to send */
    struct list away_entry;   /* in scheduler->away while it is disconnected, or in ->leaving */
    uint64_t away_since, away_until;
    uint64_t batch;                /* the last of its that has been dealt with */
    struct list unrecorded_entry;  /* in recorder->senders, if that has come since the last entry */
    struct homecoming *homecoming; /* while the scheduler recovers, if it is from before */
    struct map links;              /* struct link_report, by the id of the end that it dialled */
};

/* What the end that dialled has said of a link. */
struct link_report {
    uint64_t to;
    char transport[16], detail[256];
    bool is_slow;
};

struct client {
    struct peer peer;
    uint64_t last_id;
    uint64_t arrival_entry; /* of the journal, from which on a restart would wait for it */
    struct list tasks, functions;
    void *kinds;        /* a tree */
    struct map aliases; /* by its ids for them */
    struct map claims;  /* likewise */
    struct map copies;  /* the puts that it has copies of */
    uint64_t usage;     /* of workers' time: the client with the least goes first */
    size_t unfinished_count;
    VEC(struct code *) codes;
    struct bytes partial_code;
    struct bytes draft;      /* the messages of a job that it has yet to start */
    uint64_t last_job;       /* that it has started */
    uint64_t last_detailed;  /* the task of the last failure whose detail it has been sent */
    struct job *job;         /* whose client it is, if any */
    struct account *account; /* the monitor's, once it has had a task */
};

struct resource {
    char *name;
    uint64_t amount;
    uint64_t taken; /* of a worker's, by its attempts */
};

struct resources {
    VEC(struct resource) list;
};

/* Recent transfers, with the older ones fading. */
struct speed {
    double bytes, time;
};

/* A request that is to be answered later. */
struct asker {
    uint64_t client, request;
};

/* Why a worker may be getting no tasks. */
struct availability {
    struct list entry;    /* in scheduler->unavailable, for any of the three reasons */
    char *pause;          /* the reason that it has given itself, or NULL */
    uint64_t benched_for; /* after a run of failures, or 0; and since when */
    uint64_t benched_at;
    bool is_draining;

    bool must_recall;
    uint32_t failure_streak, benchings;
    bool is_stopping; /* it has asked to be drained, and cannot wait for another worker to join */
    bool is_dismissed;
    uint64_t evacuate_at;
    VEC(struct asker) askers; /* for its draining */
};

struct worker {
    struct peer peer;
    struct list entry; /* in scheduler->workers, once it has joined */
    struct availability availability;
    struct attempt *gang; /* for which it is held */
    char *device, *device_id, *host, *address, *problem;
    bool is_gpu;
    uint64_t memory_limit, default_share;
    struct resources resources;
    struct msg_usage usage;
    struct msg_gpu_usage gpu;
    struct track *track;  /* the monitor's, once it has joined */
    struct map functions; /* that it has been sent */
    uint64_t last_function;
    struct map speeds; /* by the id of the worker that it fetched from */

    struct list replicas;
    struct map copies; /* those of them that are not their buffer's origin, by buffer */
    size_t replica_count;
    uint64_t stored_bytes, incoming_bytes; /* of present replicas, and of the others */
    uint64_t promised_bytes;               /* by which its attempts are expected to add to those */
    uint64_t draining_client;              /* the id of the last client to add to that */
    uint64_t draining;                     /* bytes that attempts, anywhere, will free by ending */
    VEC(uint64_t) drops, forecasts;        /* that it is yet to be told of */

    struct list attempts; /* oldest first */
    struct list movable;  /* those of them that could start, here or elsewhere */
    size_t attempt_count, movable_count;
    uint64_t queued_time; /* expected, for all of them */
    uint64_t busy_share;  /* of those that have all their inputs */
    uint64_t last_progress;

    struct list queues;
    size_t backlog;    /* the tasks in them */
    struct heap *heap; /* scheduler->awake or ->resting; NULL while it has no room */
    struct heap_node heap_node;
    bool has_refused; /* a task, when it last looked, perhaps for want of memory */
    struct list waking_entry, victim_entry, put_entry;
    uint64_t recalled_for;  /* the thief's id, until the worker has answered a recall */
    uint64_t may_recall_at; /* as a thief */

    uint64_t weight; /* its bytes of one task's inputs, if `weighed` is current */
    uint64_t weighed;
};

/* ---- Tasks that wait their turn ---- */

/* A worker takes from its queues in this order, all else being equal. */
enum tier {
    TIER_NEAR,    /* their inputs take up memory, mostly on this worker */
    TIER_CLAIMED, /* they are wanted on this worker, but hold nothing up */
    TIER_SHARED,  /* they have no reason to prefer a worker */
};

/* Tasks of one kind. Those with a priority are ranked; the others are simply in order. */
struct queue {
    struct list entry; /* in its worker's queues, or scheduler->shared, while it has tasks */
    struct kind *kind;
    struct worker *worker;
    enum tier tier;
    bool is_pinned; /* so nothing is stolen from it */
    struct list ordinary;
    struct heap ranked;
};

/* The unfinished tasks of one kind, as a demand on the cluster. */
struct kind_demand {
    size_t task_count;
    struct list entry; /* in demands->kinds, while there are any */
    uint64_t due_at;   /* for a review; NEVER if the workers have not changed since the last */
    char *lack;        /* that its client has been told of, or NULL */
};

struct demands {
    struct list kinds;
    uint64_t review_at;
};

/* The tasks of one client that have the same needs. */
struct kind {
    struct span key; /* the encoded needs, owned */
    bool lacks_cpu_version;
    bool is_large; /* for some worker, where it would hold up the tasks behind it */
    size_t references;
    struct client *client; /* NULL once it has gone */

    treadle_device device;
    uint64_t share, gpus;
    VEC(char *) workers;
    struct resources resources;
    uint64_t only_worker; /* the id last seen, if there is just one name */

    struct kind_demand demand;
    struct queue shared;
    bool is_refused; /* the first task of that queue, by every resting worker */
};

/* ---- The graph ---- */

struct function {
    struct list entry;
    struct definition definition;
    bool is_command;
    struct kind *last_kind;
    struct group *group;    /* the monitor's, once it has had a task */
    uint64_t mean_duration; /* 0 until one has run */
    uint64_t mean_output;   /* bytes that are not inline */
};

/* The first cause, shared by every buffer that fails of it. */
struct failure {
    size_t references;
    treadle_status status;
    uint64_t task;
    char *function, *worker, *message;
    struct span detail;
    bool is_only_a_reason; /* why a buffer that has been collected cannot be made again */
};

enum buffer_state {
    BUFFER_PENDING,
    BUFFER_READY,
    BUFFER_FAILED,
    BUFFER_COLLECTED, /* nobody wants it, but its task's record is still needed */
};

struct buffer {
    struct task *task;
    enum buffer_state state;
    bool is_held; /* by its client */
    uint64_t size;
    struct span layout, value; /* owned */
    struct list consumers;     /* edges from unfinished tasks, oldest first */
    struct list aliases;
    struct list replicas;   /* the present ones; those that can serve another peer come first */
    struct replica *origin; /* the first that it had, while that lasts */
    struct spread *spread;  /* while others are on their way */
    struct failure *failure;
};

/* Keeps a buffer: a name, or a client that has looked one up. */
struct alias {
    const char *name; /* follows the record */
    struct client *client;
    uint64_t id;
    uint64_t stamp; /* of a name whose value may have been saved; or 0 */
    struct buffer *buffer;
    struct list entry;
};

struct edge {
    struct list entry;
    struct buffer *buffer;
    struct task *consumer;
    bool is_missing, is_unplaced; /* so it counts in those of its consumer's totals */
};

enum task_state {
    TASK_WAITING, /* for inputs; a put, for its upload */
    TASK_QUEUED,  /* for room on a worker; a put, for any worker */
    TASK_ASSIGNED,
    TASK_RETRACTED, /* it is to be placed again, once its worker has let go of it */
    TASK_ENDED,     /* if it has failed, its outputs may not have heard yet */
};

struct task {
    uint64_t id;
    uint64_t place;        /* in the order of submission, among all clients' tasks */
    struct client *client; /* NULL once that has gone, and so is the function */
    struct function *function;
    struct kind *kind;       /* likewise */
    struct queue *queue;     /* while it is queued */
    struct attempt *attempt; /* the one whose result will count */
    uint64_t memory;         /* declared */
    union {
        uint64_t footprint;    /* that and its inputs so far, or what a worker has found */
        uint64_t lineage_size; /* once it is retained */
    };
    int32_t priority;
    enum task_state state;
    uint32_t references; /* uncollected outputs, retained readers, and one until it is concluded */
    uint32_t input_count, output_count;
    uint32_t missing;  /* inputs that it has not heard to be ready */
    uint32_t unplaced; /* those of them that no attempt is making */
    uint32_t pulled;   /* inputs whose producers have been hurried along */
    uint32_t avoided;  /* the id of the worker on which it last failed */
    uint32_t tries;    /* that have started */
    uint16_t retries;  /* that are left */
    uint8_t recalls;
    uint8_t replicas;          /* that a put has asked for */
    bool has_copy, lacks_copy; /* as in `put` */
    bool is_being_put;         /* its client is still in the call, and any worker will do */
    bool runs_once;
    bool cancel_if_unwanted;
    bool is_suspect;        /* of having crashed an executor */
    bool is_retained;       /* it has ended, and is in the lineage */
    bool is_revived;        /* it has been taken from there */
    uint32_t examined;      /* the last loss for which its inputs were looked at */
    uint32_t sent_to;       /* as in the `progressed` record */
    bool was_placed;        /* before, so that a worker may have had its outputs */
    uint16_t wanted_output; /* the one that was last seen to be wanted */
    uint64_t time_limit;
    struct heap_node heap_node;
    struct edge *inputs; /* both freed when it is concluded, unless it is retained */
    struct span args;
    struct list client_entry, queue_entry;
    struct buffer outputs[];
};

struct attempt {
    uint64_t id;
    struct task *task; /* NULL once revoked: its result will not count */
    struct kind *kind;
    struct worker *worker;
    struct list entry, movable_entry;
    uint64_t share, expected_time, expected_growth;
    uint64_t since;  /* when it came to have its inputs or, if that is reported, when it started */
    uint64_t drains; /* the id of a worker whose memory its end will free, or 0 */
    uint64_t drained_bytes;
    uint64_t first_output;
    uint32_t output_count;
    bool can_start, has_started, was_recalled;
    bool is_retracted; /* revoked, with its task waiting for it to end */
    struct gang *gang; /* if it takes several workers */
};

/* Workers of one host that are held for an attempt, which is sent once they are all idle. */
struct gang {
    struct list entry; /* in scheduler->gathering, until then */
    struct attempt *attempt;
    uint64_t journal_entry; /* that must have been written first */
    VEC(uint64_t) members;  /* the attempt's own worker first */
};

struct replica {
    struct buffer *buffer;
    struct worker *worker;
    struct list buffer_entry, worker_entry;
    uint32_t source;  /* the id of the worker that it is being fetched from, or 0 */
    uint32_t serving; /* how many are being fetched from it */
    bool is_present;  /* and not just on its way */
    bool awaits_echo; /* so its put has not been asked for yet */
};

/* The replicas of a buffer that are on their way. */
struct spread {
    struct buffer *buffer;
    struct list fetching, waiting; /* the second have no source yet */
    struct heap_node heap_node;    /* while any wait: by when one goes ahead regardless */
};

/* It lasts for as long as it has claims. */
struct lock {
    const char *name;       /* follows the record */
    struct list claims;     /* in the order of their coming */
    struct list due_entry;  /* in scheduler->due_locks, until the first has been answered */
    uint64_t journal_entry; /* that has the last departure of a client that had a claim */
};

struct claim {
    uint64_t id; /* its client's for it */
    struct lock *lock;
    struct list entry;
    uint64_t journal_entry; /* that has it */
};

/* Jobs, and what is kept of them when they have ended. jobs.h has their records. */
struct history {
    struct map jobs;              /* by number */
    struct list all, ended, logs; /* each with the oldest first */
    struct list due;              /* stages whose steps can be submitted */
    uint64_t last_job;
    uint64_t ended_count, ended_bytes, log_bytes;
};

/* Finished tasks that are kept, so that their results can be made again. */
struct lineage {
    struct list retained;  /* oldest first */
    struct list forgotten; /* no longer retained, and yet to let go of their inputs */
    uint64_t size;
    uint32_t loss_count;
};

/* An answer that waits until the journal has what was asked for. */
struct promise {
    struct asker asker;
    uint64_t entry;
    uint64_t job; /* to be described, and started if it has not been; or 0 */
};

/* A client's copy of a put, which is of no more use once the journal has that entry. */
struct discard {
    uint64_t put, journal_entry;
};

/* What is on its way to the journal. */
struct recorder {
    bool is_on;
    struct bytes records;
    struct list senders;
    uint64_t taken, written; /* counts of entries */
    bool is_awaited;         /* the next entry is */
    VEC(struct promise) promises;
    uint64_t journal_size, snapshot_size;
    uint64_t counted_at, counted; /* the scheduler's records, while a snapshot was due */
    char *problem;                /* why it cannot be written, or NULL */
};

enum phase {
    PHASE_RUNNING,
    PHASE_REPLAYING,  /* nothing is sent, recorded or placed */
    PHASE_RECOVERING, /* nothing is placed, and it is not known where buffers are */
};

struct scheduler {
    enum phase phase;
    struct inheritance inheritance;
    struct recorder recorder;
    struct recovery *recovery;
    struct lineage lineage;
    struct demands demands;
    struct monitor *monitor;
    struct scheduler_options options;
    uint64_t now;
    struct decoder decoder, needs_decoder, job_decoder;

    struct map peers;
    struct list workers, away, leaving, senders;
    struct list unavailable, gathering;
    struct history history;
    void *worker_names, *names; /* trees, of peers and of aliases */
    void *locks;                /* a tree */
    struct list due_locks;
    uint64_t freezer; /* the id of the last client to send `freeze_names` */
    size_t worker_count;
    uint64_t smallest_limit, largest_limit; /* of any worker that has ever joined */
    VEC(uint64_t) ended_sessions;

    struct list codes;
    struct map functions;
    struct id_map buffers, attempts;
    uint64_t task_count, attempt_count; /* ever */
    size_t record_count;                /* of tasks */
    struct list orphans;                /* tasks whose clients have gone */
    size_t unfinished_count;
    struct list doomed;    /* tasks that have failed, and whose outputs have not heard */
    struct list audiences; /* consumers that have yet to hear of an input's outcome */
    struct map audiences_by_buffer;
    struct list put_queue;        /* puts that wait for a first worker */
    struct list short_puts;       /* that have fewer replicas than they have asked for */
    struct list put_turns;        /* workers */
    VEC(struct discard) discards; /* the oldest first */
    struct heap spreads;
    struct speed speed; /* of all links together */

    struct list shared;    /* queues */
    bool has_smaller_head; /* the first task of one of them has given way to a smaller one */
    size_t ranked_count;   /* of tasks with a priority in workers' queues */
    uint64_t last_rank;
    size_t busy_clients;      /* that have unfinished tasks */
    uint64_t contested_since; /* when they last came to be two */
    uint64_t fair_usage;      /* that of the client who was served last */
    struct list waking;       /* workers on their way into the next heap */
    struct heap awake;        /* workers that may find a task, least loaded first */
    struct heap resting;      /* workers that have room, and found none */
    struct list victims;      /* workers that may have tasks to spare */
    uint64_t steal_at, steal_patience;

    uint64_t weighing;
    VEC(uint64_t) scratch;
    VEC(struct worker *) refusers;
};

/* With thousands of workers every record is cold. Asking for all of it at once overlaps waits. */
static inline void prefetch(const void *record, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        __builtin_prefetch((const char *)record + offset);
}

static inline void prefetch_task(const struct task *task)
{
    prefetch(task, sizeof *task + sizeof *task->outputs + 63);
}

static inline uint64_t buffer_id(const struct buffer *buffer)
{
    return buffer->task->id + (uint64_t)(buffer - buffer->task->outputs);
}

static inline bool buffer_is_inline(const struct buffer *buffer)
{
    return buffer->value.size == buffer->size;
}

/* Of one that has been described. */
static inline uint64_t pool_bytes_of(const struct buffer *buffer)
{
    return buffer_is_inline(buffer) ? 0 : buffer->size;
}

/* A put that has asked for replicas keeps them while any of its readers is in the lineage. */
static inline bool stays_for_lineage(const struct buffer *buffer)
{
    return buffer->task->replicas > 1 && !buffer->task->lacks_copy && !buffer_is_inline(buffer);
}

/* Whether nothing will want the buffer once this edge's task has ended. One that is being made
 * again may come to be wanted by any of its old readers. */
static inline bool is_last_use(const struct edge *edge)
{
    const struct buffer *buffer = edge->buffer;
    return !buffer->is_held && list_is_empty(&buffer->aliases) && !buffer->task->is_revived &&
           !stays_for_lineage(buffer) && buffer->consumers.next == buffer->consumers.previous;
}

static inline uint64_t date_of(const struct scheduler *scheduler)
{
    return scheduler->now + scheduler->options.date_offset;
}

static inline bool is_away(const struct worker *worker)
{
    return !list_is_empty(&worker->peer.away_entry);
}

static inline uint64_t committed_bytes(const struct worker *worker)
{
    return worker->stored_bytes + worker->incoming_bytes + worker->promised_bytes;
}

/* Whether all that it has been given waits for memory. */
static inline bool is_stuck(const struct worker *worker)
{
    return worker->attempt_count > 0 && worker->usage.stuck_count >= worker->attempt_count;
}

static inline uint64_t part_of(uint64_t time, uint64_t share)
{
    return share == WHOLE_SHARE ? time : (uint64_t)((double)time * (double)share / WHOLE_SHARE);
}

static inline bool is_pinned(const struct kind *kind)
{
    return kind->workers.count == 1;
}

static inline bool is_available(const struct worker *worker)
{
    return list_is_empty(&worker->availability.entry);
}

/* A pause is for tasks that have a choice. */
static inline bool is_welcome(const struct kind *kind, const struct worker *worker)
{
    return is_available(worker) || (is_pinned(kind) && !worker->availability.is_draining);
}

static inline bool is_sent(const struct attempt *attempt)
{
    return !attempt->gang || list_is_empty(&attempt->gang->entry);
}

static inline bool runs_command(const struct task *task)
{
    return task->function->is_command;
}
