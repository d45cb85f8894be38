/* Random scenarios that test the scheduler's policy, and not the handling of data. */
#pragma once

#include "tests/simulator/scenario.h"

/* Fills an empty scenario with a cluster that has memory to spare, and with loads as clients. */
void scenario_loads_draw(uint64_t *random, struct scenario *scenario);
