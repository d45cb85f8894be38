/*
 * A rig for testing the scheduler's core alone. The test plays every client and worker: it delivers
 * their messages to the core, and finds what the core has sent them in a mailbox for each. Time
 * passes only when the test changes `now`.
 *
 * The core places tasks only at the end of a turn. A test ends one with end_turn(), and so do the
 * helpers whose comments say so.
 */
#pragma once

#include "proto/codec/code.h"
#include "proto/messages/ids.h"
#include "scheduler/core/core.h"
#include "tests/unit/mailbox.h"

#include <stdio.h>

#define MEMORY_LIMIT (16 * GIB) /* of each worker */
#define TIMELINE_LIMIT (512 * KIB)
#define CLIENT_GRACE (10 * SECOND)
#define WORKER_GRACE (2 * SECOND)

enum {
    EPOCH = 5,
    WORKER_LOSS_LIMIT = 3
};

/* The ids of peers. A worker is named after its id: "w0", "w1", and so on. */
enum {
    CLIENT = 1,
    W0,
    W1,
    W2,
    W3,
    PEER_LIMIT = 32
};

/* What a test may set. */
static uint64_t now;
static uint64_t lineage_limit;        /* before it starts the scheduler */
static uint64_t last_id;              /* the highest that CLIENT has used */
static struct bytes pending_messages; /* which go to the core with the next delivery */

static struct scheduler *scheduler;
static uint64_t plain_function, gpu_function; /* of CLIENT; only the second needs a GPU */
static struct error err;                      /* of the last event that the core refused */

/* What the core has done, by peer. */
static struct mailbox mail[PEER_LIMIT];
static bool has_session_ended[PEER_LIMIT];

/* ---- Events and messages ---- */

/* Delivers an event, and carries out the core's actions. Returns false if the core refuses it. */
static inline bool deliver_event(struct scheduler_event event)
{
    event.now = now;
    bool is_accepted = scheduler_step(scheduler, &event, &err);
    struct scheduler_action action;
    while (scheduler_next_action(scheduler, &action)) {
        require(!has_session_ended[action.peer]);
        if (action.kind == SEND_OUTBOX)
            mail_collect(&mail[action.peer], action.outbox);
        else
            has_session_ended[action.peer] = true;
    }
    return is_accepted;
}

/* Delivers an event that the core must accept: EVENT(PEER_LEFT, .peer = W0) */
#define EVENT(...) require(deliver_event((struct scheduler_event){.kind = __VA_ARGS__}))

static inline void end_turn(void)
{
    EVENT(TURN_ENDED);
}

/* Delivers the pending messages as one batch from `peer`. Returns false if the core refuses one. */
static inline bool deliver_pending(uint64_t peer)
{
    struct span messages = bytes_span(&pending_messages);
    pending_messages.size = 0;
    return deliver_event(
        (struct scheduler_event){.kind = PEER_SENT, .peer = peer, .messages = messages});
}

/* Delivers a message, and gives false if the core refuses it: DELIVER(W0, ended, .attempt = 7) */
#define DELIVER(peer, ...) (ENCODE(&pending_messages, __VA_ARGS__) && deliver_pending(peer))

/* Like DELIVER(), but fails the test if the core refuses the message. */
#define FROM(...) (DELIVER(__VA_ARGS__) ? (void)0 : ck_abort_msg("%s", err.message))

/* Like FROM(), for a message whose body is already in a struct. */
static inline void deliver_body(uint64_t peer, enum message_type type, const void *body)
{
    require(message_encode(&pending_messages, type, body));
    require(deliver_pending(peer));
}

/* ---- Peers ---- */

/* The name is valid until the next call. */
static inline const char *worker_name(uint64_t worker)
{
    static char name[24];
    snprintf(name, sizeof name, "w%lu", worker - W0);
    return name;
}

/* Starts a peer's session. Returns false if the core refuses the peer. */
static inline bool deliver_arrival(uint64_t peer, enum program role, const char *name)
{
    return deliver_event(
        (struct scheduler_event){.kind = PEER_ARRIVED, .peer = peer, .role = role, .name = name});
}

/* Starts a worker's session, and has it join. Its memory limit and address are filled in here. */
static inline void add_worker_with(uint64_t worker, struct msg_join join)
{
    require(deliver_arrival(worker, PROGRAM_WORKER, worker_name(worker)));
    join.memory_limit = MEMORY_LIMIT;
    join.address = worker_name(worker);
    deliver_body(worker, MSG_join, &join);
}

static inline void add_cpu_worker(uint64_t worker)
{
    add_worker_with(worker, (struct msg_join){.is_gpu = false});
}

static inline void add_gpu_worker(uint64_t worker)
{
    add_worker_with(worker, (struct msg_join){.is_gpu = true});
}

/* ---- The client ---- */

/* Returns an id of CLIENT that it has not used yet. */
static inline uint64_t take_id(void)
{
    return ++last_id;
}

/* The code of all functions. The core never looks into it. */
#define PLUGIN_CODE ((struct span){"plugin", sizeof "plugin" - 1})

/* Defines a function of CLIENT, and returns its id. Only `name` need be given. */
static inline uint64_t define_function(struct msg_function function)
{
    struct code_hash hash = code_hash_of(PLUGIN_CODE);
    require(code_encode(&pending_messages, &hash, PLUGIN_CODE));
    function.id = take_id();
    function.hash = code_hash_span(&hash);
    if (!function.language)
        function.language = "c";
    deliver_body(CLIENT, MSG_function, &function);
    return function.id;
}

/* Encodes the `needs` of a task. The result is valid until the next call, or that of only_on(). */
static inline struct span encode_needs(struct msg_needs needs)
{
    static struct bytes encoded;
    encoded.size = 0;
    require(message_encode(&encoded, MSG_needs, &needs));
    return bytes_span(&encoded);
}

/* Like encode_needs(), for a task that may run on one worker only. */
static inline struct span only_on(uint64_t worker)
{
    const char *name = worker_name(worker);
    return encode_needs((struct msg_needs){.workers = {&name, 1}});
}

/*
 * Submits a task of CLIENT, and returns its id, which is also that of its first output. Unless
 * `submit` says otherwise, the task calls `plain_function` and has one output.
 */
static inline uint64_t submit_task(struct msg_submit submit)
{
    if (!submit.function)
        submit.function = plain_function;
    submit.output_count = max_u64(submit.output_count, 1);
    submit.task = last_id + 1;
    last_id += submit.output_count;
    deliver_body(CLIENT, MSG_submit, &submit);
    return submit.task;
}

/* Takes any fields of `submit`, or none: SUBMIT(.inputs = NUMBERS(a, b)) */
#define SUBMIT(...) submit_task((struct msg_submit){.task = 0, __VA_ARGS__})

/* ---- Attempts ---- */

static inline uint64_t expect_assignment_at(uint64_t worker, uint64_t task, const char *file,
                                            int line)
{
    end_turn();
    const struct msg_assign *assign = &mail_expect(&mail[worker], MSG_assign, file, line)->assign;
    ck_assert_msg(assign->task == task, "%s:%d: another task was assigned", file, line);
    return assign->attempt;
}

/*
 * Ends the turn, and takes the worker's oldest `assign`, which must be of `task`. Gives the id of
 * the attempt.
 */
#define expect_assignment(worker, task) expect_assignment_at(worker, task, __FILE__, __LINE__)

/* Has the worker report that an attempt has succeeded, with one output of `size` bytes. */
static inline void finish_attempt(uint64_t worker, uint64_t attempt, uint64_t size,
                                  uint64_t duration)
{
    FROM(worker, output, .attempt = attempt, .size = size);
    FROM(worker, ended, .attempt = attempt, .duration = duration);
}

/*
 * Runs a task on the worker, which ends the turn, and returns its output of `size` bytes. From then
 * on, the scheduler expects `plain_function` to take about `duration`.
 */
static inline uint64_t make_buffer_on(uint64_t worker, uint64_t size, uint64_t duration)
{
    uint64_t task = SUBMIT(.needs = only_on(worker));
    finish_attempt(worker, expect_assignment(worker, task), size, duration);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
    return task;
}

/* ---- Assertions ---- */

/* Ends the turn, and asserts that neither W0 nor W1 has an `assign` in its mailbox. */
static inline void assert_nothing_assigned(void)
{
    end_turn();
    assert_mail(&mail[W0], assign, 0);
    assert_mail(&mail[W1], assign, 0);
}

/* Ends the turn, and takes CLIENT's oldest `failed`, which must have that buffer and status. */
static inline const struct msg_failed *assert_failed(uint64_t buffer, treadle_status status)
{
    end_turn();
    const struct msg_failed *failed = TAKE(&mail[CLIENT], failed);
    ck_assert_uint_eq(failed->buffer, buffer);
    ck_assert_uint_eq(failed->status, status);
    return failed;
}

/* Takes the worker's oldest `drop`, which must name that buffer alone. */
static inline void assert_dropped(uint64_t worker, uint64_t buffer)
{
    assert_numbers(TAKE(&mail[worker], drop)->buffers, NUMBERS(buffer));
}

/* Asserts that the core counts no task and no buffer, either in all or on any worker. */
static inline void assert_nothing_is_left(void)
{
    FROM(CLIENT, inspect, .request = 1);
    while (mail_count(&mail[CLIENT], MSG_worker_info) > 0) {
        const struct msg_worker_info *worker = TAKE(&mail[CLIENT], worker_info);
        require(worker->task_count == 0 && worker->buffer_count == 0);
    }
    const struct msg_inspected *totals = TAKE(&mail[CLIENT], inspected);
    require(totals->task_count == 0 && totals->buffer_count == 0);
}

/* ---- Fixtures ---- */

/* Starts a scheduler with no journal and no workers. CLIENT has defined its two functions. */
static inline void start_scheduler(void)
{
    scheduler = scheduler_create(&(struct scheduler_options){
        .epoch = EPOCH,
        .client_grace = CLIENT_GRACE,
        .worker_grace = WORKER_GRACE,
        .worker_loss_limit = WORKER_LOSS_LIMIT,
        .lineage_limit = lineage_limit,
        .timeline_limit = TIMELINE_LIMIT,
    });
    for (size_t peer = 0; peer < PEER_LIMIT; peer++) {
        mail_discard_all(&mail[peer]);
        has_session_ended[peer] = false;
    }
    now = SECOND;
    last_id = id_for(CLIENT, 0);
    require(deliver_arrival(CLIENT, PROGRAM_CLIENT, "client"));
    plain_function = define_function((struct msg_function){.name = "f"});
    gpu_function = define_function((struct msg_function){.name = "f", .needs_gpu = true});
}

static inline void start_with_two_workers(void)
{
    start_scheduler();
    add_cpu_worker(W0);
    add_cpu_worker(W1);
}

static inline void stop_scheduler(void)
{
    scheduler_destroy(scheduler);
    scheduler = NULL; /* so that the leak checker reports whatever was not freed */
}
