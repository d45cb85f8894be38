/* Writes the scheduler's whole state as records, which replace all the journal's earlier ones. */
#pragma once

#include "common/base/bytes.h"

struct scheduler;

/* A snapshot can be taken only while nothing is half done. */
bool snapshot_is_possible(const struct scheduler *scheduler);

/* Appends the records from which replay_records() would build a scheduler like this one. */
void snapshot_write(const struct scheduler *scheduler, struct bytes *out);
