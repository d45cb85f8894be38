/*
 * The settings that a cluster was started with, for whoever starts it again. They are kept by value
 * in the folder CLUSTER-FILE.settings, so they need no file, variable or working folder of then.
 */
#pragma once

#include "common/config/settings.h"

#include <limits.h>

/* ---- Lists of names with values, which they own. A zeroed one is empty. ---- */

typedef VEC(struct setting_pair) setting_list;

/* NULL if it has no such name. */
const char *setting_list_get(const setting_list *list, const char *name);

/* Whether `value` is not NULL, and the list has another or none. */
bool setting_list_differs(const setting_list *list, const char *name, const char *value);

/* Does nothing if it has that name already, or if `value` is NULL. */
void setting_list_add(setting_list *list, const char *name, const char *value);

/* Adds the program's settings that are not left to their defaults, with absolute paths. */
void setting_list_add_given(setting_list *list, struct settings *settings, enum program program);

/* As settings_load(), with `flag` and those of the list that the program has as the overrides. */
bool setting_list_load(const setting_list *list, enum program program, struct setting_override flag,
                       struct settings *settings, struct error *err);

/* "listen 0.0.0.0:7000, encrypt yes". The caller frees it. */
char *setting_list_describe(const setting_list *list);

void setting_list_free(setting_list *list);

/* ---- The folder's files ---- */

/* The scheduler's own; and that of `treadle up` about the workers that it starts beside it. */
#define KEPT_SETTINGS_SCHEDULER "scheduler"
#define KEPT_SETTINGS_HEAD "head"

struct kept_settings_path {
    char text[PATH_MAX];
};
struct kept_settings_path kept_settings_path(const char *cluster_file, const char *name);

/* Adds to `list`. Fails with TREADLE_NOT_FOUND if there is no such file. */
bool kept_settings_read(const char *path, setting_list *list, struct error *err);
bool kept_settings_write(const char *path, const setting_list *list, struct error *err);

/* ---- The scheduler's ---- */

/* Adds those of the scheduler that runs, or of the last one unless they have been forgotten. */
bool kept_settings_of_scheduler(const char *cluster_file, setting_list *list, struct error *err);

/* Takes the last scheduler's for all that `settings` leaves open, and adds those to `kept`. */
bool kept_settings_apply_to_scheduler(struct settings *settings, setting_list *kept,
                                      struct error *err);

bool kept_settings_save_scheduler(struct settings *settings, struct error *err);

/* Has the next one start afresh, unless this is a cluster of `treadle up`, whose `down` decides. */
void kept_settings_forget_scheduler(const char *cluster_file);
