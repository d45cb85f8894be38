/* Builds the scheduler's state from the journal's records, when it starts. */
#pragma once

#include "common/base/error.h"

struct scheduler;

/* Applies the records in order. Fails if the journal is damaged, or is from a later release. */
bool replay_records(struct scheduler *scheduler, struct span records, struct error *err);
