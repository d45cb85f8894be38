/*
 * SIGINT and SIGTERM, which ask the command to stop. A command blocks them while it starts daemons,
 * so that it cannot die and leave orphans behind, and checks for them whenever it waits.
 */
#pragma once

#include "common/base/error.h"

#include <signal.h>

/* Blocks both signals, and returns them as a set for sigprocmask() or signalfd(). */
sigset_t stop_signals_block(void);

/* Fails with TREADLE_CANCELLED if either signal has come while it was blocked. It stays pending. */
bool stop_signals_check(struct error *err);
