/* Turns the scheduler's answer to `inspect` into the treadle_cluster that the program gets. */
#pragma once

#include "common/base/error.h"

#include <treadle/treadle.h>

/*
 * `answer` is a run of encoded messages that ends with `inspected`. The snapshot keeps no pointer
 * into it, and the caller frees the snapshot with treadle_cluster_free(). This needs no lock.
 */
bool cluster_snapshot_decode(struct span answer, treadle_cluster **cluster, struct error *err);
