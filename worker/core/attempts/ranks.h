/*
 * Holds a rank back until all of its group can start, and again until all of them have succeeded.
 */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct attempt;
struct executor;
struct pipeline;

/* Sends a rank that could be launched to its first meeting. It is woken once that is over. */
void ranks_begin_meeting(struct pipeline *pipeline, struct attempt *attempt);

/* The driver has found `port` for that attempt, or 0 if there is none. */
void ranks_on_port_found(struct pipeline *pipeline, uint64_t attempt, uint64_t port);

/* Passes on an executor's `meet`. */
bool ranks_on_meet(struct pipeline *pipeline, const struct executor *executor,
                   const struct msg_meet *meet, struct error *err);

/* These handle the scheduler's messages, and ignore an attempt that has ended. */
void ranks_on_met(struct pipeline *pipeline, const struct msg_met *met);
void ranks_on_commit(struct pipeline *pipeline, const struct msg_commit *commit);
