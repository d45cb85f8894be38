/* Calls a task's function, and gives it the API of <treadle/task.h>. */
#pragma once

#include "worker/executor/call/rank.h"
#include "worker/executor/call/task_states.h"
#include "worker/executor/call/workspace.h"
#include "worker/executor/runtime/runtime.h"

/* What the calls of one executor share. */
struct invoker {
    struct runtime *runtime;
    struct workspace workspace;
    struct task_states states;
    struct rank rank;
};

void invoker_init(struct invoker *invoker, struct runtime *runtime);

/*
 * Calls `entry` for the open launch of `lane`, whose inputs must have been resolved in the
 * workspace. The outcome and the outputs are left in `launch`. The task may wait for a lease, and
 * handle control messages meanwhile, so the caller must keep the function with
 * function_table_hold(). A child that the task has forked exits here, instead of returning.
 */
void invoker_call(struct invoker *invoker, const struct function_entry *entry,
                  const struct msg_run *run, struct lane *lane, struct launch_record *launch);
