/*
 * Each type is defined after its `parse` and `show` functions. What is shown must be exact, because
 * it is saved and parsed again when a cluster restarts. So a rounded figure such as "1.5 GiB" is
 * used only if it loses nothing.
 */
#include "common/config/setting_types.h"

#include "common/config/resource_list.h"
#include "common/config/settings.h"
#include "common/text/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <uv.h>

#define MEGABYTE 1000000

enum {
    MAX_NAME_LENGTH = 64,
    MAX_RESOURCES = 64,
    MAX_CONCURRENCY = 16,
};

/* ---- Names and paths ---- */

static bool store_text(const char *text, void *field, struct error *err)
{
    char *copy = strdup(text);
    if (!copy)
        return fail_memory(err);
    char **stored = field;
    free(*stored);
    *stored = copy;
    return true;
}

/* The tilde is expanded here, because no shell does that in a YAML file or in --flag=~/x. */
static bool parse_path(const char *text, void *field, struct error *err)
{
    if (!starts_with(text, "~/"))
        return store_text(text, field, err);

    char path[PATH_MAX];
    size_t home_length = sizeof path;
    int code = uv_os_homedir(path, &home_length);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot find the home folder: %s", uv_strerror(code));
    const char *after_tilde = text + 1;
    if (home_length + strlen(after_tilde) >= sizeof path)
        return fail(err, TREADLE_INVALID, "the path is too long");
    text_append(path, sizeof path, "%s", after_tilde);
    return store_text(path, field, err);
}

static bool parse_name(const char *text, void *field, struct error *err)
{
    if (strlen(text) > MAX_NAME_LENGTH)
        return fail(err, TREADLE_INVALID, "a name has at most %d bytes", MAX_NAME_LENGTH);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f)
            return fail(err, TREADLE_INVALID, "a name cannot contain control characters");
    return store_text(text, field, err);
}

const struct setting_type setting_type_file = {
    .placeholder = "FILE",
    .is_text = true,
    .parse = parse_path,
};

const struct setting_type setting_type_folder = {
    .placeholder = "DIR",
    .is_text = true,
    .parse = parse_path,
};

const struct setting_type setting_type_name = {
    .placeholder = "NAME",
    .is_text = true,
    .parse = parse_name,
};

/* Only the worker can tell which devices exist, so any text is accepted here. */
const struct setting_type setting_type_device = {
    .placeholder = "auto|INDEX|GPU-uuid|MIG-uuid|cpu",
    .is_text = true,
    .parse = store_text,
};

/* ---- Addresses ---- */

static bool is_port(const char *text)
{
    bool is_number = *text && !text[strspn(text, "0123456789")];
    return is_number && strtoul(text, NULL, 10) <= UINT16_MAX;
}

/* Checks only the form HOST:PORT. The host is looked up when the address is used. */
static bool is_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || strlen(text) >= ADDRESS_SIZE)
        return false;
    bool host_has_colon = strchr(text, ':') != colon;
    bool host_is_bracketed = text[0] == '[' && colon[-1] == ']';
    if (host_has_colon && !host_is_bracketed)
        return false;
    return is_port(colon + 1);
}

static bool parse_address(const char *text, void *field, struct error *err)
{
    if (!is_address(text))
        return fail(err, TREADLE_INVALID,
                    "'%.64s' is not an address; expected HOST:PORT, such as 0.0.0.0:7000 or "
                    "[::1]:7000, where port 0 means any",
                    text);
    return store_text(text, field, err);
}

static bool parse_address_or_none(const char *text, void *field, struct error *err)
{
    if (word_equal(text, "none"))
        return store_text(text, field, err);
    return parse_address(text, field, err);
}

const struct setting_type setting_type_address = {
    .placeholder = "HOST:PORT",
    .is_text = true,
    .parse = parse_address,
};

const struct setting_type setting_type_address_or_none = {
    .placeholder = "HOST:PORT|none",
    .is_text = true,
    .parse = parse_address_or_none,
};

/* ---- Lists ---- */

/* Stores the names with only a comma between them, as UCX would take a space for part of a name. */
static bool parse_net_devices(const char *text, void *field, struct error *err)
{
    if (!store_text(text, field, err))
        return false;

    /* The result is no longer than `text`, so it overwrites the copy that was just stored. */
    const char *separators = ", \t";
    char *end = *(char **)field;
    const char *rest = text + strspn(text, separators);
    while (*rest) {
        size_t length = strcspn(rest, separators);
        end = mempcpy(end, rest, length);
        rest += length + strspn(rest + length, separators);
        if (*rest)
            *end++ = ',';
    }
    *end = '\0';
    return true;
}

static bool parse_resources(const char *text, void *field, struct error *err)
{
    size_t count = 0;
    for (const char *rest = text; *rest; count++) {
        struct resource_setting resource;
        if (!resource_list_next(&rest, &resource, err))
            return false;
    }
    if (count > MAX_RESOURCES)
        return fail(err, TREADLE_INVALID, "a worker may offer %d resources, not %zu", MAX_RESOURCES,
                    count);
    return store_text(text, field, err);
}

const struct setting_type setting_type_net_devices = {
    .placeholder = "NAME,...",
    .is_text = true,
    .is_list = true,
    .parse = parse_net_devices,
};

const struct setting_type setting_type_resources = {
    .placeholder = "NAME=COUNT,...",
    .is_text = true,
    .is_list = true,
    .parse = parse_resources,
};

/* ---- Counts ---- */

static bool parse_positive_count(const char *text, void *field, struct error *err)
{
    uint64_t *count = field;
    if (!parse_count(text, count, err))
        return false;
    if (*count == 0)
        return fail(err, TREADLE_INVALID, "must be at least 1");
    return true;
}

static bool parse_concurrency(const char *text, void *field, struct error *err)
{
    uint64_t *count = field;
    if (!parse_positive_count(text, count, err))
        return false;
    if (*count > MAX_CONCURRENCY)
        return fail(err, TREADLE_INVALID, "must be at most %d", MAX_CONCURRENCY);
    return true;
}

static struct short_text show_number(uint64_t number, const char *suffix)
{
    struct short_text shown;
    snprintf(shown.text, sizeof shown.text, "%" PRIu64 "%s", number, suffix);
    return shown;
}

static struct short_text show_count(const void *field)
{
    return show_number(*(const uint64_t *)field, "");
}

const struct setting_type setting_type_positive_count = {
    .placeholder = "COUNT",
    .parse = parse_positive_count,
    .show = show_count,
};

const struct setting_type setting_type_concurrency = {
    .placeholder = "COUNT",
    .parse = parse_concurrency,
    .show = show_count,
};

/* ---- Times ---- */

static bool parse_time(const char *text, void *field, struct error *err)
{
    return parse_duration(text, field, err);
}

static bool parse_time_or_auto(const char *text, void *field, struct error *err)
{
    if (!word_equal(text, "auto"))
        return parse_duration(text, field, err);
    *(uint64_t *)field = TIME_AUTO;
    return true;
}

static struct short_text show_time(const void *field)
{
    uint64_t time = *(const uint64_t *)field;
    if (time == TIME_AUTO)
        return (struct short_text){"auto"};

    struct short_text rounded = format_duration(time);
    uint64_t parsed;
    struct error ignored;
    if (parse_duration(rounded.text, &parsed, &ignored) && parsed == time)
        return rounded;
    if (time % MILLISECOND == 0)
        return show_number(time / MILLISECOND, " ms");
    return show_number(time, " ns");
}

const struct setting_type setting_type_time = {
    .placeholder = "TIME",
    .parse = parse_time,
    .show = show_time,
};

const struct setting_type setting_type_time_or_auto = {
    .placeholder = "auto|TIME",
    .parse = parse_time_or_auto,
    .show = show_time,
};

/* ---- Sizes ---- */

static bool parse_size(const char *text, void *field, struct error *err)
{
    return parse_amount(text, field, err);
}

static bool parse_positive_size(const char *text, void *field, struct error *err)
{
    struct amount *size = field;
    if (!parse_amount(text, size, err))
        return false;
    if (size->bytes == 0 && size->fraction == 0)
        return fail(err, TREADLE_INVALID, "must be more than 0; leave it out for the default");
    return true;
}

static bool parse_size_or_auto(const char *text, void *field, struct error *err)
{
    if (!word_equal(text, "auto"))
        return parse_amount(text, field, err);
    *(struct amount *)field = (struct amount){.bytes = LIMIT_AUTO};
    return true;
}

static struct short_text show_size(const void *field)
{
    const struct amount *size = field;
    if (size->bytes == LIMIT_AUTO)
        return (struct short_text){"auto"};
    if (size->fraction > 0) {
        struct short_text percentage;
        snprintf(percentage.text, sizeof percentage.text, "%.9g%%", 100 * size->fraction);
        return percentage;
    }

    struct short_text rounded = format_size(size->bytes);
    struct amount parsed;
    struct error ignored;
    if (parse_amount(rounded.text, &parsed, &ignored) && parsed.bytes == size->bytes)
        return rounded;
    if (size->bytes % MEGABYTE == 0)
        return show_number(size->bytes / MEGABYTE, " MB");
    return show_number(size->bytes, " B");
}

const struct setting_type setting_type_size = {
    .placeholder = "SIZE",
    .parse = parse_size,
    .show = show_size,
};

const struct setting_type setting_type_positive_size = {
    .placeholder = "SIZE",
    .parse = parse_positive_size,
    .show = show_size,
};

const struct setting_type setting_type_size_or_auto = {
    .placeholder = "auto|SIZE",
    .parse = parse_size_or_auto,
    .show = show_size,
};

/* ---- Choices among words ---- */

/* Each of these lists gives the words for an enum's values, in the order of the values. */
static const char transport_choices[] = "auto|ucx|tcp";
static const char log_level_choices[] = "debug|info|warning|error";
static const char log_format_choices[] = "text|json";

/* Returns word number `index` of a list such as "a|b|c", or "" if the list has too few words. */
static struct short_text choice_at(const char *choices, unsigned index)
{
    struct short_text word = {""};
    for (unsigned i = 0; i < index; i++) {
        const char *bar = strchr(choices, '|');
        if (!bar)
            return word;
        choices = bar + 1;
    }
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(choices, "|"), choices);
    return word;
}

static bool parse_choice(const char *text, const char *choices, unsigned *field, struct error *err)
{
    for (unsigned index = 0;; index++) {
        struct short_text word = choice_at(choices, index);
        if (!*word.text)
            return fail(err, TREADLE_INVALID, "'%.64s' is not one of %s", text, choices);
        if (word_equal(text, word.text)) {
            *field = index;
            return true;
        }
    }
}

static bool parse_transport(const char *text, void *field, struct error *err)
{
    return parse_choice(text, transport_choices, field, err);
}

static struct short_text show_transport(const void *field)
{
    return choice_at(transport_choices, *(const enum transport_choice *)field);
}

static bool parse_log_level(const char *text, void *field, struct error *err)
{
    return parse_choice(text, log_level_choices, field, err);
}

static struct short_text show_log_level(const void *field)
{
    return choice_at(log_level_choices, *(const enum log_level *)field);
}

static bool parse_log_format(const char *text, void *field, struct error *err)
{
    return parse_choice(text, log_format_choices, field, err);
}

static struct short_text show_log_format(const void *field)
{
    return choice_at(log_format_choices, *(const enum log_format *)field);
}

const struct setting_type setting_type_transport = {
    .placeholder = transport_choices,
    .parse = parse_transport,
    .show = show_transport,
};

const struct setting_type setting_type_log_level = {
    .placeholder = log_level_choices,
    .parse = parse_log_level,
    .show = show_log_level,
};

const struct setting_type setting_type_log_format = {
    .placeholder = log_format_choices,
    .parse = parse_log_format,
    .show = show_log_format,
};

/* ---- Yes or no, in any spelling that parse_boolean() accepts ---- */

static bool parse_yes_or_no(const char *text, void *field, struct error *err)
{
    return parse_boolean(text, field, err);
}

static struct short_text show_yes_or_no(const void *field)
{
    return *(const bool *)field ? (struct short_text){"yes"} : (struct short_text){"no"};
}

static bool parse_feature_choice(const char *text, void *field, struct error *err)
{
    enum feature_choice *choice = field;
    if (word_equal(text, "auto")) {
        *choice = FEATURE_AUTO;
        return true;
    }
    bool is_yes;
    if (!parse_boolean(text, &is_yes, err))
        return fail(err, TREADLE_INVALID, "'%.64s' is not one of auto|yes|no", text);
    *choice = is_yes ? FEATURE_REQUIRED : FEATURE_FORBIDDEN;
    return true;
}

static struct short_text show_feature_choice(const void *field)
{
    static const struct short_text words[] = {
        [FEATURE_AUTO] = {"auto"},
        [FEATURE_FORBIDDEN] = {"no"},
        [FEATURE_REQUIRED] = {"yes"},
    };
    return words[*(const enum feature_choice *)field];
}

static bool parse_encryption(const char *text, void *field, struct error *err)
{
    static const enum encryption meanings[] = {
        [FEATURE_AUTO] = ENCRYPT_BETWEEN_HOSTS,
        [FEATURE_FORBIDDEN] = ENCRYPT_NOTHING,
        [FEATURE_REQUIRED] = ENCRYPT_EVERYTHING,
    };
    enum feature_choice choice;
    if (!parse_feature_choice(text, &choice, err))
        return false;
    *(enum encryption *)field = meanings[choice];
    return true;
}

static struct short_text show_encryption(const void *field)
{
    static const struct short_text words[] = {
        [ENCRYPT_NOTHING] = {"no"},
        [ENCRYPT_BETWEEN_HOSTS] = {"auto"},
        [ENCRYPT_EVERYTHING] = {"yes"},
    };
    return words[*(const enum encryption *)field];
}

const struct setting_type setting_type_boolean = {
    .placeholder = "yes|no",
    .parse = parse_yes_or_no,
    .show = show_yes_or_no,
};

const struct setting_type setting_type_feature_choice = {
    .placeholder = "auto|yes|no",
    .parse = parse_feature_choice,
    .show = show_feature_choice,
};

const struct setting_type setting_type_encryption = {
    .placeholder = "auto|yes|no",
    .parse = parse_encryption,
    .show = show_encryption,
};
