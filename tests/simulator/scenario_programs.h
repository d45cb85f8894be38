/* Adds programs to a random scenario: graphs with actors, generators, groups and nested tasks. */
#pragma once

#include "tests/simulator/scenario.h"

/* The rest of the scenario must have been drawn. In a harsh one, some programs have faults. */
void scenario_programs_draw(uint64_t *random, struct scenario *scenario, bool is_harsh);
