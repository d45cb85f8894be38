/* Notices when a process on this machine ends. The process need not be a child of this one. */
#pragma once

#include <uv.h>

struct exit_watch;

/*
 * Calls `on_exit` once, from the loop, when the process has ended. `on_exit` may stop the watch.
 *
 * If the process has ended already, this calls `on_exit` itself, and returns NULL. It also returns
 * NULL, without any call, if the kernel cannot watch the process.
 */
struct exit_watch *exit_watch_start(uv_loop_t *loop, int pid, void (*on_exit)(void *context),
                                    void *context);

/* Ends a watch, which the loop then frees. Call it even after `on_exit`. `watch` may be NULL. */
void exit_watch_stop(struct exit_watch *watch);
