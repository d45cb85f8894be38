/*
 * The client's record, and the one lock through which its threads cooperate.
 *
 * Each client has an I/O thread, which owns the links. Every other thread that calls the library is
 * a program thread. A program thread takes the lock, appends messages to the outbox, and wakes the
 * I/O thread to send them. If it needs the outcome, it then waits for a change. The I/O thread
 * takes the lock to record what the scheduler says, and wakes all the threads that wait.
 *
 * "The lock", anywhere in this library, is this one. A function that waits gives the lock up
 * meanwhile, so its caller must not rely on anything that it read before the call.
 */
#pragma once

#include "client/lib/base/io.h"
#include "client/lib/base/nesting.h"
#include "common/config/settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <treadle/treadle.h>

/* While more bytes of messages than this are unconfirmed, program threads wait to add more. */
#define BACKLOG_LIMIT (8 * MIB)

/* Lets Ctrl-C end the waits of one thread. Only the Python package sets one up. */
struct interrupter {
    bool (*is_interrupted)(void); /* called without the lock; NULL if no wait can be interrupted */
    pthread_t thread;             /* whose waits poll that function */
    uint64_t next_poll;
};

struct treadle_client {
    /* These do not change once the client has connected. */
    struct settings settings;
    unsigned fork_depth; /* how many forks had led to the process that connected */
    pthread_t io_thread;

    /* Each of these belongs to the module of that name, whose header says which lock it needs. */
    struct futures *futures;
    struct notices *notices;
    struct functions *functions;
    struct user_memory *user_memory;
    struct transfer_ops *transfer_ops;
    struct kept_copies *kept_copies;
    struct inspection *inspection;
    struct io io;
    struct nesting nesting;

    /* The lock guards all the fields after it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic uint64_t change_count; /* a thread that spins reads this without the lock */
    struct interrupter interrupter;

    struct bytes outbox; /* whole messages, which the I/O thread takes at its next turn */
    size_t backlog;      /* bytes that have left the outbox, and are not yet confirmed */
    uint64_t last_id;    /* the latest id to be given out; 0 until the client has connected */

    uint64_t restart_count;  /* how often the scheduler has restarted during this session */
    char *journal_problem;   /* why the scheduler cannot write its journal, or NULL */
    struct error end_reason; /* why the session has ended; its status is TREADLE_OK until then */
    bool should_hang_up;     /* asks the I/O thread to end the session */
    bool should_stop;        /* asks the I/O thread to exit */
};

/* ---- The record. These need no lock. ---- */

/* Makes a client with no settings, modules or thread. Returns NULL if memory runs out. */
treadle_client *client_new(struct interrupter interrupter);

/* Frees the record and its settings. The I/O thread and the modules must be gone already. */
void client_free(treadle_client *client);

/*
 * Whether this process is a forked child of the one that connected. The child has no I/O thread and
 * may have inherited the lock as taken, so it must leave the client alone.
 */
bool client_is_inherited(const treadle_client *client);

/* Checks the client that a public call was given: fails if it is NULL or inherited. */
bool client_check(const treadle_client *client, struct error *err);

/* The name under which a client that has connected appears in logs and links. */
static inline const char *client_name(const treadle_client *client)
{
    return client->io.node.name;
}

/* ---- The lock ---- */

static inline void client_lock(treadle_client *client)
{
    pthread_mutex_lock(&client->lock);
}

static inline void client_unlock(treadle_client *client)
{
    pthread_mutex_unlock(&client->lock);
}

/* Unlocks, and wakes the I/O thread to take the messages and other work that were added. */
void client_unlock_and_send(treadle_client *client);

/* Unlocks, and wakes every program thread that waits for a change. */
void client_unlock_and_notify(treadle_client *client);

/* ---- Waiting. These are for program threads, and need the lock. ---- */

/*
 * Waits until something may have changed, so the caller must test its condition again and call this
 * in a loop. Returns false once the deadline has passed, or if the thread has been interrupted.
 * Time for which the process is suspended does not count, as long as the loop keeps to one
 * deadline.
 */
bool client_await_change(treadle_client *client, uint64_t deadline);

/* Waits until something may have changed, with no deadline and no regard for interrupts. */
void client_await_change_uninterruptibly(treadle_client *client);

/*
 * Waits until the backlog is within its limit, so that the caller may add to the outbox. Fails if
 * the session has ended, if the thread is interrupted, or if the backlog is over the limit while
 * the scheduler cannot write its journal.
 */
bool client_await_room(treadle_client *client, struct error *err);

/* ---- The session. These need the lock. ---- */

static inline bool client_has_ended(const treadle_client *client)
{
    return client->end_reason.status != TREADLE_OK;
}

static inline bool client_is_backlogged(const treadle_client *client)
{
    return client->outbox.size + client->backlog > BACKLOG_LIMIT;
}

/* Fails, with the reason, if the session has ended. */
bool client_check_session(const treadle_client *client, struct error *err);

/* Takes `count` consecutive ids for futures or functions, and stores the lowest in `*first`. */
bool client_allocate_ids(treadle_client *client, uint64_t count, uint64_t *first,
                         struct error *err);

/* Remembers a copy of the scheduler's problem with its journal. "" means that there is none. */
bool client_set_journal_problem(treadle_client *client, const char *problem, struct error *err);

/* ---- Sending. This is for a program thread that does not hold the lock. ---- */

/* Queues a copy of whole messages that get no answer. It waits as client_await_room() does. */
bool client_send(treadle_client *client, struct span messages, struct error *err);
