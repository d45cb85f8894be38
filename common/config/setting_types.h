/*
 * The types that a setting can have. A type says how text is parsed into a field of `struct
 * settings`, and how the field is shown as text again.
 */
#pragma once

#include "common/base/error.h"
#include "common/text/units.h"

struct setting_type {
    const char *placeholder; /* stands for the value in --help, as in "SIZE" or "yes|no" */
    bool is_text;            /* the field is a `char *` that the settings own */
    bool is_list;            /* the text is a list with commas, so YAML may give a list or a map */

    /* Parses text that is not empty. For a text field, it frees the string that it replaces. */
    bool (*parse)(const char *text, void *field, struct error *err);

    /* Returns text that `parse` would read as the same value. NULL for a text field. */
    struct short_text (*show)(const void *field);
};

/* Has room for a field of any type. */
union setting_value {
    struct amount amount;
    uint64_t number;
    unsigned choice;
    bool is_on;
    char *text;
};

/* Types whose field is a `char *`. */
extern const struct setting_type setting_type_file;   /* a path; a leading "~/" is expanded */
extern const struct setting_type setting_type_folder; /* a path; a leading "~/" is expanded */
extern const struct setting_type setting_type_name;
extern const struct setting_type setting_type_address;
extern const struct setting_type setting_type_address_or_none;
extern const struct setting_type setting_type_device;
extern const struct setting_type setting_type_net_devices;
extern const struct setting_type setting_type_resources;

/* Types whose field is a `uint64_t`. */
extern const struct setting_type setting_type_time;
extern const struct setting_type setting_type_time_or_auto; /* "auto" is TIME_AUTO */
extern const struct setting_type setting_type_positive_count;
extern const struct setting_type setting_type_concurrency;

/* Types whose field is a `struct amount`. */
extern const struct setting_type setting_type_size;
extern const struct setting_type setting_type_positive_size;
extern const struct setting_type setting_type_size_or_auto; /* "auto" is LIMIT_AUTO */

/* Types whose field is a `bool` or an enum. */
extern const struct setting_type setting_type_boolean;
extern const struct setting_type setting_type_feature_choice;
extern const struct setting_type setting_type_encryption;
extern const struct setting_type setting_type_transport;
extern const struct setting_type setting_type_log_level;
extern const struct setting_type setting_type_log_format;
