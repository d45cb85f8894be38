/*
 * Ends the processes that a task has left running, before the task's end is reported. The executor
 * is a subreaper, so each of them descends from it. Processes that are meant to outlive a task are
 * kept, with their own descendants, for as long as the executor runs.
 */
#pragma once

#include "common/base/vec.h"

#include <sys/types.h>

typedef VEC(pid_t) pid_list;

struct leftovers {
    /* If set, this is shown the processes that are new, and may keep some of them. */
    void (*review)(const pid_t *pids, size_t count);

    pid_list kept;     /* children that have been spared */
    pid_t fork_server; /* a kept child whose own children are tasks', or 0 */
    int last_pid_fd;   /* the kernel's note of the last process id that it gave out, or -1 */
    long last_pid;     /* when that was last read */
};

/*
 * Makes this process a subreaper that kills all its descendants, and then itself, when its parent
 * dies. The caller must check afterwards that the parent has not died already. `review` is left as
 * it is.
 */
void leftovers_init(struct leftovers *leftovers);

/* Returns this process's children, which the caller frees. */
pid_list leftovers_list_children(void);

/* Keeps each child that is not in `before`, a result of leftovers_list_children(). */
void leftovers_keep_new(struct leftovers *leftovers, const pid_list *before);

void leftovers_keep(struct leftovers *leftovers, pid_t pid);

/*
 * Ends the processes that are not kept, as a command's are ended, and waits for that. If any has to
 * be stopped, it says so on standard error, and names the task's `function`. This takes one system
 * call if the executor has no children, and two if no process has been started since the last time.
 */
void leftovers_end(struct leftovers *leftovers, const char *function);
