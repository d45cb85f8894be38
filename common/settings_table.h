/* The table behind flags, variables, YAML keys and --help. */
#pragma once

#include "common/settings.h"

enum {
    MAX_SETTINGS = 128
}; /* the table has no more rows than this */

struct setting_type {
    const char *placeholder; /* stands for the value in --help */
    bool (*parse)(const char *text, void *field, struct error *err);
    bool is_text; /* the field is a string that the settings own */
};

/* A setting whose default differs between programs has a row for each. */
struct setting {
    const char *name;
    unsigned programs;
    const struct setting_type *type;
    size_t offset;        /* of its field in struct settings */
    const char *fallback; /* the default; if "", the help says what happens instead */
    const char *help;
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* The first row of that name for any of `programs`, or NULL. */
const struct setting *setting_find(const char *name, unsigned programs);

/* Fills `names` with the settings of any of `programs`, and returns how many. */
size_t setting_names(unsigned programs, const char *names[static MAX_SETTINGS]);

/* Parses `text` into the setting's field. Empty text sets nothing, whatever its source. */
bool setting_assign(struct settings *settings, const struct setting *setting, const char *text,
                    struct error *err);

static inline void *setting_field(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

/* "scheduler", "worker" or "client". */
const char *program_name(enum program program);

/* Spells `name` as variables are spelled: in capitals, with '_' for '-'. */
void spell_as_variable(char *name);
