/*
 * A *meeting* is a barrier among the ranks of a run, at which each learns what rank 0 has brought.
 * No rank starts before the first, which also gives each its environment.
 */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct scheduler;
struct worker;

/* Handles a rank's `meet`. The last one is answered with a `met` for every rank. */
bool meetings_on_meet(struct scheduler *scheduler, struct worker *worker,
                      const struct msg_meet *meet, struct error *err);
