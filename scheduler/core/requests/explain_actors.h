/*
 * The parts of an explanation that are about actors and groups. Each writes a phrase such as "waits
 * for 2 earlier calls", as explain_task() does.
 */
#pragma once

#include <stdio.h>

struct group;
struct scheduler;
struct task;

/* For a call that has its inputs, and has not been sent. */
void explain_unsent_call(FILE *out, const struct task *task);

/* For a rank that has its inputs, and has no attempt. */
void explain_unstarted_rank(FILE *out, const struct scheduler *scheduler, const struct task *task);

/*
 * Returns a task that an actor's handle, a call or a rank waits for, apart from its own inputs: a
 * life that is not constructed, an earlier call, or another rank. Returns NULL if there is none.
 */
const struct task *explain_awaited_peer(const struct task *task);
