/*
 * A list of settings as names and text, which records what a user gave so that it can be saved,
 * compared, or given again. A zeroed list is empty, and a list owns its strings.
 *
 * These functions abort if memory runs out, so the client library must not use them.
 */
#pragma once

#include "common/config/settings.h"

/* In a list, one of UCX's own settings has this before its name, as in "ucx.settings.TLS". */
#define SETTING_LIST_UCX_PREFIX "ucx.settings."

typedef VEC(struct setting_pair) setting_list;

/* Returns the value of `name`, which the list owns, or NULL if the list has no such name. */
const char *setting_list_get(const setting_list *list, const char *name);

/* Whether the list lacks `name`, or has another value for it. False if `value` is NULL. */
bool setting_list_differs(const setting_list *list, const char *name, const char *value);

/*
 * Appends copies of `name` and `value`. Does nothing if `value` is NULL or the list already has the
 * name, so add the values that take precedence first.
 */
void setting_list_add(setting_list *list, const char *name, const char *value);

/*
 * Adds each setting of `program` that the user gave, except `config` and `cluster-file`. Relative
 * paths are made absolute. For the scheduler, this includes UCX's own settings.
 */
void setting_list_add_given(setting_list *list, const struct settings *settings,
                            enum program program);

/*
 * Calls settings_load() with `flag` and then the list's entries as the overrides. Entries that are
 * not settings of `program` are skipped.
 */
bool setting_list_load(const setting_list *list, enum program program, struct setting_override flag,
                       struct settings *settings, struct error *err);

/* Returns text such as "listen 0.0.0.0:7000, encrypt yes", which the caller frees. */
char *setting_list_describe(const setting_list *list);

/* Leaves the list empty. */
void setting_list_free(setting_list *list);
