/*
 * How `up` starts this host's workers: its own options, the workers' settings, and the variables
 * that choose GPUs and transports. It is remembered until `down`, for the `up` after a crash.
 */
#pragma once

#include "client/cli/launch.h"

struct recipe {
    setting_list given; /* to this command */
    setting_list last;  /* as it was remembered */
    setting_list whole; /* what is to be used */
    setting_list kept;  /* the part of that which this command was not given */
};

/*
 * Completes `launch`, which then points into the recipe, and this process's environment. What is
 * given outranks what is remembered, unless workers still run by that. The caller ends with
 * recipe_free(), even on failure.
 */
bool recipe_follow(struct recipe *recipe, const struct cli *cli, bool has_workers,
                   struct launch *launch, struct error *err);

bool recipe_remember(const struct recipe *recipe, const struct launch *launch, struct error *err);
void recipe_free(struct recipe *recipe);

/* That of a host which joins, or else that of the scheduler's. */
struct kept_settings_path recipe_path(const char *cluster_file, bool joins);
