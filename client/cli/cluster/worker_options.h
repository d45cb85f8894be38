/*
 * The options with which `up` starts this machine's workers: its own flags, the workers' settings,
 * and the environment variables that choose GPUs and transports. They are saved in a file until
 * `down`, so that an `up` after a crash starts the same workers.
 */
#pragma once

#include "client/cli/base/cli.h"
#include "client/cli/cluster/startup_spec.h"
#include "common/base/error.h"
#include "common/config/setting_list.h"
#include "common/daemon/kept_settings.h"

/* All four lists are owned, and are empty in a zeroed struct. */
struct worker_options {
    setting_list given;     /* to this command */
    setting_list saved;     /* by the last `up` */
    setting_list effective; /* what the workers are to run with */
    setting_list inherited; /* the saved options that fill gaps in the given options */
};

enum worker_options_rule {
    PREFER_GIVEN_OPTIONS, /* the saved options only fill gaps */
    USE_SAVED_OPTIONS,    /* the given options are ignored, since workers run with the saved ones */
};

/*
 * Works out the effective options, and applies them to `spec` and to this process's environment.
 * `spec` then points into `options`. The caller ends with worker_options_free(), even on failure.
 */
bool worker_options_apply(struct worker_options *options, const struct cli *cli,
                          enum worker_options_rule rule, struct startup_spec *spec,
                          struct error *err);
void worker_options_free(struct worker_options *options);

/* Saves the effective options, for the next `up`. */
bool worker_options_save(const struct worker_options *options, const struct startup_spec *spec,
                         struct error *err);

/* The file for the workers that are started beside the scheduler. */
struct kept_settings_path worker_options_head_path(const char *cluster_file);

/* The file for the workers that `up --join` starts on this machine. */
struct kept_settings_path worker_options_joined_path(const char *cluster_file);
