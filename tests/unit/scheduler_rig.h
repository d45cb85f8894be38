/* A scheduler's core with one client, a clock that the test sets, and a mailbox for each peer. */
#pragma once

#include "proto/codec/code.h"
#include "scheduler/core/core.h"
#include "tests/unit/mailbox.h"

#include <stdio.h>

#define MEMORY_LIMIT (16 * GIB)
#define TIMELINE_LIMIT (512 * KIB)
#define CLIENT_GRACE (10 * SECOND)
#define WORKER_GRACE (2 * SECOND)

enum {
    EPOCH = 5,
    CLIENT = 1,
    W0, /* named "w0", and so on */
    W1,
    W2,
    PEER_LIMIT = 32
};

static struct scheduler *scheduler;
static uint64_t now, last_id, function, gpu_function, lineage_limit;
static struct mailbox mail[PEER_LIMIT];
static bool has_ended[PEER_LIMIT];
static struct bytes draft, needs_draft;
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
    return step(
        (struct scheduler_event){.kind = PEER_ARRIVED, .peer = peer, .role = role, .name = name});
}

static inline void add_worker(uint64_t worker, bool is_gpu)
{
    require(arrive(worker, PROGRAM_WORKER, name_of(worker)));
    SAY(worker, join, .is_gpu = is_gpu, .memory_limit = MEMORY_LIMIT, .address = name_of(worker));
}

static inline uint64_t define_function(bool needs_gpu)
{
    struct span plugin = {"plugin", 6};
    struct code_hash hash = code_hash_of(plugin);
    require(code_encode(&draft, &hash, plugin));
    SAY(CLIENT, function, .id = ++last_id, .name = "f", .hash = code_hash_span(&hash),
        .needs_gpu = needs_gpu, .language = "c");
    return last_id;
}

static inline void start_scheduler(void)
{
    scheduler = scheduler_create(&(struct scheduler_options){EPOCH, CLIENT_GRACE, WORKER_GRACE,
                                                             .lineage_limit = lineage_limit,
                                                             .timeline_limit = TIMELINE_LIMIT});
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

/* The `needs` of a task. They last until the next call. */
static inline struct span only_on(uint64_t worker)
{
    const char *name = name_of(worker);
    needs_draft.size = 0;
    require(ENCODE(&needs_draft, needs, .workers = {&name, 1}));
    return bytes_span(&needs_draft);
}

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
    SAY(CLIENT, inspect, .request = 1);
    for (const struct message *info; (info = mail_take(&mail[CLIENT], MSG_worker_info));)
        require(info->worker_info.task_count == 0 && info->worker_info.buffer_count == 0);
    const struct msg_inspected *totals = TAKE(&mail[CLIENT], inspected);
    require(totals->task_count == 0 && totals->buffer_count == 0);
}

/* ---- Scenarios ---- */

static inline void start_with_two_workers(void)
{
    start_scheduler();
    add_worker(W0, false);
    add_worker(W1, false);
}

/* The next assignment to `worker` must be of `task`. Returns the attempt. */
#define assigned(worker, task) expect_assignment(worker, task, __FILE__, __LINE__)

static inline uint64_t expect_assignment(uint64_t worker, uint64_t task, const char *file, int line)
{
    end_turn();
    const struct msg_assign *assign = &mail_expect(&mail[worker], MSG_assign, file, line)->assign;
    ck_assert_msg(assign->task == task, "%s:%d: another task was assigned", file, line);
    return assign->attempt;
}

static inline void assert_nothing_assigned(void)
{
    end_turn();
    assert_mail(&mail[W0], assign, 0);
    assert_mail(&mail[W1], assign, 0);
}

static inline void finish(uint64_t worker, uint64_t attempt, uint64_t size, uint64_t duration)
{
    SAY(worker, output, .attempt = attempt, .size = size);
    SAY(worker, ended, .attempt = attempt, .duration = duration);
}

/* The scheduler takes `duration` to be usual for `function` from then on. */
static inline uint64_t make_on(uint64_t worker, uint64_t size, uint64_t duration)
{
    uint64_t task = SUBMIT(.needs = only_on(worker));
    finish(worker, assigned(worker, task), size, duration);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
    return task;
}

static inline const struct msg_failed *assert_failed(uint64_t buffer, treadle_status status)
{
    end_turn();
    const struct msg_failed *failed = TAKE(&mail[CLIENT], failed);
    ck_assert_uint_eq(failed->buffer, buffer);
    ck_assert_uint_eq(failed->status, status);
    return failed;
}

static inline void assert_dropped(uint64_t worker, uint64_t buffer)
{
    struct numbers dropped = TAKE(&mail[worker], drop)->buffers;
    ck_assert_uint_eq(dropped.count, 1);
    ck_assert_uint_eq(dropped.items[0], buffer);
}
