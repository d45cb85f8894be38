/* The part of the overview that describes the workers. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/*
 * Adds three arrays to `overview`. "workers" has the workers that have joined, with their load and
 * memory, and "hosts" has what they share. "departed" has the latest workers to have left. Each has
 * the oldest first.
 */
void workers_view_add(json_t *overview, const struct viewer *viewer);
