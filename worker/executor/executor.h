/*
 * The executor: a child of the worker that maps the worker's pool and runs tasks' functions. All
 * user code runs in an executor, so a crash or a kill costs this process and no data. It is built
 * both as a program, for C functions and kernels, and as a library that Python loads (python.h).
 *
 * Its folders, lowest first:
 *
 *     runtime/    the worker and the device: reports, control messages, the pool, the lanes
 *     call/       one call of a function, and the API of <treadle/task.h>
 *     kernels/    functions that are given as CUDA source
 *     functions/  loading a function of any form
 */
#pragma once

#include "worker/executor/call/invoker.h"
#include "worker/executor/functions/loader.h"
#include "worker/executor/runner.h"
#include "worker/executor/runtime/runtime.h"

struct executor {
    struct runtime runtime;
    struct invoker invoker;
    struct loader loader;
    struct runner runner;
};

/* What an executor does differently if it is a Python interpreter. */
struct interpreter {
    task_function *run; /* for every task */
    trim_function *trim;
    void (*tend)(treadle_parent *parent); /* as in common/os/parent_task.h */
};

/*
 * Makes this process an executor of its parent, whose process id must be `worker_pid`, and runs
 * tasks until the worker retires it. Returns the status to exit with. `python` is NULL unless the
 * process is an interpreter.
 *
 * Call it only once. `executor` must last as long as the process, and nothing in it is freed,
 * because the destructors of plugins may still use the device at exit.
 */
int executor_serve(struct executor *executor, const char *worker_pid,
                   const struct interpreter *python);
