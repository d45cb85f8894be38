/*
 * Rejoins a scheduler that has restarted. The worker carries on with all that it has, and lists it.
 * The new scheduler then revokes the attempts and drops the buffers that it does not want.
 */
#pragma once

#include "common/base/base.h"

struct pipeline;

/* `introduction` holds the driver's encoded messages about the worker, starting with `join`. */
void rejoin_scheduler(struct pipeline *pipeline, uint64_t incarnation, struct span introduction);
