/* Chooses the lane for an attempt, and so decides which attempts run at the same time. */
#pragma once

#include "worker/core/executors/lane.h"

/*
 * Returns a lane that can take the attempt at once, or NULL if the attempt must wait. If some of
 * its inputs are still being made, `producers_lane` is the lane that makes them, and no other will
 * do; otherwise it is NULL. When no executor is free for the attempt, this may start or retire one.
 */
struct lane *lane_choose(struct executors *executors, const struct attempt *attempt,
                         struct lane *producers_lane);
