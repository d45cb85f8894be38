/* The YAML file that configures a whole cluster. */
#pragma once

#include "common/config/settings.h"

/* Checks all of the file, and lays what concerns `program` over `settings`. */
bool settings_apply_file(struct settings *settings, enum program program, const char *path,
                         struct error *err);
