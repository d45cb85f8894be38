/*
 * Finds and signals the processes that descend from this one. A subreaper adopts their orphans, so
 * for such a process that is everything it has ever started, in whatever group or session.
 *
 * These calls may be made in a signal handler, if their callbacks may. They find nothing if /proc
 * is missing, or is that of another PID namespace.
 */
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

/* How long processes have to exit by themselves, as the tee in `cmd > >(tee log)` is about to. */
#define LINGERING_TIMEOUT (100 * MILLISECOND)
#define TERMINATING_TIMEOUT SECOND          /* from SIGTERM to SIGKILL */
#define KILLING_TIMEOUT (500 * MILLISECOND) /* after which a process is taken to be unkillable */

/* Whether /proc is mounted, and gives processes the ids that they have for this one. */
bool descendants_are_visible(void);

/* Calls `visit` for each child of any thread of `parent`, zombies included. */
void descendants_each_child(pid_t parent, void (*visit)(pid_t child, void *context), void *context);

enum reprieve {
    SPARE_NOTHING,
    SPARE_PROCESS, /* Each of its children is judged in turn. */
    SPARE_TREE,
};

typedef enum reprieve descendants_judge(pid_t pid, void *context);

/*
 * Sends a signal, which may be 0, to each child that `judge` does not spare and to all that descend
 * from it. Reaps those children that have ended. Returns how many processes remain, not counting
 * the spared. Call it until that is 0, since a process that ends may leave orphans. `judge` may be
 * NULL.
 */
size_t descendants_signal(int signal_number, descendants_judge *judge, void *context);

/* Calls descendants_signal() until no process remains or `timeout` passes. Returns true if none. */
bool descendants_await_end(int signal_number, uint64_t timeout, descendants_judge *judge,
                           void *context);
