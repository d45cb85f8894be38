/*
 * The shell executor: a child of the worker that runs commands, one at a time. It opens no device
 * and maps no slab. It is a process of its own so that, if the worker is killed, something is left
 * to stop the command.
 */
#pragma once

#include "common/base/error.h"

/*
 * Makes this process a shell executor of its parent, whose process id must be `worker_pid`, and
 * runs commands until the worker retires it. SIGHUP, which also comes when the worker dies, makes
 * it stop the running command and return. Call it only once.
 */
bool shell_executor_serve(const char *worker_pid, struct error *err);
