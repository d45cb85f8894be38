/* Waits for the end of a process on this host that is no child of ours. */
#pragma once

#include <uv.h>

struct exit_watch;

/*
 * Calls `on_exit` once, which is before it returns if the process has gone already. Gives NULL
 * then, and also if the kernel cannot watch the process.
 */
struct exit_watch *exit_watch_start(uv_loop_t *loop, int pid, void (*on_exit)(void *context),
                                    void *context);

/* Frees it, whether or not it has fired. Accepts NULL. */
void exit_watch_stop(struct exit_watch *watch);
