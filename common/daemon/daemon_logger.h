/* The logger of the scheduler and the worker, which writes timestamped lines to standard error. */
#pragma once

#include "common/base/log.h"
#include "common/config/settings.h"

/*
 * Returns a logger with the level and the format that `settings` gives. `name` must outlive the
 * logger. Any thread may log through it, and there is nothing to free.
 */
struct logger daemon_logger(const char *name, const struct settings *settings);
