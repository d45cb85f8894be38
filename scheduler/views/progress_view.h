/* The part of the overview that says how far jobs and clients have got, and what holds them up. */
#pragma once

#include "scheduler/views/viewer.h"

#include <jansson.h>

/*
 * Adds these keys to `overview`:
 *
 *     jobs            an entry for each job and client that is shown, with its counts of tasks
 *     jobs_left_out   how many jobs and clients are not shown
 *     waiting         examples of tasks that wait, each with the reason
 */
void progress_view_add(json_t *overview, const struct viewer *viewer);
