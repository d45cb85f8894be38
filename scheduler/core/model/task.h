/*
 * The graph: tasks, the buffers that they make, and the edges by which other tasks read those.
 *
 * A task is *open* from its submission. It *ends* when it succeeds or fails, and is *concluded*
 * once its outputs have that outcome and it has let go of its inputs. Its record lasts for as long
 * as anything refers to it: graph/gc.h has the rules. A concluded task is opened again if its
 * results are lost.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/heap.h"
#include "common/base/id_map.h"
#include "common/base/list.h"
#include "scheduler/core/model/prefetch.h"
#include "scheduler/core/model/put.h"
#include "scheduler/core/model/scheduler.h"

struct client;

enum buffer_state {
    BUFFER_PENDING,
    BUFFER_READY,
    BUFFER_FAILED,
    BUFFER_COLLECTED, /* nothing wants it, but its task's record is still needed */
};

/* One output of a task. It lies inside the task's record. */
struct buffer {
    struct task *task;
    enum buffer_state state;
    bool is_held;        /* its client has not released it */
    bool is_host_object; /* it is not inline, and a GPU worker keeps it in host memory */
    uint64_t size;
    struct span layout;    /* owned */
    struct span value;     /* owned; all the buffer's bytes if it is inline, and otherwise none */
    struct list consumers; /* the edges from open tasks, oldest first */
    struct list aliases;
    struct list replicas;    /* the present ones; those that are free to serve a fetch come first */
    struct replica *origin;  /* the replica where it was made or uploaded, while that lasts */
    struct spread *spread;   /* the replicas that are on their way; NULL if there are none */
    struct failure *failure; /* set as soon as its task fails, while it is still pending */
};

/* One input of a task. */
struct edge {
    struct list entry; /* in buffer->consumers, while the consumer is open */
    struct buffer *buffer;
    struct task *consumer;
    bool is_missing, is_unplaced; /* it counts in the consumer's missing_count and unplaced_count */
};

/* It takes one byte, since there may be many millions of tasks. */
enum __attribute__((packed)) task_state {
    TASK_WAITING,   /* for its inputs or, if it is a put, for its upload */
    TASK_QUEUED,    /* it waits for room on a worker */
    TASK_ASSIGNED,  /* it has an attempt */
    TASK_RETRACTED, /* its attempt is revoked, and it is placed again once that has stopped */
    TASK_ENDED,
};

/* The workers that have been lost while they had a task. tasks/losses.h counts them. */
struct losses {
    uint64_t count;
    char names[]; /* for users, such as "w0, w3" */
};

struct task {
    uint64_t id; /* also that of its first output; the other outputs have the ids that follow */
    uint64_t sequence;         /* its place in the order of submission, among all clients' tasks */
    struct client *client;     /* NULL once the client has left */
    struct function *function; /* NULL for a put, and once the client has left */
    struct put *put;           /* NULL unless it is a put */
    struct task_class *task_class; /* NULL once it can no longer run, and for most puts */
    struct queue *queue;           /* while it is queued */
    struct attempt *attempt;       /* while it is assigned */
    struct losses *losses;         /* since it was last opened; NULL if there are none */

    /* Most tasks have none of these. All but the first go when the task is concluded. */
    struct actor *actor;       /* the one whose handle it is. It then has no function. */
    struct instance *instance; /* the one whose life it is */
    struct call *call;
    struct group *group;

    uint64_t memory; /* what its client has declared that it needs */
    union {
        uint64_t footprint; /* while it is open: `memory` and its inputs, or what a worker found */
        uint64_t
            lineage_size; /* while it is retained: what it counts against the lineage's limit */
    };
    uint64_t host_footprint; /* the part of `footprint` that it can read from host memory */
    uint64_t time_limit;     /* or 0 */
    int32_t priority;

    /*
     * One for each output that is not collected, one for each edge from a task in the lineage, and
     * one while the task is open.
     */
    uint32_t references;
    uint32_t input_count, output_count;
    uint32_t missing_count;   /* inputs that it has not been told are ready */
    uint32_t unplaced_count;  /* those of the missing inputs that no attempt is making */
    uint32_t pull_cursor;     /* the next input for tasks/pull.h to follow */
    uint32_t checked_in_walk; /* the last walk of the lineage that found it can run again */
    uint32_t failed_on;       /* the id of the worker on which it last failed, or 0 */
    uint32_t sent_to; /* if it is tracked: the id of the worker that may have started it, or 0 */
    uint32_t tries;   /* attempts that have started */
    uint16_t retries_left;
    uint16_t rank;          /* in its group */
    uint8_t depth;          /* how many tasks it is nested in */
    uint16_t wanted_output; /* the index of the output that was last seen to be wanted */
    uint8_t recall_count;   /* how often it has been stolen after being assigned */

    enum task_state state;
    bool is_open;
    bool runs_once; /* it fails, rather than run again, if its worker is lost */
    bool cancel_if_unwanted;
    bool is_unrepeatable; /* it is a call or a rank, so it never enters the lineage */
    bool is_suspect;      /* it may have crashed an executor, so it is to run alone */
    bool is_retained;     /* it is concluded, and kept in the lineage */
    bool is_revived;      /* it has been opened again, to make lost results */
    bool was_placed;      /* a worker may still have outputs of an earlier attempt or upload */

    struct edge *inputs; /* these two are freed once it can no longer run */
    struct span args;

    struct list client_entry; /* in client->tasks, or tasks->orphans */

    /*
     * In the one list where the task waits, if any: a queue, the failing tasks, the lineage, or one
     * of the lists of puts. A queued task that has a priority is in a heap instead.
     */
    struct list entry;
    struct heap_node heap_node;

    struct buffer outputs[];
};

struct task_table {
    struct id_map buffers; /* all that are not collected, by id */
    struct list orphans;   /* tasks whose clients have left */
    uint64_t last_sequence;
    size_t record_count, open_count;
};

struct task_table *task_table_create(void);

/* Every task must have been destroyed. */
void task_table_destroy(struct task_table *tasks);

/*
 * Creates an open task with no function and no inputs. Its outputs are pending and held. `client`
 * may be NULL, for an orphan that is being restored.
 */
struct task *task_create(struct scheduler *scheduler, struct client *client, uint64_t id,
                         uint32_t output_count);

/* Makes a new task a put. `worker_name` is empty if any worker may take the upload. */
void task_make_put(struct task *task, struct span worker_name);

/* Counts a task as open, which holds a reference to it, and leaves it waiting. */
void task_open(struct scheduler *scheduler, struct task *task);

/* Counts a task as no longer open. The caller drops the reference that task_open() took. */
void task_close(struct scheduler *scheduler, struct task *task);

/* Makes an ended task an orphan, which has neither a client nor a function. */
void task_leave_client(struct scheduler *scheduler, struct task *task);

/* Replaces the record of an open task's losses. `names` is copied. A count of 0 leaves none. */
void task_set_losses(struct task *task, uint64_t count, const char *names);

/* Frees what the task needs only in order to run: its edges, its arguments and its class. */
void task_strip(struct task *task);

/* Frees a stripped task that has no references left, with its outputs. */
void task_destroy(struct scheduler *scheduler, struct task *task);

/*
 * Returns every task that has a record, in the order of submission. The array ends with NULL, and
 * the caller frees it.
 */
struct task **task_list_in_order(const struct scheduler *scheduler);

/* Declares `output`, which points at each of a task's outputs in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration */
#define task_each_output(output, task)                             \
    for (__typeof__(&(task)->outputs[0]) output = (task)->outputs; \
         output < (task)->outputs + (task)->output_count; output++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void task_prefetch(const struct task *task)
{
    prefetch(task, sizeof *task + sizeof *task->outputs + CACHE_LINE - 1);
}

/* Whether the journal must know the task's worker before the task is sent there. */
static inline bool task_is_tracked(const struct task *task)
{
    return task->runs_once || task->instance;
}

static inline bool task_has_client_copy(const struct task *task)
{
    return task->put && task->put->has_copy;
}

/* Returns NULL if there is no such buffer, or if it has been collected. */
static inline struct buffer *buffer_by_id(const struct scheduler *scheduler, uint64_t id)
{
    return id_map_get(&scheduler->tasks->buffers, id);
}

static inline uint64_t buffer_id(const struct buffer *buffer)
{
    return buffer->task->id + (uint64_t)(buffer - buffer->task->outputs);
}

/* Fails if a peer's description of a buffer breaks the protocol's limits or contradicts itself. */
bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err);

/* Replaces what is known of a pending buffer. The spans are copied. */
void buffer_describe(struct buffer *buffer, uint64_t size, struct span layout, struct span value);

/* Whether the scheduler has the buffer's bytes itself. That includes an empty buffer. */
static inline bool buffer_is_inline(const struct buffer *buffer)
{
    return buffer->value.size == buffer->size;
}

/* What a replica of the buffer takes of a worker's pool, or else of its host memory. */
static inline uint64_t buffer_pool_bytes(const struct buffer *buffer)
{
    return buffer_is_inline(buffer) ? 0 : buffer->size;
}

/* The part of that which a GPU worker keeps in host memory, if there is room. */
static inline uint64_t buffer_host_bytes(const struct buffer *buffer)
{
    return buffer->is_host_object ? buffer->size : 0;
}

/* How many replicas the buffer's put has asked for, or 0. */
static inline size_t buffer_wanted_replicas(const struct buffer *buffer)
{
    return buffer->task->put ? buffer->task->put->replica_count : 0;
}

/* Whether the buffer is to be kept on several workers. */
static inline bool buffer_is_replicated(const struct buffer *buffer)
{
    return buffer_wanted_replicas(buffer) > 1 && !buffer_is_inline(buffer);
}

/*
 * Whether the buffer keeps its data while a task in the lineage has read it. A put does so if its
 * user has asked for replicas, but not if they only stand in for a copy that its client lacks.
 */
static inline bool buffer_stays_for_lineage(const struct buffer *buffer)
{
    return buffer_is_replicated(buffer) && !buffer->task->put->lacks_copy;
}

/* Whether nothing will want the edge's buffer once the edge's consumer has ended. */
static inline bool edge_is_last_use(const struct edge *edge)
{
    const struct buffer *buffer = edge->buffer;
    if (buffer->is_held || !list_is_empty(&buffer->aliases) || buffer_stays_for_lineage(buffer))
        return false;
    if (buffer->task->is_revived) /* any of its earlier readers may be revived next */
        return false;
    bool has_one_consumer = buffer->consumers.next == buffer->consumers.previous;
    return has_one_consumer;
}
