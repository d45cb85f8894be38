/*
 * SIGINT and SIGTERM, which ask the command to stop. A command blocks them while it starts daemons,
 * so that it cannot die and leave orphans behind, and checks for them whenever it waits.
 */
#pragma once

#include "common/base/error.h"

#include <signal.h>

/*
 * Blocks both signals and SIGCHLD, and returns the three as a set for sigprocmask() or signalfd().
 * Call it before any library may have started a thread, or that thread could take them.
 */
sigset_t stop_signals_block(void);

/* Fails with TREADLE_CANCELLED if either signal has come while it was blocked. It stays pending. */
bool stop_signals_check(struct error *err);
