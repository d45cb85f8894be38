/* The part of the overview that lists actors and groups. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/* Adds the keys "actors" and "groups". */
void actors_view_add(json_t *overview, const struct viewer *viewer);
