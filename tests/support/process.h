/*
 * Child processes for a test. A process's output and errors go to the file NUMBER-NAME.log in the
 * test's folder. Every function here fails the test if something goes wrong.
 */
#pragma once

#include "common/base/base.h"
#include "tests/support/main.h"

#include <limits.h>
#include <sys/types.h>

/*
 * Evaluates `condition` again and again until it is true. After some 40 s it fails the test, which
 * gives a better message than Check's time limit would.
 */
#define eventually(condition)                                      \
    for (unsigned tries_ = 0; !(condition); pause_between_tries()) \
    ck_assert_msg(++tries_ < 20000, "it never came true that %s", #condition)

/* Sleeps for 2 ms, as eventually() does between tries. */
void pause_between_tries(void);

struct path {
    char text[PATH_MAX];
};

/*
 * Returns the absolute path of a file in the build or bundle that this test program belongs to. The
 * `text` of built("bin/treadle-worker").text is valid only within the statement that it is in.
 */
struct path built(const char *file);

struct process {
    char name[32];
    pid_t pid; /* 0 once it has been reaped */
};

/* Makes a list of strings that ends with NULL. It lasts until the end of the enclosing block. */
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Starts a process with the test's environment, and does not wait for it. Its arguments are those
 * of `command`, the first of which is looked up on PATH, followed by those of `more`, which may be
 * NULL. `name` is for its log and for messages. The result is valid until the test ends.
 */
struct process *process_start(const char *name, const char *const *command,
                              const char *const *more);

/* Waits for the process to end. Returns its exit status, or 128 plus the signal that killed it. */
int process_wait(struct process *process);

/* Sends the process a signal, and then returns what process_wait() does. */
int process_stop(struct process *process, int signal_number);

/* Suspends the process with SIGSTOP, and waits until it has stopped. process_thaw() resumes it. */
void process_freeze(const struct process *process);
void process_thaw(const struct process *process);

/*
 * Returns all that the process has written so far. The text is valid until the next call of this
 * function for any process, and await_log() and output_of() call it too.
 */
const char *process_log(const struct process *process);

/* Waits until the process's log contains `part`. The test fails if the process ends first. */
void await_log(const struct process *process, const char *part);

/* Runs a command, which must exit with 0, and returns its process_log(). */
const char *output_of(const char *const *command);

/* Tells whether any process, not only a child, has ended. A zombie counts as ended. */
bool has_ended(pid_t pid);

/*
 * Sends SIGTERM to each process that has not been waited for, newest first, and each must exit with
 * 0. It also fails the test if a sanitizer has reported a bug in the log of any of the processes.
 */
void processes_stop(void);
