/* Random scenarios, which are how the simulator searches for bugs. */
#pragma once

#include "tests/simulator/scenario.h"

/*
 * Returns a small cluster that is short of memory and prone to faults, with a few small graphs.
 * Everything about it comes from the seed. The caller frees it with scenario_free().
 */
struct scenario scenario_random(uint64_t seed);

/* Whether the seed's scenario is one of loads. The others have graphs that run once. */
bool scenario_random_has_loads(uint64_t seed);

/* Whether that seed's scenario has actors, nested tasks and groups beside its other graphs. */
bool scenario_random_has_programs(uint64_t seed);
