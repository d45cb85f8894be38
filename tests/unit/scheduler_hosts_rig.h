/* Adds hosts, and tasks that ask for parts of them, to the rig of the scheduler's core. */
#pragma once

#include "tests/unit/scheduler_rig.h"

#include <treadle/treadle.h>

#define HOST_RAM (64 * GIB)
#define HOST_LIMIT (4 * GIB) /* of each worker's buffers in host memory */

enum {
    HOST_CORES = 4
};

/* What `join` leaves out is that of a host named "h", with HOST_CORES and HOST_RAM. */
static inline void add_host_worker(uint64_t worker, struct msg_join join)
{
    join.host = join.host ? join.host : "h";
    join.cpus = join.cpus ? join.cpus : HOST_CORES;
    join.host_limit = join.host_limit ? join.host_limit : HOST_LIMIT;
    join.host_memory = HOST_RAM;
    add_worker_with(worker, join);
}

/* These take any fields of `join`, or none: ADD_GPU(W0, .host = "other") */
#define ADD_GPU(worker, ...) add_host_worker(worker, (struct msg_join){.is_gpu = true, __VA_ARGS__})
#define ADD_CPU(worker, ...) \
    add_host_worker(worker, (struct msg_join){.is_gpu = false, __VA_ARGS__})

/* These give a task's encoded needs: SUBMIT(.needs = ON_CPU(.cpus = 2)) */
#define NEEDS(...) encode_needs((struct msg_needs){__VA_ARGS__})
#define ON_CPU(...) NEEDS(.device = TREADLE_CPU_WORKER, __VA_ARGS__)

static inline void submit_cpu_tasks(size_t count)
{
    for (size_t i = 0; i < count; i++)
        SUBMIT(.needs = ON_CPU());
}

/* Ends the turn, and returns how many `assign` messages are in the worker's mailbox. */
static inline size_t count_assigned(uint64_t worker)
{
    end_turn();
    return mail_count(&mail[worker], MSG_assign);
}

/* Has the attempt in the worker's oldest `assign` succeed, and returns the id of its task. */
static inline uint64_t finish_next(uint64_t worker, uint64_t size, uint64_t duration)
{
    end_turn();
    struct msg_assign assign = *TAKE(&mail[worker], assign);
    finish_attempt(worker, assign.attempt, size, duration);
    return assign.task;
}

static inline void assert_explanation(uint64_t task, const char *text)
{
    end_turn();
    mail_discard_all(&mail[CLIENT]);
    FROM(CLIENT, explain, .request = take_id(), .buffer = task);
    struct span reply = TAKE(&mail[CLIENT], ready)->value;
    char explanation[INLINE_LIMIT + 1];
    snprintf(explanation, sizeof explanation, "%.*s", (int)reply.size, (const char *)reply.data);
    assert_contains(explanation, text);
}
