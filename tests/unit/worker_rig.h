/*
 * A worker's core with a clock that the test sets. Slabs and executors, one at a time, come at
 * once; the test plays the scheduler, the executor, the transfers and the moves.
 */
#pragma once

#include "proto/codec/code.h"
#include "tests/unit/mailbox.h"
#include "worker/core/core.h"

#define MEMORY_LIMIT (64 * MIB)
#define MEMORY_TIMEOUT (10 * SECOND)
#define IDLE_TIMEOUT (60 * SECOND)

enum {
    FUNCTION = 1
};

static struct worker_core *core;
static bool is_gpu;
static uint64_t now;
static struct mailbox to_scheduler, control, work;
static struct msg_usage usage;
static struct bytes draft;
static struct error err;

static uint64_t executor; /* 0 if there is none */
static struct claims claims;
static bool was_killed;
static uint64_t device_size;       /* of the largest slab that it grants */
static uint64_t slab_to_destroy;   /* until the test says that it has been */
static struct worker_action fetch; /* the last */
static struct move *moves[64];     /* under way, oldest first */
static size_t move_count;
static bool has_released_host;

static inline bool step(struct worker_event event)
{
    event.now = now;
    return worker_step(core, &event, &err);
}

#define HAPPEN(...) require(step((struct worker_event){.kind = __VA_ARGS__}))
#define FAILURE(status, message) (&(const struct error){status, message})

static inline void perform(const struct worker_action *action)
{
    switch (action->kind) {
    case START_EXECUTOR:
        require(!executor);
        executor = action->id;
        claims = (struct claims){0};
        HAPPEN(EXECUTOR_STARTED, .id = executor, .claims = &claims);
        break;
    case KILL_EXECUTOR:
        require(action->id == executor && !was_killed);
        was_killed = true;
        break;
    case CREATE_SLAB:
        HAPPEN(SLAB_CREATED, .id = action->id, .handle = {"handle", 6},
               .failure =
                   action->size > device_size ? FAILURE(TREADLE_NO_MEMORY, "it is full") : NULL);
        break;
    case DESTROY_SLAB:
        require(!slab_to_destroy);
        slab_to_destroy = action->id;
        break;
    case FETCH:
        fetch = *action;
        break;
    case MOVE:
        require(move_count < COUNT_OF(moves));
        moves[move_count++] = action->move;
        break;
    case RELEASE_HOST:
        has_released_host = true;
        break;
    }
}

static inline void end_turn(void)
{
    for (bool acted = true; acted || worker_deadline(core) <= now;) {
        HAPPEN(WORKER_TURN_ENDED);
        acted = false;
        for (struct worker_action action; worker_next_action(core, &action); acted = true)
            perform(&action);
    }
    mail_collect(&to_scheduler, worker_outbox(core));
    for (const struct message *message; (message = mail_take(&to_scheduler, MSG_usage));)
        usage = message->usage;
    require(usage.pool_bytes <= MEMORY_LIMIT && usage.peak_bytes <= MEMORY_LIMIT);
    if (executor) {
        mail_collect(&control, &worker_executor_outboxes(core, executor)->control);
        mail_collect(&work, &worker_executor_outboxes(core, executor)->work);
    }
}

static inline void pass_time(uint64_t duration)
{
    now += duration;
    end_turn();
}

static inline bool send_draft(int kind)
{
    struct span messages = bytes_span(&draft);
    draft.size = 0;
    bool accepted = step((struct worker_event){kind, .id = executor, .messages = messages});
    end_turn();
    return accepted;
}

#define ACCEPTS(kind, ...) (ENCODE(&draft, __VA_ARGS__) && send_draft(kind))
#define SAY(...) (ACCEPTS(__VA_ARGS__) ? (void)0 : ck_abort_msg("%s", err.message))
#define SCHEDULER_SAYS(...) SAY(SCHEDULER_SENT, __VA_ARGS__)
#define EXECUTOR_SAYS(...) SAY(EXECUTOR_SENT, __VA_ARGS__)

static inline void forget_executor(void)
{
    HAPPEN(EXECUTOR_EXITED, .id = executor, .failure = FAILURE(TREADLE_FAILED, "it died"));
    executor = control.unread.size = work.unread.size = 0;
    was_killed = false;
}

static inline void reap_executor(void)
{
    forget_executor();
    end_turn();
}

static inline void destroy_slab(void)
{
    require(slab_to_destroy);
    HAPPEN(SLAB_DESTROYED, .id = slab_to_destroy);
    slab_to_destroy = 0;
    end_turn();
}

static inline void start_spilling_worker(uint64_t host_limit, uint64_t disk_limit)
{
    core = worker_core_create(
        &(struct worker_options){"w0", "cpu", MEMORY_LIMIT, MEMORY_TIMEOUT, IDLE_TIMEOUT,
                                 .max_executors = 1, .is_gpu = is_gpu, .host_limit = host_limit,
                                 .disk_limit = disk_limit, .spill_dir = "/spill"});
    now = SECOND;
    device_size = MEMORY_LIMIT;
    usage = (struct msg_usage){};
    to_scheduler.unread.size = 0;

    struct span plugin = {"plugin", 6};
    struct code_hash hash = code_hash_of(plugin);
    require(code_encode(&draft, &hash, plugin));
    SCHEDULER_SAYS(function, .id = FUNCTION, .name = "f", .hash = code_hash_span(&hash),
                   .language = "c");
}

static inline void start_worker(void)
{
    start_spilling_worker(0, 0);
}

static inline void stop_worker(void)
{
    if (executor)
        forget_executor();
    worker_core_destroy(core);
    core = NULL; /* so that a leak is seen as one */
}
