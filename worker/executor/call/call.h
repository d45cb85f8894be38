/*
 * One running call of a task's function: the record behind the treadle_call that the function is
 * given. This module has what the whole task API builds on, which is failing the task and
 * allocating from the pool. A call lives on the stack, and ends when the function returns.
 */
#pragma once

#include "worker/executor/call/workspace.h"
#include "worker/executor/runtime/runtime.h"

#include <msgpack.h>
#include <stdarg.h>
#include <treadle/task.h>

struct rank;
struct task_states;

struct call {
    treadle_call api;
    struct runtime *runtime;
    struct workspace *workspace;
    struct task_states *states;
    struct rank *rank;
    const struct msg_run *run;
    enum launch_role role;
    struct lane *lane;
    struct launch_record *launch;
    struct function_entry entry;

    struct pool_range reservation; /* what is left of the room that is set aside for this launch */
    uint64_t block_count; /* the number of blocks that the task has allocated from the slabs */
    bool moves_inputs;    /* the pool cannot hold both the inputs and the task's copies */
    msgpack_object args;  /* nil until call_args_get() has decoded them */
};

static inline struct call *call_of(treadle_call *api)
{
    return CONTAINER_OF(api, struct call, api);
}

/* Whether memory with this placement is a GPU's. */
static inline bool call_is_on_gpu(const struct call *call, enum placement placement)
{
    return placement == PLACE_IN_POOL && call->runtime->device.is_gpu;
}

/* ---- Failing ---- */

/* Whether the task has neither failed nor been starved of memory so far. */
static inline bool call_is_ok(const struct call *call)
{
    return launch_record_is_ok(call->launch);
}

/* These two fail the task, unless something has gone wrong already. They return `status`. */
treadle_status call_fail(struct call *call, treadle_status status, const char *format, ...)
    PRINTF_LIKE(3);
treadle_status call_vfail(struct call *call, treadle_status status, const char *format,
                          va_list arguments) __attribute__((format(printf, 3, 0)));

/* ---- Allocating blocks. These calls may wait, as runtime_await_lease() describes. ---- */

/* Whether call_allocate_block() can find `size` bytes without asking the worker. */
bool call_has_room_for(const struct call *call, uint64_t size);

/*
 * Allocates a block from the call's reservation if it fits there, and otherwise from the executor's
 * lease. The block's number is the new `block_count`. The worker frees the block when the launch
 * has ended, unless it has become an output or has been retained. Returns NULL, and does not fail
 * the task, if the pool has no room or this process is a forked child.
 */
char *call_allocate_block(struct call *call, uint64_t size);

/*
 * Allocates a block of a GPU worker's host memory, which is numbered and freed as a block of the
 * pool is. Returns NULL, and does not fail the task, if the worker has no such memory to give.
 */
char *call_allocate_host_block(struct call *call, uint64_t size);

/*
 * Reports that the task's inputs have been copied out of the pool, so that the worker can spill
 * them, and waits for the reservation that takes their place. Returns false if there is no room.
 */
bool call_reserve_in_place_of_inputs(struct call *call);
