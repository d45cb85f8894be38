/* The table behind flags, variables, YAML keys and --help. */
#pragma once

#include "common/config/settings.h"

struct setting_type {
    const char *placeholder; /* stands for the value in --help */
    bool (*parse)(const char *text, void *field, struct error *err);
    bool is_text;                                 /* the field is a string that the settings own */
    struct short_text (*show)(const void *field); /* if it is not; `parse` takes that back */
    bool is_list; /* with commas, so that YAML may give it as a list */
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
                    struct setting_origin origin, struct error *err);

/* Its value as one could type it, which may lie in `room`. "" if the help says what happens. */
const char *setting_show(struct settings *settings, const struct setting *setting,
                         struct short_text *room);

struct setting_variable {
    char text[64];
};

struct setting_variable setting_variable(const struct setting *setting);

static inline void *setting_field(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

/* "scheduler", "worker" or "client". */
const char *program_name(enum program program);

/* Spells `name` as variables are spelled: in capitals, with '_' for '-'. */
void spell_as_variable(char *name);
