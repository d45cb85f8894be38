/*
 * A cluster that serves one `run --local` or `run --slurm`. Its daemons are stopped and its files
 * removed however this process ends, even by SIGKILL.
 */
#pragma once

#include "client/cli/cluster/startup_spec.h"
#include "common/base/error.h"

#include <limits.h>
#include <sys/types.h>

struct private_cluster {
    char cluster_file[PATH_MAX];
    pid_t supervisor;
    int supervisor_fd; /* this process's end of the socket to the supervisor */
};

/*
 * Starts the cluster, with a new cluster file in place of the spec's, and returns once workers have
 * joined. It forks, so call it before any thread has started. On success the caller ends with
 * private_cluster_stop().
 */
bool private_cluster_start(struct private_cluster *cluster, struct startup_spec spec,
                           struct error *err);

/* Returns once the daemons have stopped and the cluster's files are gone. */
void private_cluster_stop(const struct private_cluster *cluster);
