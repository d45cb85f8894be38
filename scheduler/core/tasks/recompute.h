/* Decides what becomes of buffers that have lost their last replica. */
#pragma once

#include "proto/codec/message.h"

struct scheduler;
struct worker;

/*
 * Makes each of these ready buffers again from the lineage, or fails it if that cannot be done.
 * `how` says how they were lost, for the failure's message. `worker` is where, or NULL. It does
 * nothing while the journal is being replayed.
 */
void recompute_lost(struct scheduler *scheduler, struct numbers buffer_ids,
                    const struct worker *worker, const char *how);
