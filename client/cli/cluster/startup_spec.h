/* What the command is to start of a cluster, and how. */
#pragma once

#include "client/cli/cluster/daemon_set.h"
#include "common/config/setting_list.h"
#include "common/daemon/kept_settings.h"

enum worker_source {
    WORKERS_HERE,
    WORKERS_BY_SRUN, /* on each node of this Slurm allocation */
    NO_WORKERS,
};

/* A spec borrows all that it points to. Any pointer but `cluster_file` is NULL if not given. */
struct startup_spec {
    const char *config;
    const char *cluster_file;
    bool is_private; /* the cluster keeps no journal, and by default logs only problems */

    /* The scheduler is started unless one of these two is set. */
    bool joins;         /* the workers join a scheduler that is started elsewhere */
    bool has_scheduler; /* the scheduler is running already */
    const char *listen, *http;

    enum worker_source workers;
    const char *devices;   /* as the user has listed them; by default, all that there are */
    uint64_t worker_count; /* 0 for a worker on each device */
    const char *prefix;    /* the workers are named with this and a number */
    const setting_list *worker_settings; /* the workers' settings among these are passed as flags */

    /* If this is set, a worker is started only to replace a worker of this set that has ended. */
    const struct daemon_set *earlier_daemons;
};

static inline bool startup_spec_starts_scheduler(const struct startup_spec *spec)
{
    return !spec->joins && !spec->has_scheduler;
}
