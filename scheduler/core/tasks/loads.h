/* The totals of what a worker's attempts take of it, and of its host. */
#pragma once

struct attempt;
struct scheduler;

/*
 * Lists the attempt on its worker, and adds it to the totals by what its record says. Only
 * `can_start` may change in the record before the attempt is taken off again.
 */
void loads_add(struct scheduler *scheduler, struct attempt *attempt);

/* Undoes loads_add(), and wakes the workers that may have gained by that. */
void loads_remove(struct scheduler *scheduler, struct attempt *attempt);
