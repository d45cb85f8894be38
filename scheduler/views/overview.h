/* The state of the whole cluster, which the dashboard fetches once a second, and its health. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/* Describes the workers, the jobs and clients, what is waiting, and what has failed. */
json_t *overview_to_json(const struct viewer *viewer);

/* The overview's "health" alone. Its "status" is "ok", "recovering" or "failing". */
json_t *overview_health_to_json(const struct viewer *viewer);

/* False while new work is refused, which is when the journal cannot be written. */
bool overview_is_healthy(const struct viewer *viewer);
