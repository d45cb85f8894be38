/* Simulated executors of commands. Each belongs to a machine, which calls these functions. */
#pragma once

#include "common/base/bytes.h"

struct machine;
struct plan;
struct world;
struct process_setup;
struct sim_peer;

/* A command prints this many full pieces, which is more than OUTPUT_WINDOW can hold. */
enum {
    COMMAND_PIECES = 12
};

/* Appends the messages by which a client defines the function of its commands. */
void shell_executor_define_function(struct bytes *out, uint64_t id);

/*
 * Has a client queue a quiet command with the needs of `plan`, which must last until the simulation
 * ends. The command runs for the plan's duration, or for a random time if that is 0.
 */
void shell_executor_queue_command(struct sim_peer *client, uint64_t id, uint64_t function,
                                  const struct plan *plan);

/* Starts an executor. The machine's core gets EXECUTOR_STARTED during the call. */
void shell_executor_start(struct machine *machine, const struct process_setup *process);

/*
 * Kills the shell executor with that id, if there is one, or with ALL_EXECUTORS every one. An
 * executor goes on working for a moment, and the core then gets EXECUTOR_EXITED.
 */
void shell_executor_kill(struct machine *machine, uint64_t id);

/* Sends each shell executor what the core has for it. Call this after each of the core's turns. */
void shell_executors_flush(struct machine *machine);

/* Frees all the machine's shell executors, once the simulation has ended. */
void shell_executors_free(struct machine *machine);

/* Returns the plan of the command that has these arguments, or NULL if it is not a quiet one. */
const struct plan *shell_executor_plan_of(const struct world *world, struct span args);
