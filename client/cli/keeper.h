/* A process that stays with the daemons that it has started, and takes them with it. */
#pragma once

#include "client/cli/launch.h"

#include <limits.h>

/*
 * Returns once they have all stopped: at once on SIGINT or, if `until_eof`, when standard input
 * ends; after the workers have drained on SIGTERM; or when the scheduler or the last process has
 * ended by itself. `signals` are from hold_stop_signals(). It fails if a daemon has.
 */
bool keep(const struct daemons *daemons, sigset_t signals, bool until_eof, struct error *err);

/* A cluster under a keeper of its own, which removes all of it however this process ends. */
struct private_cluster {
    pid_t keeper;
    int lifeline;
    char cluster_file[PATH_MAX];
};

/* Call it before any thread starts. Returns once workers have joined. */
bool private_cluster_start(struct private_cluster *cluster, struct launch launch,
                           struct error *err);
void private_cluster_stop(const struct private_cluster *cluster);
