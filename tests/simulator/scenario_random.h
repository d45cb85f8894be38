/* Random scenarios, which are how the simulator searches for bugs. */
#pragma once

#include "tests/simulator/scenario.h"

/*
 * Returns a small cluster that is short of memory and prone to faults, with a few small graphs.
 * Everything about it comes from the seed. The caller frees it with scenario_free().
 */
struct scenario scenario_random(uint64_t seed);
