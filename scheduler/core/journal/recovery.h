/* Takes a scheduler from the end of its journal to running, with the previous scheduler's peers. */
#pragma once

#include "common/base/base.h"

struct scheduler;

/* Starts a new incarnation once the journal has been replayed, and begins to wait for the peers. */
void recovery_begin(struct scheduler *scheduler);

/* Ends the recovery if every peer is back or has had its time. It runs at the end of a turn. */
void recovery_run(struct scheduler *scheduler);
