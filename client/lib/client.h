/*
 * What the files of libtreadle share.
 *
 * Each client has one I/O thread, which owns the links. The program's threads encode messages into
 * a shared outbox, and sleep on one condition until their futures change.
 */
#pragma once

#include "common/base/id_map.h"
#include "proto/codec/code.h"
#include "proto/session/uplink.h"
#include "proto/transfer/exchange.h"

#include <pthread.h>
#include <stdatomic.h>
#include <treadle/treadle.h>

/* However short a time-out is, whatever needs a round trip gets this long. */
#define SHORTEST_ROUND_TRIP SECOND

/* The first cause, shared by the futures that fail of it. Its text and detail follow it. */
struct failure {
    size_t references;
    treadle_status status;
    uint64_t task; /* 0 if the session has ended */
    const char *function, *worker, *message;
    struct span detail;
};

/* Guarded by its client's lock. Once it has been ready, its size and layout never change. */
struct treadle_future {
    treadle_client *client;
    uint64_t id;
    struct failure *failure; /* may come after it was ready, if the data is lost */
    bool is_ready;
    bool is_claim;      /* to a lock, so it has no buffer */
    bool is_watched;    /* until it ends, and joins the client's `ended` */
    uint32_t sightings; /* how often the scheduler has named a holder, or for a put a taker */
    uint64_t holder, stored_as;
    uint64_t size;
    void *value; /* if it is inline and not empty */
    treadle_layout *layout;
    treadle_future *next_ended;
};

struct treadle_function {
    treadle_client *client;
    uint64_t id;
    struct code_hash hash;
    bool needs_gpu;
};

/* What only the I/O thread touches. */
struct io {
    struct loop loop;
    struct node node;
    struct uplink uplink;
    struct exchange exchange;
    struct decoder decoder;
    struct bytes outbox;
    struct map addresses; /* of workers, owned */
    struct list errands;
    uv_timer_t timer;     /* for the errands */
    uint64_t gpu_used_at; /* by the last of them that touched GPU memory; 0 once that is unmapped */
    struct bytes report;  /* the answer to an `inspect`, while it arrives */
    bool is_stopping;
};

/* Of puts: see copies.c. */
struct copies {
    struct map by_id;
    struct list due, spare; /* to be sent, and to give way; the oldest first */
    uint64_t size, spare_size;
    uint64_t memory; /* that this process may have, once it has been looked up */
    size_t sending_count;
    bool is_ferrying;
};

/* What some of the client's tasks lack, for as long as they do. */
struct notice {
    char *lack;
    size_t kind_count;
    bool is_taken;
};

struct notices {
    VEC(struct notice) standing;
    pthread_cond_t changed;
};

/* How a program has one thread's waits end early: see python.h. */
struct interrupter {
    bool (*is_interrupted)(void); /* or NULL */
    pthread_t thread;
    uint64_t next_poll;
};

struct treadle_client {
    struct settings settings;
    struct cuda_probe *probe;
    unsigned fork_depth; /* of the process that has connected it */
    pthread_t thread;
    uv_async_t bell;
    atomic_uint ringer_count; /* threads that are ringing the bell just now */
    atomic_bool is_stopped;   /* the thread has been told to end, and the bell is not to be rung */
    struct io io;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    _Atomic uint64_t change_count; /* which a thread that spins reads without the lock */
    bool wants_to_stop, wants_to_hang_up;
    struct interrupter interrupter;
    struct error ending;    /* its status is TREADLE_OK while the session lasts */
    struct failure the_end; /* of the futures that were pending then */

    uint64_t restarts;     /* of the scheduler */
    char *journal_problem; /* or NULL */

    struct bytes outbox;
    VEC(uint64_t) releases;
    size_t backlog; /* bytes that have left the outbox, and that the scheduler has yet to confirm */
    struct list new_errands;
    size_t patron_count;   /* threads that wait for errands */
    struct list delivered; /* deliveries that the program's threads have copied */

    uint64_t last_id; /* 0 until it has connected */
    struct id_map futures;
    struct failure *last_failures[2]; /* without a detail, and with one */
    treadle_future *ended;            /* watched futures, the latest first */
    struct copies copies;
    struct notices notices;
    VEC(treadle_function *) functions;
    VEC(struct device *) gpus; /* by index; NULL until used */

    uint64_t last_inspection, last_reported;
    struct bytes report; /* the messages that answered `last_reported` */
};

/* ---- api.c: what every public call needs ---- */

/* TREADLE_OK, or the status of `err`, which then becomes this thread's treadle_error(). */
treadle_status status_of(bool succeeded, const struct error *err);

/* Fails unless `pointer`, which the message calls `name`, is set. */
#define require(pointer, name, err) \
    ((pointer) != NULL || fail(err, TREADLE_INVALID, "%s is NULL", name))

/* Fails unless it is set, and this process has connected it. */
bool check_client(const treadle_client *client, struct error *err);

/* How many forks have led to this process, since the first call. */
unsigned fork_depth(void);
/* Whether it is a copy that a fork has made. */
bool is_inherited(const treadle_client *client);

/* Fails unless a struct that starts with its size, of the type `name`, has a likely one. */
bool struct_check(const void *theirs, const char *name, struct error *err);

/* Copies such a struct from any release. NULL gives all zeros. */
bool struct_read(void *ours, size_t our_size, const void *theirs, const char *name,
                 struct error *err);

/* Accepts NULL, for any worker. */
bool check_worker_name(const char *name, struct error *err);

/* Checks the name of `what`, such as "a lock". */
bool check_label(const char *name, const char *what, struct error *err);

uint64_t deadline_of(int64_t timeout_ms);

/* ---- connection.c: the client, and the program's side of its lock ---- */

bool connect_client(const treadle_options *options, struct interrupter interrupter,
                    treadle_client **out, struct error *err);

static inline void lock(treadle_client *client)
{
    pthread_mutex_lock(&client->lock);
}

static inline void unlock(treadle_client *client)
{
    pthread_mutex_unlock(&client->lock);
}

/* Unlocks, and has the I/O thread look at what was added. */
void unlock_and_send(treadle_client *client);

/* Unlocks, and has the program's threads look at what has changed. */
void unlock_and_wake(treadle_client *client);

/*
 * With the lock: waits until something may have changed. False at the deadline, or at an interrupt.
 */
bool await_change(treadle_client *client, uint64_t deadline);

/* With the lock: fails if the session has ended. */
bool check_session(const treadle_client *client, struct error *err);

/* With the lock: the same, but first waits if the scheduler has fallen behind. */
bool await_room(treadle_client *client, struct error *err);
#define BACKLOG_LIMIT (8 * MIB)

/* With the lock: takes `count` ids, and gives the first. */
bool claim_ids(treadle_client *client, uint64_t count, uint64_t *first, struct error *err);

/* ---- io.c: the I/O thread ---- */

bool io_start(treadle_client *client, struct error *err);

/* Has the thread look at what was added. Any thread may call it, even after io_stop(). */
void io_wake(treadle_client *client);

/* Ends the thread and closes its descriptors, unless that has been done. No errand may have a
 * patron. */
void io_stop(treadle_client *client);

static inline treadle_client *client_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, treadle_client, io.exchange);
}

/* On the I/O thread: a worker that the scheduler has named. */
struct holder holder_of(const treadle_client *client, uint64_t worker);

/* ---- inbox.c: what the scheduler says, and the records that it bears on ---- */

/* Before the I/O thread starts, and after it has ended. */
void records_init(treadle_client *client);
void records_free(treadle_client *client);

/* The rest are for the I/O thread, with the lock. */
bool inbox_on_message(void *client, const struct message *message, struct error *err);
/* The scheduler has restarted, with this incarnation. False if memory runs out. */
bool inbox_on_restart(treadle_client *client, uint64_t incarnation);
/* `ending` has been set. */
void inbox_on_session_end(treadle_client *client);

/* ---- notices.c: all but the first two need the lock ---- */

void notices_init(treadle_client *client);
void notices_free(treadle_client *client);
void notices_clear(treadle_client *client);
bool notice_on_unmet(treadle_client *client, const struct msg_unmet_needs *unmet,
                     struct error *err);
/* Adds a notice that stands, if any does, to the error of a wait. Always false, as fail() is. */
bool notice_explain_timeout(const treadle_client *client, struct error *err);

/* ---- requests.c ---- */

/* Sends a message that makes a future, whose id goes into `*request`, a field of `body`. */
treadle_future *future_request(treadle_client *client, enum message_type type, void *body,
                               uint64_t *request, struct error *err);

/* The same with the lock, which the caller gives up by unlock_and_send(). */
treadle_future *send_request(treadle_client *client, enum message_type type, void *body,
                             uint64_t *request, struct error *err);

/*
 * The same as the first, and waits. Gives the answer, whose `value` has `size` bytes, to be
 * released; or NULL.
 */
treadle_future *client_ask(treadle_client *client, enum message_type type, void *body,
                           uint64_t *request, uint64_t deadline, struct error *err);

/* Sends whole messages that have no answer. */
bool client_send(treadle_client *client, struct span messages, struct error *err);

/* ---- functions.c ---- */

/* Fills in the message's id and hash. `code` must not be empty. */
bool function_register(treadle_client *client, struct msg_function message, struct span code,
                       treadle_function **out, struct error *err);

/* ---- futures.c: all but the first two need the lock ---- */

/* Waits until it has ended, and fails with its cause unless it is ready. */
bool future_wait(treadle_future *future, uint64_t deadline, struct error *err);
bool check_futures(const treadle_client *client, treadle_future *const *futures, size_t count,
                   struct error *err);
/* NULL if memory runs out. */
treadle_future *future_create(treadle_client *client, uint64_t id);
/* Does not tell the scheduler. */
void future_destroy(treadle_future *future);
bool future_check(const treadle_future *future, struct error *err);
/* Has it join the client's `ended`, now or when it has ended. */
void future_watch(treadle_future *future);

bool future_on_ready(treadle_client *client, const struct msg_ready *ready, struct error *err);
bool future_on_failed(treadle_client *client, const struct msg_failed *failed, struct error *err);
/* Moves the releases so far to the end of the outbox. False if memory runs out. */
bool futures_encode_releases(treadle_client *client);
void futures_on_session_end(treadle_client *client);
void futures_free(treadle_client *client);
