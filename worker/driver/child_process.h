/*
 * Starts, adjusts and reaps an executor's process. libuv's processes will not do, because libuv
 * does not say how much memory one has used.
 */
#pragma once

#include "worker/driver/invocation.h"
#include "worker/ipc/channel.h"

#include <sys/types.h>

/*
 * Starts a process in a session of its own, which Ctrl-C does not reach, and gives it the channel.
 * Returns its id, or -1 with the cause in errno.
 */
pid_t child_process_spawn(const struct invocation *invocation, const struct channel_fds *fds);

/* Gives the process the limit on open files that the worker had before it raised its own. */
void child_process_restore_file_limit(pid_t pid);

/* Makes the kernel kill the process before the worker, if memory runs out. */
void child_process_offer_to_oom_killer(pid_t pid);

/*
 * Gives the process about a third of the CPU time that it would get on a contended core. Returns
 * false if the call must be repeated later to have its whole effect.
 */
bool child_process_lower_priority(pid_t pid);

struct child_exit {
    int code, signal_number;
    uint64_t peak_bytes; /* the most RAM that it, or any one child that it reaped, has had */
};

/* Returns false if the process has not ended. */
bool child_process_reap(pid_t pid, struct child_exit *end);
