/* The part of `treadle doctor` that measures the links of a running cluster. */
#pragma once

#include "client/cli/base/cli.h"
#include "client/cli/doctor/diagnosis.h"
#include "common/base/error.h"

/*
 * Measures the links among the workers that the operands name, or among all workers if there are no
 * operands, and the link from each of them to this client. `cli` must be connected for transfers.
 * No measurement starts after `timeout`. A link that cannot be measured is a problem in the
 * diagnosis, and does not make this call fail.
 */
bool link_check_run(struct diagnosis *diagnosis, const struct cli *cli, uint64_t timeout,
                    struct error *err);
