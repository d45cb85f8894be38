/* Creates and destroys the monitor, whose records are in records.h. */
#pragma once

#include "common/base/base.h"

struct monitor;

struct monitor *monitor_create(void);

/* Every peer must have been removed. */
void monitor_destroy(struct monitor *monitor);
