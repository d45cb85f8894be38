/* Builds the scheduler's state from the journal's records, when it starts. */
#pragma once

#include "common/base/error.h"

struct scheduler;

/*
 * Applies the records in order. An error means that the journal is damaged, or is a later
 * release's.
 */
bool replay_records(struct scheduler *scheduler, struct span records, struct error *err);
