/* Reads the YAML file of settings, in which one file configures every program of a cluster. */
#pragma once

#include "common/config/settings.h"

/*
 * Stores in `settings` the values that the file at `path` gives for `program`. The values for other
 * programs are checked too, so that every program reports every mistake. After a failure,
 * `settings` may hold some of the file's values, and must still be freed.
 */
bool settings_file_apply(struct settings *settings, enum program program, const char *path,
                         struct error *err);
