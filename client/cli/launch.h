/* Starts the daemons that a cluster needs on this machine, and tells when it is ready. */
#pragma once

#include "client/cli/cli.h"
#include "client/cli/daemons.h"
#include "common/config/kept_settings.h"

#define JOIN_TIME (120 * SECOND)

enum worker_source {
    WORKERS_HERE,
    WORKERS_BY_SRUN, /* on each node of this Slurm allocation */
    NO_WORKERS,
};

struct launch {
    const char *config; /* or NULL */
    const char *cluster_file;
    const char *devices; /* as the user listed them; NULL for all that there are */
    const char *listen;  /* or NULL */
    bool joins;          /* the scheduler is somebody else's */
    bool is_private;     /* nothing of it is kept, and it logs only what is amiss */
    enum worker_source workers;
    uint64_t worker_count; /* 0 for one on each device */
    const char *prefix;    /* of the workers' names, which are then numbered; or NULL */
    const char *http;      /* or NULL */
    const setting_list *worker_settings; /* to be given as flags, as far as they are any; or NULL */
    bool has_scheduler;                  /* which runs already */
    const struct daemons
        *earlier; /* if set, only those of its workers that have ended are started */
};

/* Adds to `daemons`, even on failure. */
bool launch_daemons(const struct launch *launch, struct daemons *daemons, struct error *err);

/* Waits until the workers have joined. Fails if a daemon ends, or a stop signal is pending. */
bool launch_await(const struct launch *launch, const struct daemons *daemons, uint64_t timeout,
                  struct error *err);

/* Tries once, without waiting for a scheduler to appear. */
bool launch_connect(const struct launch *launch, treadle_client **client, struct error *err);

/* The number of nodes of the Slurm allocation that this process is in, as text; or NULL. */
const char *slurm_node_count(void);
