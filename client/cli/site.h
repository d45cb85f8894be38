/* The cluster of a cluster file as `up` and `down` see it, and what runs of it on this host. */
#pragma once

#include "client/cli/recipe.h"

struct site {
    struct settings settings;
    struct launch launch;
    struct recipe recipe;
    char logs[PATH_MAX];
    struct daemons daemons; /* that `up` has started here; some may have ended */
    FILE *record;           /* of those, which is locked while it is open */
};

/* The caller ends with site_free(), even on failure. */
bool site_init(struct site *site, const struct cli *cli, struct error *err);
void site_free(struct site *site);

bool site_open_record(struct site *site, struct error *err);

/* Whether the cluster file gives the address of another machine. */
bool site_is_remote(const struct site *site);

/* Where named values are saved: beside the journal, if that is on this machine. */
struct values_folder {
    char text[PATH_MAX];
    bool lacks_journal;
};
struct values_folder site_values_folder(const struct site *site);

/*
 * Starts what `launch` says, and waits for it. A start that fails stops what it has started, and
 * leaves the settings that are remembered as they were. `started` gets the daemons.
 */
bool site_start(struct site *site, struct daemons *started, uint64_t timeout, struct error *err);

/* The same for daemons that outlive this process, and go into the record. */
bool site_start_detached(struct site *site, uint64_t timeout, struct error *err);

/* Gives the scheduler some seconds to list just those of this host's workers that are running. */
void site_await_agreement(const struct site *site, treadle_client *client);
