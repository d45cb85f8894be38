/* The scheduler's messages that give this worker an attempt, or take one away. */
#pragma once

#include "proto/codec/message.h"

struct attempt;
struct pipeline;

/* Handles `assign`. Fails if the message breaks a limit, or does not fit with what is here. */
bool assignment_accept(struct pipeline *pipeline, const struct msg_assign *assign,
                       struct error *err);

/*
 * Handles `revoke`. An attempt that has not started is reported as cancelled and freed at once. One
 * that has started is left to finish, or to be stopped by stopping.c. An unknown id is ignored.
 */
void assignment_revoke(struct pipeline *pipeline, uint64_t id);

/*
 * Handles `recall`, by which the scheduler moves work to another worker. It frees the attempts that
 * have not started and whose outputs no attempt here reads, and lists them in `recalled`.
 */
void assignment_recall(struct pipeline *pipeline, struct numbers ids);

/* Frees every attempt. All executors must have exited. */
void assignment_revoke_all(struct pipeline *pipeline);

/* Gives the scheduler back the attempts that have run ahead behind one that has begun to wait. */
void assignment_return_consumers(struct pipeline *pipeline, const struct attempt *waiter);
