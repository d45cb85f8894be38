/*
 * The executor: a child of the worker that maps its pool and runs functions. All user code runs
 * here, so a crash or a kill costs this process and no data. It is a program for plugins, and a
 * library for Python (python.h).
 */
#pragma once

#include "common/base/map.h"
#include "common/base/must.h"
#include "common/device/device.h"
#include "proto/codec/code.h"
#include "worker/ipc/channel.h"

#include <msgpack.h>
#include <treadle/task.h>

/* An input or an output of a task. */
struct value {
    char *data;
    uint64_t size;
    struct span layout;
    bool is_in_pool; /* and otherwise in this process's heap */

    /* An input's */
    bool is_last_use;
    const treadle_layout *decoded_layout;

    /* An output's; it owns its layout, and its data if that is in the heap */
    bool is_made;
    uint64_t block, input; /* as in the `result` message */
};

/* A task that has been enqueued. It is kept until its place is needed, for later tasks to read. */
struct launch {
    enum outcome outcome;
    treadle_status status;
    char *message;
    struct span detail; /* owned */
    VEC(struct value) outputs;
    bool has_copied_inputs; /* as in the `finished` message */
    bool uses_stream;
    bool is_stamped; /* its work lies between its stamps */
    void *event, *stamps[2];
    void *mark; /* one of those, which fires after its work; if NULL, a later launch's serves */
    uint64_t function;
    uint64_t started, duration;
};

struct lane {
    void *stream;
    uint64_t last_started, last_enqueued, last_reported;
    struct launch *unmarked; /* the last that was enqueued, if it still needs a mark */
    uint64_t last_end;       /* when the last reported task's work ended */
    struct launch launches[LAUNCH_WINDOW];
};

/* What is left of a lease or a reservation. */
struct room {
    char *start;
    uint64_t size;
};

typedef treadle_status task_function(treadle_call *call);

struct loaded_function {
    struct definition definition;
    task_function *entry; /* NULL until it is first run */
    bool is_cuda;
    bool is_brief;       /* too much so to be worth timing on the GPU */
    const void *closure; /* a built-in function's context, or a kernel; it outlasts the function */
};

struct plugin {
    const struct code *code;
    void *handle;
};

struct state {
    const struct lane *lane; /* NULL if it is for the whole executor */
    treadle_create_fn *create;
    treadle_destroy_fn *destroy;
    void *value;
};

struct executor {
    struct channel channel;
    struct bytes control, work, reports;
    struct decoder control_decoder, work_decoder;

    struct device *device;
    char *worker_name;
    uint64_t spin;
    bool is_retiring;
    bool is_forked; /* this process is only a task's child, with a copy of the executor's memory */

    struct map slabs; /* struct slab_memory */
    struct room lease;
    bool awaits_lease;

    struct list codes;
    struct bytes partial_code;
    struct map functions;
    VEC(struct plugin) plugins;
    VEC(struct state) states;
    char *nvrtc_library, *kernel_cache; /* the worker's settings */
    task_function *run_python;          /* NULL in the program for plugins */
    struct kernels *kernels;            /* made when first used */

    struct lane *lanes[LANE_COUNT]; /* made when first used, in order */
    uint64_t last_active, next_query;

    /* Of the next task to start */
    VEC(struct msg_operand) operands; /* whose bytes are among the temporaries */
    VEC(struct value) inputs;
    VEC(void *) temporaries;
    msgpack_zone args_zone;
};

/* One running function: what is behind its treadle_call. */
struct call {
    treadle_call api;
    struct executor *executor;
    struct lane *lane; /* whose last started launch it is */
    struct launch *launch;
    struct room reservation;
    bool is_cuda;
    bool moves_inputs; /* as in the `run` message */
    const void *closure;
    uint64_t block_count;
    msgpack_object args; /* nil until they are first asked for */
};

static inline struct call *call_of(treadle_call *api)
{
    return CONTAINER_OF(api, struct call, api);
}

#define TELL_WORKER(executor, ...) must(ENCODE(&(executor)->reports, __VA_ARGS__))

/* ---- serve.c ---- */

/* Works for the process whose id is `worker`, until it retires this one. Gives an exit status. */
int serve(struct executor *executor, const char *worker);

/* ---- control.c: talking to the worker ---- */

/* Tells the worker why, and exits. */
_Noreturn void die(struct executor *executor, const struct error *cause);
/* Returns once the worker can read every report so far, even if this process dies. */
void flush_reports(struct executor *executor);
/* Handles what is in the control pipe. True if there was anything. */
bool handle_control(struct executor *executor);
/* Spins, or sleeps until one of the pipes in the mask has something or the GPU may be done. */
void wait_for_news(struct executor *executor, unsigned pipes);
/* Takes from the reservation or the lease, or asks for another. NULL if the pool has no room. */
char *pool_allocate(struct call *call, uint64_t size);
/* Says that the task's inputs have left the pool, and waits for its reservation. False if it gets
 * none. */
bool reserve_in_place_of_inputs(struct call *call);
/* `slab` may be 0, for no room. */
struct room room_at(const struct executor *executor, uint64_t slab, uint64_t offset, uint64_t size);

/* ---- plugins.c: loading code ---- */

void function_add(struct executor *executor, const struct msg_function *message);
void function_forget(struct executor *executor, uint64_t id);
/* Makes sure that `function->entry` is set. */
bool function_resolve(struct executor *executor, struct loaded_function *function,
                      struct error *err);

/* ---- built_ins.c: functions that need no plugin ---- */

bool built_in_resolve(struct loaded_function *function, struct error *err);

/* ---- kernels.c: functions made of CUDA source ---- */

bool kernel_resolve(struct executor *executor, struct loaded_function *function, struct error *err);

/* ---- run.c: launches, from the work pipe to their reports ---- */

/* Starts what is in the work pipe. True if there was anything. */
bool run_work(struct executor *executor);
/* Reports the tasks whose work has ended on the device. True if there were any. */
bool report_finished(struct executor *executor);
/* When the GPU's work should next be looked at, or NEVER if there is none. */
uint64_t time_to_next_poll(const struct executor *executor, uint64_t now);
/* Heap memory, aligned like a buffer, which lasts until the running function returns. */
void *temporary(struct executor *executor, uint64_t size);

/* ---- timing.c: when tasks began and ended ---- */

/* What is yet to be accounted for, of some launches of a lane that had all ended by `until`. */
struct time_left {
    uint64_t until, stamped_time, unstamped_count;
};

/* Before and after the function is called. The second records what the launch will end with. */
/* Makes sure that an event follows all the lane's launches. */
void timing_mark(struct executor *executor, struct lane *lane);
void timing_begin(struct executor *executor, struct lane *lane, struct launch *launch,
                  const struct loaded_function *function);
void timing_end(struct executor *executor, struct lane *lane, struct launch *launch);
/* All those launches are measured first. Placing each then sets its duration, and `last_end`. */
void timing_measure(struct executor *executor, struct launch *launch, struct time_left *left);
void timing_place(struct executor *executor, struct lane *lane, struct launch *launch,
                  struct time_left *left);

/* ---- ranges.c: NVTX ---- */

void range_push(const char *name);
void range_pop(void);

/* ---- call.c: what a task can ask for ---- */

void call_function(struct executor *executor, const struct loaded_function *function,
                   const struct msg_run *run, struct launch *launch);
/* Fails the task, unless it has failed already. Returns its status. */
treadle_status call_fail(struct call *call, treadle_status status, const char *format, ...)
    PRINTF_LIKE(3);
void launch_fail(struct launch *launch, const struct error *cause);

/* ---- values.c: its inputs, outputs and scratch ---- */

void values_connect(treadle_call *api);
/* Allocates an output, in the pool or the heap. If it cannot, the task has failed or starved. */
bool value_make(struct call *call, struct value *value, uint64_t size, bool in_pool);
/* Moves outputs that are too large to ride inline from the heap into the pool. */
void values_settle(struct call *call);

/* ---- args.c: its arguments ---- */

void args_connect(treadle_call *api);
/* Empty if they are malformed, which fails the task. */
const msgpack_object_map *args_of(struct call *call);
