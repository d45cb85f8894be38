/* Chooses the task that a worker gets next, from the queues that it could serve. */
#pragma once

#include "common/base/base.h"

struct scheduler;
struct task;
struct worker;

/* How many queues of one lane a worker passes over, before it leaves the rest for later. */
enum {
    LOOKAHEAD = 16
};

/*
 * Returns the task for the worker to be assigned, or NULL if it should take none now. A queued task
 * that turns out to be too large for every worker fails, and the worker is then woken again.
 */
struct task *choice_make(struct scheduler *scheduler, struct worker *worker);
