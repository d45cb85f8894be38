/* The part of a random scenario that is about hosts. */
#pragma once

#include "tests/simulator/scenario.h"

/* Puts the scenario's workers on a few small hosts, and gives some of them another model of GPU. */
void scenario_hosts_draw(uint64_t *random, struct scenario *scenario);

/* Has tasks of the scenario's graphs ask for cores, RAM and the CPU. Some host can run each. */
void scenario_hosts_draw_needs(uint64_t *random, struct scenario *scenario);

/* Draws the `cpus` and `host_memory` of a plan, which that host can meet. Either may be 0. */
void scenario_hosts_draw_amounts(uint64_t *random, const struct host_plan *host, struct plan *plan);
