/* Checks the scheduler's core from the inside. */
#pragma once

#include "scheduler/core/core.h"

/*
 * Returns the first violation that it finds, or NULL. Call it between turns. With
 * `should_be_empty`, any task, buffer or request that is left is a violation too.
 */
const char *scheduler_invariants_check(const struct scheduler *scheduler, bool should_be_empty);
