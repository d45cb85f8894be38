/*
 * Decides which tasks get reservations, so that a large request cannot starve behind small ones.
 * model/reservation.h has the record.
 */
#pragma once

#include "scheduler/core/model/processor.h"
#include "scheduler/core/model/reservation.h"

/*
 * Notes that the worker has passed over a queued task that admission_allows() has refused. The task
 * may get a reservation there, and the worker is woken once it may have what the task lacks. A
 * worker must pass over its tasks best first.
 */
void reservations_on_refusal(struct scheduler *scheduler, struct task *task, struct worker *worker);

/*
 * Notes that the worker's best task has no room. Returns true if that is for the size of its share
 * alone, and a reservation now guards that, so that smaller tasks may be considered.
 */
bool reservations_on_lack_of_room(struct scheduler *scheduler, struct task *task,
                                  struct worker *worker);

/*
 * Returns a task that has a reservation on the worker, and that the worker is now allowed to take;
 * or NULL. It looks only at the tasks for that processor.
 */
struct task *reservations_find_due(struct scheduler *scheduler, struct worker *worker,
                                   enum processor processor);

/* Reviews the reservations that are due for it. It runs at the end of a turn. */
void reservations_run(struct scheduler *scheduler);

/* When reservations_run() next has something to do, or NEVER. */
uint64_t reservations_deadline(const struct scheduler *scheduler);
