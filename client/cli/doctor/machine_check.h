/* The part of `treadle doctor` that looks at this machine's GPUs and network cards. */
#pragma once

#include "client/cli/doctor/diagnosis.h"

/* The hardware that decides what the machine needs of UCX. */
struct machine_summary {
    size_t gpu_count;
    bool has_rdma; /* an RDMA port is up */
};

/* Adds the GPUs, the paths between them and the network cards to the diagnosis. */
struct machine_summary machine_check_run(struct diagnosis *diagnosis);
