/*
 * Pulls forward the tasks that a waiting task still needs. Once one input of a task exists or is
 * being made, the others should follow soon, and nearby, so that the first does not lie in memory
 * for long.
 */
#pragma once

#include "common/base/base.h"

struct scheduler;
struct task;
struct worker;

/*
 * Moves some of the queued tasks on which `consumer` depends to the front of their queues, or to
 * `worker`, which has one of its other inputs. It does nothing unless `consumer` is waiting.
 */
void pull_producers(struct scheduler *scheduler, struct task *consumer, struct worker *worker);
