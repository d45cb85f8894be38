/*
 * The table of all settings. A row gives a setting its flag, its environment variable, its YAML
 * key, and its entries in --help, the man pages and docs/configuration.md.
 */
#pragma once

#include "common/config/setting_types.h"
#include "common/config/settings.h"

/* One row. A setting whose default or meaning differs between programs has a row for each. */
struct setting {
    const char *name;
    unsigned programs; /* a mask of enum program */
    const struct setting_type *type;
    size_t offset;             /* of the setting's field in struct settings */
    const char *default_value; /* as a user would type it; if "", `help` explains the default */
    const char *help;
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* Returns the first row that is named `name` and belongs to any of `programs`, or NULL. */
const struct setting *setting_find(const char *name, unsigned programs);

/* Fills `names` with the name of each row that belongs to any of `programs`. Returns how many. */
size_t setting_names(unsigned programs, const char *names[static MAX_SETTINGS]);

static inline void *setting_field(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

/*
 * Parses `text` into the setting's field, and records where it came from. Empty text counts as not
 * given, and changes nothing. The error does not name the setting, so the caller should.
 */
bool setting_assign(struct settings *settings, const struct setting *setting, const char *text,
                    struct setting_origin origin, struct error *err);

/* Fails exactly as setting_assign() would, but stores the value nowhere. */
bool setting_check(const struct setting *setting, const char *text, struct error *err);

/*
 * Returns the setting's value as a user could type it, or "" if it was not given and the table has
 * no default. The result may point into `settings` or into `buffer`.
 */
const char *setting_show(const struct settings *settings, const struct setting *setting,
                         struct short_text *buffer);

struct setting_variable {
    char text[64];
};

/* Returns the name of the setting's environment variable, such as "TREADLE_LOG_LEVEL". */
struct setting_variable setting_variable(const struct setting *setting);

/* Returns "scheduler", "worker" or "client". */
const char *program_name(enum program program);
