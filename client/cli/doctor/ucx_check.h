/* The part of `treadle doctor` that compares what UCX supports with what the machine needs. */
#pragma once

#include "client/cli/doctor/diagnosis.h"
#include "client/cli/doctor/machine_check.h"

/* Loads the UCX that a worker would use, and adds it and its features to the diagnosis. */
void ucx_check_run(struct diagnosis *diagnosis, struct machine_summary machine);
