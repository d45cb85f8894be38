/* Simulated executors of planned tasks. Each belongs to a machine, which calls these functions. */
#pragma once

#include <stdint.h>

struct machine;
struct task_executor;
struct process_setup;

/* Starts an executor. The machine's core gets EXECUTOR_STARTED during the call. */
void task_executor_start(struct machine *machine, const struct process_setup *process);

/*
 * Kills the task executor with that id, if there is one, or with ALL_EXECUTORS every one. An
 * executor goes on working for a moment, and the core then gets EXECUTOR_EXITED.
 */
void task_executor_kill(struct machine *machine, uint64_t id);

/* Has the executor go on with its work in a moment, if it can. */
void task_executor_wake(struct task_executor *executor);

/* Sends each task executor what the core has for it. Call this after each of the core's turns. */
void task_executors_flush(struct machine *machine);

/* Frees all the machine's task executors, once the simulation has ended. */
void task_executors_free(struct machine *machine);
