/* Reads what Linux says of a process, or of one of its threads, in a `stat` file under /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* All of it is zero for a process that has ended, even if that is still a zombie. */
struct process_stat {
    bool exists;
    bool is_suspended;
    bool is_exiting;     /* its main thread is, which says nothing of the others */
    uint64_t start_time; /* in clock ticks since the boot; it tells apart two users of one id */
};

struct process_stat process_stat(pid_t pid);

/*
 * Whether the process has begun to exit, and has not finished. Its sockets may have closed by then,
 * while a driver has yet to release what the process held. It is false if /proc does not say.
 */
bool process_is_exiting(pid_t pid);
