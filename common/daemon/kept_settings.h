/*
 * Keeps on disk the settings that a cluster was started with, so that the next start can reuse
 * them. The files are in a folder whose path is the cluster file's with ".settings" appended. They
 * hold the values themselves, so a restart does not need the YAML file, the environment or the
 * working folder of the first start.
 *
 * These functions abort if memory runs out, so the client library must not use them.
 */
#pragma once

#include "common/config/setting_list.h"
#include "common/config/settings.h"

#include <limits.h>

/* ---- The files ---- */

/* The name of the file in which the scheduler keeps its own settings. */
#define KEPT_SETTINGS_SCHEDULER "scheduler"

/* The name of the file in which `treadle up` describes the workers on the scheduler's machine. */
#define KEPT_SETTINGS_HEAD "head"

struct kept_settings_path {
    char text[PATH_MAX];
};

/* Returns the path of the file `name` in the folder that belongs to `cluster_file`. */
struct kept_settings_path kept_settings_path(const char *cluster_file, const char *name);

/*
 * Adds a file's settings to `list`, where names that are already in the list keep their values.
 * Fails with TREADLE_NOT_FOUND if there is no such file.
 */
bool kept_settings_read(const char *path, setting_list *list, struct error *err);

/* Replaces the file atomically, and creates its folder if need be. Only the owner may read it. */
bool kept_settings_write(const char *path, const setting_list *list, struct error *err);

/* ---- The scheduler's settings ---- */

/*
 * Adds to `list` the settings of the scheduler that is running or that ran last, as
 * kept_settings_read() does. If none are kept, it succeeds and adds nothing.
 */
bool kept_settings_of_scheduler(const char *cluster_file, setting_list *list, struct error *err);

/*
 * Gives each of the scheduler's `settings` that the user did not give its kept value, and adds
 * those values to `applied`. The struct may be loaded anew, which frees the strings that it held.
 */
bool kept_settings_apply_to_scheduler(struct settings *settings, setting_list *applied,
                                      struct error *err);

/* Saves the settings of a scheduler that is starting, apart from those left at their defaults. */
bool kept_settings_save_scheduler(const struct settings *settings, struct error *err);

/*
 * Discards the scheduler's kept settings, so that the next scheduler starts from the defaults. It
 * does nothing while the folder has a head file: the cluster was then started by `treadle up`, and
 * `treadle down` decides what is discarded.
 */
void kept_settings_forget_scheduler(const char *cluster_file);
