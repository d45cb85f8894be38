/*
 * What a client does differently inside a task: it tells the scheduler whose subtasks it submits,
 * and has the task give up its turn while it waits. For any other client these calls do nothing.
 */
#pragma once

#include "common/base/error.h"
#include "common/os/parent_task.h"

#include <treadle/treadle.h>

/* Counts the running function's polls: waits with a time-out of 0 that have found nothing. */
struct polling {
    uint64_t count, first_at; /* since its last real wait */
    bool has_given_up_turn;   /* until it returns */
};

/* The lock guards all but the first three fields, which do not change. */
struct nesting {
    treadle_parent *parent; /* or NULL */
    bool is_nested;         /* it has a parent, and is a client of that parent's cluster */
    struct parent_listener listener;

    struct parent_task task; /* as the scheduler has last been told */
    bool has_sent;           /* anything since a function of the executor last returned */
    bool has_waited;         /* the present task has given up its turn before */
    struct polling polling;
};

/*
 * Needs the lock. Tells the scheduler the present parent, if that has changed. Call it before each
 * message that submits anything.
 */
bool nesting_announce(treadle_client *client, struct error *err);

/* ---- Waiting for other tasks. These need the lock. ---- */

/* A quick call of an actor is back before another task could make use of the turn. */
#define TASK_PATIENCE (500 * MICROSECOND)

/* For a wait that seldom depends on a task that has yet to start, as for a lock or a transfer. */
#define LONG_PATIENCE SECOND

struct task_wait {
    uint64_t patience; /* how long the task keeps its turn. The other fields start as 0. */
    uint64_t tend_at;  /* when it next gives up its turn, or tends its executor */
    uint64_t number;   /* from begin_wait() */
};

/* Does what client_await_change() does. Once the waiting is over, call nesting_end_wait(). */
bool nesting_await_change(treadle_client *client, struct task_wait *wait, uint64_t deadline);
void nesting_end_wait(treadle_client *client, struct task_wait *wait);
