/* Follows an actor's instances, from their construction to their loss. */
#pragma once

#include "proto/codec/message.h"

struct attempt;
struct scheduler;
struct task;
struct worker;

/* Notes that a life's constructor has returned, as the journal's `constructed` does. */
void instances_note_constructed(struct scheduler *scheduler, struct task *life);

/* Does so for the life of a live attempt, which stands aside from now on and takes calls. */
void instances_on_settled(struct scheduler *scheduler, struct attempt *attempt);

/* Handles a worker's answer to `recall_calls`. */
void instances_on_recalled(struct scheduler *scheduler, const struct worker *worker,
                           const struct msg_recall_calls *answer);

/* Lets the actors of a worker that has reconnected take calls again. */
void instances_on_worker_back(struct scheduler *scheduler, const struct worker *worker);

/* Fails the calls that a lost worker has been sent, and restarts its actors or fails them. */
void instances_on_worker_lost(struct scheduler *scheduler, struct worker *worker);

/* Whether the life's worker is draining, and the actor is to leave it once it has no calls. */
bool instances_must_leave(const struct attempt *life);

/* Restarts or fails those actors of a draining worker that are to leave it now. */
void instances_evacuate(struct scheduler *scheduler, struct worker *worker);

/* After a restart of the scheduler, deals with a life that no worker has reported. */
void instances_resume(struct scheduler *scheduler, struct task *life);
