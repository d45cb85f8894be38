/*
 * The faults that strike a whole worker or the scheduler. The faults of tasks, transfers and spill
 * disks are injected by the models of those things.
 */
#pragma once

struct world;

/* Schedules as many faults of each kind as the scenario asks for, at random times. */
void faults_schedule(struct world *world);
