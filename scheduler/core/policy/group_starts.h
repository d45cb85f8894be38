/*
 * Finds workers for the groups that are ready. A group takes all its workers in one step, and only
 * idle ones, so two groups never wait for each other.
 */
#pragma once

#include <stdint.h>

struct scheduler;

/*
 * Starts the groups that can start, and has the others claim workers. It runs at the end of a turn.
 */
void group_starts_run(struct scheduler *scheduler);

/* When group_starts_run() next has something to do, or NEVER. */
uint64_t group_starts_deadline(const struct scheduler *scheduler);
