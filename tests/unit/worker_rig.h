/*
 * A stand-in driver for tests of the worker's core, with a clock that the test sets. It creates
 * slabs and starts an executor at once, and allows only one executor at a time. The test itself
 * plays the scheduler and the executor, and ends transfers and moves.
 */
#pragma once

#include "proto/codec/code.h"
#include "tests/unit/mailbox.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/core.h"

#define MEMORY_LIMIT (64 * MIB)
#define DEVICE_SIZE (80 * MIB)
#define MEMORY_TIMEOUT (10 * SECOND)
#define IDLE_TIMEOUT (60 * SECOND)

/* The id of the function that every worker starts with. */
enum {
    FUNCTION = 1
};

/* What a test may set. */
static bool is_gpu;            /* before it starts the worker */
static uint64_t task_limit;    /* likewise; 0 for MEMORY_LIMIT */
static uint64_t largest_slab;  /* that the device grants */
static uint64_t cached_bytes;  /* of the device that the executor holds, until it exits */
static uint64_t foreign_bytes; /* of the device that other programs hold */
static struct claims claims;
static struct bytes pending_messages; /* which go to the core with the next delivery */

static struct worker_core *core;
static uint64_t now;
static struct error err; /* of the last event that failed */

/* What the core has sent, and what it has asked for. */
static struct mailbox to_scheduler, control, work;
static struct msg_usage usage; /* the latest */
static uint64_t executor;      /* its id, or 0 if there is none */
static bool was_killed;
static uint64_t slab_to_destroy; /* until the test calls destroy_slab(); otherwise 0 */
static struct worker_action last_fetch, last_start;
static uint64_t executor_ram_limit;
static struct move *moves[64]; /* under way, oldest first */
static size_t move_count;
static bool has_released_host_memory;
static size_t measurement_count;

/* ---- Events and turns ---- */

static inline bool deliver_event(struct worker_event event)
{
    event.now = now;
    return worker_step(core, &event, &err);
}

/* Delivers an event without ending the turn: EVENT(SLAB_DESTROYED, .id = 1). */
#define EVENT(...) require(deliver_event((struct worker_event){.kind = __VA_ARGS__}))
#define FAILURE(status, message) (&(const struct error){status, message})

/* A slab that is being created counts as taken. */
static inline uint64_t device_bytes_taken(void)
{
    return worker_core_pipeline(core)->memory->usage.pool_bytes + cached_bytes + foreign_bytes;
}

static inline void perform_action(const struct worker_action *action)
{
    switch (action->kind) {
    case START_EXECUTOR:
        require(!executor);
        executor = action->id;
        last_start = *action;
        executor_ram_limit = 0;
        claims = (struct claims){0};
        EVENT(EXECUTOR_STARTED, .id = executor, .claims = &claims);
        break;
    case FIND_PORT:
        EVENT(PORT_FOUND, .id = action->id, .size = 29500);
        break;

    case KILL_EXECUTOR:
        require(action->id == executor && !was_killed);
        was_killed = true;
        break;
    case CREATE_SLAB:
        if (action->size > largest_slab || device_bytes_taken() > DEVICE_SIZE)
            EVENT(SLAB_CREATED, .id = action->id,
                  .failure = FAILURE(TREADLE_NO_MEMORY, "it is full"));
        else
            EVENT(SLAB_CREATED, .id = action->id, .handle = {"handle", 6});
        break;
    case DESTROY_SLAB:
        require(!slab_to_destroy);
        slab_to_destroy = action->id;
        break;
    case FETCH:
        last_fetch = *action;
        break;
    case MOVE:
        require(move_count < COUNT_OF(moves));
        moves[move_count++] = action->move;
        break;
    case MEASURE_DEVICE:
        measurement_count++;
        EVENT(DEVICE_MEASURED, .size = DEVICE_SIZE - device_bytes_taken());
        break;
    case LIMIT_EXECUTOR:
        require(action->id == executor);
        executor_ram_limit = action->size;
        break;
    case LOG_RERUN:
        break;
    case RELEASE_HOST_MEMORY:
        has_released_host_memory = true;
        break;
    }
}

/* Returns true if there were any. */
static inline bool perform_actions(void)
{
    bool had_any = false;
    struct worker_action action;
    while (worker_next_action(core, &action)) {
        perform_action(&action);
        had_any = true;
    }
    return had_any;
}

static inline void collect_messages(void)
{
    mail_collect(&to_scheduler, worker_outbox(core));
    while (mail_count(&to_scheduler, MSG_usage) > 0)
        usage = *TAKE(&to_scheduler, usage);
    uint64_t limit = max_u64(task_limit, MEMORY_LIMIT);
    require(usage.pool_bytes <= limit && usage.peak_bytes <= limit);
    if (executor) {
        mail_collect(&control, &worker_executor_outboxes(core, executor)->control);
        mail_collect(&work, &worker_executor_outboxes(core, executor)->work);
    }
}

/* Ends turns until the core has nothing more to do at the present time. */
static inline void end_turn(void)
{
    bool had_actions;
    do {
        EVENT(WORKER_TURN_ENDED);
        had_actions = perform_actions();
    } while (had_actions || worker_deadline(core) <= now);
    collect_messages();
}

static inline void pass_time(uint64_t duration)
{
    now += duration;
    end_turn();
}

/* ---- Messages. Each delivery ends the turn. ---- */

/* `kind` is SCHEDULER_SENT or EXECUTOR_SENT. Returns false if the core refuses a message. */
static inline bool deliver_pending(enum worker_event_kind kind)
{
    struct span messages = bytes_span(&pending_messages);
    pending_messages.size = 0;
    bool is_accepted =
        deliver_event((struct worker_event){.kind = kind, .id = executor, .messages = messages});
    end_turn();
    return is_accepted;
}

/* Delivers one message: DELIVER(SCHEDULER_SENT, revoke, .attempt = 7). */
#define DELIVER(kind, ...) (ENCODE(&pending_messages, __VA_ARGS__) && deliver_pending(kind))

/* These fail the test if the core refuses the message. */
#define MUST_DELIVER(...) (DELIVER(__VA_ARGS__) ? (void)0 : ck_abort_msg("%s", err.message))
#define FROM_SCHEDULER(...) MUST_DELIVER(SCHEDULER_SENT, __VA_ARGS__)
#define FROM_EXECUTOR(...) MUST_DELIVER(EXECUTOR_SENT, __VA_ARGS__)

/* ---- What the driver finishes later ---- */

static inline void report_executor_exit(void)
{
    EVENT(EXECUTOR_EXITED, .id = executor, .failure = FAILURE(TREADLE_FAILED, "it died"));
    executor = 0;
    cached_bytes = 0;
    was_killed = false;
    control.unread.size = 0;
    work.unread.size = 0;
}

/* If attempts are left, the core starts another executor before this returns. */
static inline void reap_executor(void)
{
    report_executor_exit();
    end_turn();
}

static inline void destroy_slab(void)
{
    require(slab_to_destroy);
    EVENT(SLAB_DESTROYED, .id = slab_to_destroy);
    slab_to_destroy = 0;
    end_turn();
}

/* ---- Fixtures ---- */

static inline void start_spilling_worker(uint64_t host_limit, uint64_t disk_limit)
{
    core = worker_core_create(&(struct worker_options){
        .name = "w0",
        .device = "cpu",
        .is_gpu = is_gpu,
        .device_bytes = DEVICE_SIZE,
        .memory_limit = MEMORY_LIMIT,
        .task_limit = task_limit,
        .host_limit = host_limit,
        .disk_limit = disk_limit,
        .spill_dir = "/spill",
        .memory_timeout = MEMORY_TIMEOUT,
        .idle_timeout = IDLE_TIMEOUT,
        .max_executors = 1,
    });
    now = SECOND;
    largest_slab = DEVICE_SIZE;
    measurement_count = 0;
    usage = (struct msg_usage){};
    to_scheduler.unread.size = 0;

    struct span plugin = {"plugin", 6};
    struct code_hash hash = code_hash_of(plugin);
    require(code_encode(&pending_messages, &hash, plugin));
    FROM_SCHEDULER(function, .id = FUNCTION, .name = "f", .hash = code_hash_span(&hash),
                   .language = "c");
}

/* Starts a worker that cannot spill. */
static inline void start_worker(void)
{
    start_spilling_worker(0, 0);
}

static inline void stop_worker(void)
{
    if (executor)
        report_executor_exit();
    worker_core_destroy(core);
    task_limit = 0;
    foreign_bytes = 0;
    core = NULL; /* or the leak checker would take what it points to as still in use */
}
