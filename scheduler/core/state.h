/*
 * The scheduler's records, shared by the files of its core.
 *
 * A task is what a client asked for, an attempt is one try at it on one worker, a buffer is one of
 * its outputs, and a replica is one worker's copy of a buffer. A put is a task with no function.
 */
#pragma once

#include "common/map.h"
#include "common/must.h"
#include "proto/code.h"
#include "scheduler/core/core.h"

struct peer {
    uint64_t id;
    enum program role;
    char *name;
    struct bytes outbox;
    struct list outbox_entry; /* in scheduler->senders while there is something to send */
    struct list away_entry;   /* in scheduler->away while it is disconnected */
    uint64_t away_until;
    struct map links; /* struct link_report, by the id of the end that it dialled */
};

struct client {
    struct peer peer;
    uint64_t last_id;
    struct list tasks, functions;
    VEC(struct code *) codes;
    struct bytes partial_code;
};

struct worker {
    struct peer peer;
    struct list entry; /* in scheduler->workers, once it has joined */
    char *device, *address;
    bool is_gpu;
    uint64_t memory_limit;
    struct msg_usage usage;

    struct map functions; /* that it has been sent */
    struct list replicas;
    size_t replica_count;
    uint64_t stored_bytes, incoming_bytes; /* of present replicas, and of the others */
    VEC(uint64_t) drops;                   /* buffers that it is yet to be told to drop */

    struct list attempts; /* oldest first */
    size_t attempt_count;
    uint64_t queued_time; /* expected, for all of them */
    uint64_t last_progress;
    struct list own_queue;  /* tasks that can run nowhere else */
    struct list near_queue; /* tasks whose inputs are mostly here */
    uint64_t weight;        /* its bytes of one task's inputs, if `weighed` is current */
    uint64_t weighed;
};

struct function {
    struct list entry;
    struct definition definition;
    uint64_t mean_duration; /* 0 until one has run */
};

/* The first cause, shared by every buffer that fails of it. */
struct failure {
    size_t references;
    treadle_status status;
    uint64_t task;
    char *function, *worker, *message;
};

enum buffer_state {
    BUFFER_PENDING,
    BUFFER_READY,
    BUFFER_FAILED,
    BUFFER_COLLECTED, /* nobody wants it, but its task has other outputs */
};

struct buffer {
    struct task *task;
    enum buffer_state state;
    bool is_held; /* by its client */
    uint64_t size;
    struct span layout, value; /* owned */
    struct list consumers;     /* edges from unfinished tasks */
    struct list replicas;
    struct failure *failure;
};

struct edge {
    struct list entry;
    struct buffer *buffer;
    struct task *consumer;
};

enum task_state {
    TASK_WAITING, /* for inputs; a put, for its upload */
    TASK_QUEUED,  /* for room on a worker; a put, for any worker */
    TASK_ASSIGNED,
    TASK_ENDED,
};

struct task {
    uint64_t id;
    struct client *client;
    struct function *function;
    struct attempt *attempt; /* the one whose result will count */
    uint64_t only_on;        /* a worker's id, or 0 */
    enum task_state state;
    uint32_t references; /* its uncollected outputs, and one while it has not ended */
    uint32_t input_count, output_count;
    uint32_t missing;    /* inputs that are not ready */
    uint32_t unplaced;   /* those of them that no attempt is making */
    struct edge *inputs; /* both freed when it ends */
    struct span args;
    struct list client_entry, queue_entry;
    struct buffer outputs[];
};

struct attempt {
    uint64_t id;
    struct task *task; /* NULL once revoked: its result will not count */
    struct worker *worker;
    struct list entry;
    uint64_t expected_duration;
    uint64_t first_output;
    uint32_t output_count;
};

struct replica {
    struct buffer *buffer;
    struct worker *worker;
    struct list buffer_entry, worker_entry;
    bool is_present; /* and not just on its way */
};

struct scheduler {
    struct scheduler_options options;
    uint64_t now;
    struct decoder decoder;

    struct map peers;
    struct list workers, away, senders;
    VEC(uint64_t) ended_sessions;

    struct list codes;
    struct map functions, buffers, attempts;
    uint64_t attempt_count; /* ever */
    size_t unfinished_count;

    struct list any_queue, gpu_queue; /* tasks with no reason to prefer a worker */
    struct list put_queue;            /* puts that wait for a first worker */
    struct list misfits;              /* tasks whose only worker cannot run them */
    uint64_t reconsider_at;           /* when waiting will have made a task worth moving */
    uint64_t weighing;
    VEC(uint64_t) scratch;
};

static inline uint64_t buffer_id(const struct buffer *buffer)
{
    return buffer->task->id + (uint64_t)(buffer - buffer->task->outputs);
}

static inline bool buffer_is_inline(const struct buffer *buffer)
{
    return buffer->value.size == buffer->size;
}

static inline bool is_away(const struct worker *worker)
{
    return !list_is_empty(&worker->peer.away_entry);
}

/* ---- peers.c: who is connected ---- */

bool peer_arrive(struct scheduler *, const struct scheduler_event *event, struct error *err);
void peer_disconnect(struct scheduler *, struct peer *peer);
void peer_remove(struct scheduler *, struct peer *peer);
bool worker_join(struct scheduler *, struct worker *worker, const struct msg_join *join,
                 struct error *err);

/* Both give NULL unless such a worker has joined. */
struct worker *worker_by_id(const struct scheduler *, uint64_t id);
struct worker *worker_by_name(const struct scheduler *, const char *name);

/* The peer's outbox, which is then due to be sent. */
struct bytes *outbox_of(struct scheduler *, struct peer *peer);
#define SEND(scheduler, peer, ...) must(ENCODE(outbox_of(scheduler, peer), __VA_ARGS__))

/* Checks that `count` ids from `id` are the client's own and new, and takes note of them. */
bool client_claim_ids(struct client *client, uint64_t id, uint64_t count, struct error *err);

/* ---- functions.c: code, and the functions in it ---- */

bool code_add(struct scheduler *, struct client *client, const struct msg_code *piece,
              struct error *err);
bool function_define(struct scheduler *, struct client *client, const struct msg_function *message,
                     struct error *err);
/* Sends a worker the function, and its code, unless it has them. */
void function_ship(struct scheduler *, struct function *function, struct worker *worker);
void functions_remove(struct scheduler *, struct client *client);

/* ---- graph.c: tasks and buffers, from submission to collection ---- */

bool task_submit(struct scheduler *, struct client *client, const struct msg_submit *submit,
                 struct error *err);
bool task_put(struct scheduler *, struct client *client, const struct msg_put *put,
              struct error *err);
/* Publishes the outputs as they have been described. */
void task_succeed(struct scheduler *, struct task *task);
/* Fails it and all that depends on it. `worker` may be NULL. */
void task_fail(struct scheduler *, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...) PRINTF_LIKE(5);
void tasks_remove(struct scheduler *, struct client *client);

/* NULL unless the client holds that buffer. */
struct buffer *held_buffer(const struct scheduler *, const struct client *client, uint64_t id);
/* Replaces what is known of a pending buffer. */
void buffer_describe(struct buffer *buffer, uint64_t size, struct span layout, struct span value);
bool buffer_check_description(uint64_t size, struct span layout, struct span value,
                              struct error *err);
void buffer_release(struct scheduler *, struct buffer *buffer);
/* Its last copy has gone with `worker`. */
void buffer_lose(struct scheduler *, struct buffer *buffer, const struct worker *worker);

/* ---- replicas.c: which worker has which buffer ---- */

void replica_add(struct buffer *buffer, struct worker *worker, bool is_present);
/* Makes sure that a worker has, or is getting, a buffer that is ready. */
void replica_provide(struct scheduler *, struct buffer *buffer, struct worker *worker);
void replica_fetched(struct scheduler *, struct worker *worker, const struct msg_fetched *fetched);
void replicas_drop(struct scheduler *, struct buffer *buffer);
void replicas_lose(struct scheduler *, struct worker *worker);

/* Tells a peer that a buffer is ready, and where. */
void buffer_announce(struct scheduler *, struct buffer *buffer, struct peer *peer);
/* The same again, unless the peer is being told already that it has no use for the buffer. */
void buffer_locate(struct scheduler *, uint64_t id, struct peer *peer);
void worker_drop_later(struct scheduler *, struct worker *worker, uint64_t buffer);
void worker_send_drops(struct worker *worker);

/* ---- attempts.c: tasks on workers ---- */

void attempt_start(struct scheduler *, struct task *task, struct worker *worker);
void attempt_revoke(struct scheduler *, struct attempt *attempt);
bool attempt_output(struct scheduler *, struct worker *worker, const struct msg_output *output,
                    struct error *err);
bool attempt_end(struct scheduler *, struct worker *worker, const struct msg_ended *ended,
                 struct error *err);
/* Takes back everything on a worker that has left, and appends the tasks to `orphans`. */
void attempts_abandon(struct scheduler *, struct worker *worker, struct list *orphans);

/* ---- placement.c: which task goes where, and when ---- */

/* Queues a task, if its inputs now allow it. */
void placement_consider(struct scheduler *, struct task *task);
void placement_run(struct scheduler *);
uint64_t expected_duration(const struct function *function);
void learn_duration(struct function *function, uint64_t duration);

/* ---- inspect.c: what the cluster looks like ---- */

void link_report_add(struct scheduler *, struct peer *peer, const struct msg_linked *linked);
void link_reports_remove(struct scheduler *, struct peer *peer);
void inspect(struct scheduler *, struct client *client, uint64_t request);
