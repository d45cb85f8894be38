/* A job's file may have changed by the time that its lost contents are read again. */
#pragma once

#include "scheduler/core/internal.h"

/* Call it before a task is run again. A job's `load` must then find the same bytes. */
void reload_insist_on_same(struct task *task);
