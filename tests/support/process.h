/* Real processes for a test. Each writes to NAME.log in the test's folder. */
#pragma once

#include "common/base/base.h"
#include "tests/support/main.h"

#include <limits.h>
#include <sys/types.h>

/* Polls until a condition holds. The limit is only there to name what never happened. */
#define eventually(condition)                                      \
    for (unsigned tries_ = 0; !(condition); pause_between_tries()) \
    ck_assert_msg(++tries_ < 20000, "it never came true that %s", #condition)
void pause_between_tries(void);

struct path {
    char text[PATH_MAX];
};

/* A file of the build or the bundle that this program is in: built("bin/treadle-worker").text. */
struct path built(const char *file);

struct process {
    char name[32];
    pid_t pid; /* 0 once it has been reaped */
};

/* A list of arguments that ends with NULL. */
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs `command` followed by `more`, which may be NULL. The record lasts for the test. */
struct process *process_start(const char *name, const char *const *command,
                              const char *const *more);

/* Its exit status, or 128 plus the signal that killed it. */
int process_wait(struct process *process);
int process_stop(struct process *process, int signal_number);

/* Returns once it has been suspended. */
void process_freeze(const struct process *process);
void process_thaw(const struct process *process);

/* What it has written so far. Valid until the next call. */
const char *process_log(const struct process *process);
void await_log(const struct process *process, const char *part);

/* Runs a command, which must succeed, and returns its process_log(). */
const char *output_of(const char *const *command);

/* A zombie has ended too. */
bool has_ended(pid_t pid);

/* Sends SIGTERM to those that are left, newest first. Each must exit with 0, and have no bug. */
void processes_stop(void);
