/* A scheduler's core with one client, a clock that the test sets, and a mailbox for each peer. */
#pragma once

#include "proto/code.h"
#include "scheduler/core/core.h"
#include "tests/unit/mailbox.h"

#include <stdio.h>

#define CLIENT_GRACE (10 * SECOND)
#define WORKER_GRACE (2 * SECOND)

enum {
    EPOCH = 5,
    CLIENT = 1,
    W0, /* named "w0", and so on */
    W1,
    PEER_LIMIT = 32
};

static struct scheduler *scheduler;
static uint64_t now, last_id, function, gpu_function;
static struct mailbox mail[PEER_LIMIT];
static bool has_ended[PEER_LIMIT];
static struct bytes draft;
static struct error err;

static inline bool step(struct scheduler_event event)
{
    event.now = now;
    bool accepted = scheduler_step(scheduler, &event, &err);
    for (struct scheduler_action action; scheduler_next_action(scheduler, &action);) {
        require(!has_ended[action.peer]);
        if (action.kind == SEND_OUTBOX)
            mail_collect(&mail[action.peer], action.outbox);
        else
            has_ended[action.peer] = true;
    }
    return accepted;
}

static inline void happen(int kind, uint64_t peer)
{
    require(step((struct scheduler_event){.kind = kind, .peer = peer}));
}

static inline void end_turn(void)
{
    happen(TURN_ENDED, 0);
}

static inline bool send_draft(uint64_t peer)
{
    struct span messages = bytes_span(&draft);
    draft.size = 0;
    return step((struct scheduler_event){.kind = PEER_SENT, .peer = peer, .messages = messages});
}

#define ACCEPTS(peer, ...) (ENCODE(&draft, __VA_ARGS__) && send_draft(peer))
#define SAY(...) (ACCEPTS(__VA_ARGS__) ? (void)0 : ck_abort_msg("%s", err.message))

/* ---- Peers ---- */

/* Lasts until the next call. */
static inline const char *name_of(uint64_t worker)
{
    static char name[24];
    snprintf(name, sizeof name, "w%lu", worker - W0);
    return name;
}

static inline bool arrive(uint64_t peer, enum program role, const char *name)
{
    return step((struct scheduler_event){PEER_ARRIVED, .peer = peer, .role = role, .name = name});
}

static inline void add_worker(uint64_t worker, bool is_gpu)
{
    require(arrive(worker, PROGRAM_WORKER, name_of(worker)));
    SAY(worker, join, .is_gpu = is_gpu, .memory_limit = 16 * GIB, .address = name_of(worker));
}

static inline uint64_t define_function(bool needs_gpu)
{
    struct span plugin = {"plugin", 6};
    struct code_hash hash = code_hash_of(plugin);
    require(code_encode(&draft, &hash, plugin));
    SAY(CLIENT, function, ++last_id, "f", code_hash_span(&hash), needs_gpu, .language = "c");
    return last_id;
}

static inline void start_scheduler(void)
{
    scheduler = scheduler_create(&(struct scheduler_options){EPOCH, CLIENT_GRACE, WORKER_GRACE});
    for (size_t peer = 0; peer < PEER_LIMIT; peer++) {
        mail[peer].unread.size = 0;
        has_ended[peer] = false;
    }
    now = SECOND;
    last_id = (uint64_t)CLIENT << LOCAL_ID_BITS;
    require(arrive(CLIENT, PROGRAM_CLIENT, "client"));
    function = define_function(false);
    gpu_function = define_function(true);
}

static inline void stop_scheduler(void)
{
    scheduler_destroy(scheduler);
    scheduler = NULL; /* so that a leak is seen as one */
}

/* ---- The client ---- */

/* By default it calls `function`, for one output. */
static inline uint64_t submit_task(struct msg_submit task)
{
    task.task = last_id + 1;
    task.function = task.function ? task.function : function;
    task.output_count = max_u64(task.output_count, 1);
    last_id += task.output_count;
    require(message_encode(&draft, MSG_submit, &task) && send_draft(CLIENT));
    return task.task;
}

#define SUBMIT(...) submit_task((struct msg_submit){.task = 0, __VA_ARGS__})

static inline void assert_nothing_is_left(void)
{
    SAY(CLIENT, inspect, 1);
    for (const struct message *info; (info = mail_take(&mail[CLIENT], MSG_worker_info));)
        require(info->worker_info.task_count == 0 && info->worker_info.buffer_count == 0);
    const struct msg_inspected *totals = TAKE(&mail[CLIENT], inspected);
    require(totals->task_count == 0 && totals->buffer_count == 0);
}
