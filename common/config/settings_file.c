/*
 * The top level of the file may hold four kinds of key:
 *
 *     spin: 1ms                    # a setting, for every program that has it
 *     worker: {spin: 2ms}          # a program's section, which overrides the top level
 *     ucx:                         # the ucx section:
 *       nvlink: yes                #   the setting ucx-nvlink
 *       settings: {TLS: rc}        #   UCX's own settings, which Treadle passes on
 *     x-anything: &anchor {}       # ignored, so that it can define anchors
 *
 * Each value is turned into the text that a flag would have, and is then parsed like a flag's.
 */
#include "common/config/settings_file.h"

#include "common/base/bytes.h"
#include "common/config/settings_table.h"
#include "common/config/yaml.h"
#include "common/text/text.h"

#include <stdio.h>

#define UCX_SETTING_PREFIX "ucx-"  /* of Treadle's settings about UCX */
#define UCX_VARIABLE_PREFIX "UCX_" /* of UCX's own settings */

enum {
    MAX_FILE_SIZE = 1 << 20,
    MAX_UCX_SETTINGS = 1024,
};

static const enum program all_programs[] = {PROGRAM_SCHEDULER, PROGRAM_WORKER, PROGRAM_CLIENT};

struct reader {
    struct yaml yaml;
    enum program program; /* whose settings are being loaded */
    struct settings *settings;
    struct bytes list_text; /* holds the result of flatten_list() */
    struct error *err;
};

#define fail_at(reader, node, ...) fail_at_node(&(reader)->yaml, node, (reader)->err, __VA_ARGS__)

static bool expect(struct reader *reader, const struct yaml_node *node, enum yaml_kind kind)
{
    return yaml_expect(&reader->yaml, node, kind, reader->err);
}

static bool fail_duplicate(struct reader *reader, const struct yaml_node *key,
                           const struct yaml_node *other_key)
{
    return fail_at(reader, key, "duplicate key '%s', given as '%s' on line %u", key->text,
                   other_key->text, other_key->line);
}

/* The YAML parser refuses identical keys, but not two spellings, like log-level and log_level. */
static bool check_unique(struct reader *reader, const struct yaml_node *map,
                         const struct yaml_pair *pair)
{
    for (const struct yaml_pair *earlier = map->map.items; earlier < pair; earlier++)
        if (word_equal(earlier->key->text, pair->key->text))
            return fail_duplicate(reader, pair->key, earlier->key);
    return true;
}

/* ---- Values ---- */

/* Appends a scalar to the list's text, after `separator` unless the text is still empty. */
static bool append_list_item(struct reader *reader, char separator, const struct yaml_node *item)
{
    struct bytes *text = &reader->list_text;
    if (!expect(reader, item, YAML_SCALAR))
        return false;
    /* With aliases, a small file can expand to a very long list. */
    if (text->size > MAX_FILE_SIZE)
        return fail_at(reader, item, "the list is too long");
    if (text->size > 0 && !bytes_append(text, &separator, 1))
        return fail_memory(reader->err);
    if (!bytes_append(text, item->text, strlen(item->text)))
        return fail_memory(reader->err);
    return true;
}

/*
 * Returns "a,b" for the list [a, b], or "a=1,b=2" for the map {a: 1, b: 2}. The text is valid until
 * the next call. Returns NULL on failure.
 */
static const char *flatten_list(struct reader *reader, const struct yaml_node *value)
{
    reader->list_text.size = 0;
    vec_each(item, &value->list)
        if (!append_list_item(reader, ',', *item))
            return NULL;
    vec_each(pair, &value->map)
        if (!append_list_item(reader, ',', pair->key) ||
            !append_list_item(reader, '=', pair->value))
            return NULL;
    if (!bytes_append(&reader->list_text, "", 1)) {
        fail_memory(reader->err);
        return NULL;
    }
    return reader->list_text.data;
}

/* Returns the text that a flag would have for `value`, or NULL on failure. */
static const char *value_text(struct reader *reader, const struct yaml_node *value,
                              bool may_be_list)
{
    if (value->kind == YAML_NULL)
        return "";
    if (may_be_list && value->kind != YAML_SCALAR)
        return flatten_list(reader, value);
    return expect(reader, value, YAML_SCALAR) ? value->text : NULL;
}

/*
 * `scope` is the set of programs that the key is addressed to: all of them at the top level, or one
 * in its own section. The value is stored if it is for this program, and otherwise only checked.
 */
static bool read_value(struct reader *reader, const struct setting *setting,
                       const struct yaml_pair *pair, unsigned scope)
{
    const char *text = value_text(reader, pair->value, setting->type->is_list);
    if (!text)
        return false;

    struct setting_origin origin = {.kind = ORIGIN_FILE, .line = pair->key->line};
    bool is_for_this_program = setting->programs & scope & reader->program;
    bool ok = is_for_this_program
                  ? setting_assign(reader->settings, setting, text, origin, reader->err)
                  : setting_check(setting, text, reader->err);
    if (ok)
        return true;
    error_add_context(reader->err, "%s", setting->name);
    return fail_within_node(&reader->yaml, pair->value, reader->err);
}

/* ---- UCX's own settings ---- */

static bool looks_like_ucx_name(const char *text)
{
    return *text && !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

/*
 * Returns `key` spelled as UCX spells it, but without "UCX_". The caller frees the result, which is
 * NULL if memory runs out.
 */
static char *make_ucx_name(const char *key)
{
    char *name = strdup(key);
    if (!name)
        return NULL;
    text_to_variable_name(name);
    if (starts_with(name, UCX_VARIABLE_PREFIX)) {
        const char *rest = name + strlen(UCX_VARIABLE_PREFIX);
        memmove(name, rest, strlen(rest) + 1);
    }
    return name;
}

/* UCX accepts all of Treadle's spellings of a boolean, except "true" and "false". */
static const char *to_ucx_value(const char *text)
{
    if (word_equal(text, "true"))
        return "y";
    if (word_equal(text, "false"))
        return "n";
    return text;
}

/* On success, the settings take over the strings of `pair`. Either string may be NULL. */
static bool store_ucx_pair(struct reader *reader, const struct yaml_node *key,
                           struct setting_pair pair)
{
    if (!pair.name || !pair.value)
        return fail_memory(reader->err);
    if (!looks_like_ucx_name(pair.name))
        return fail_at(reader, key, "'%.64s' is not the name of a UCX setting, such as TLS",
                       key->text);
    vec_each(earlier, &reader->settings->ucx)
        if (strcmp(earlier->name, pair.name) == 0)
            return fail_at(reader, key, "UCX_%.64s is set twice", pair.name);
    if (!vec_push(&reader->settings->ucx, pair))
        return fail_memory(reader->err);
    return true;
}

static bool read_native_ucx_setting(struct reader *reader, const struct yaml_pair *pair)
{
    bool is_list = pair->value->kind == YAML_LIST;
    const char *text = value_text(reader, pair->value, is_list);
    if (!text)
        return false;
    if (!*text)
        return true;

    struct setting_pair setting = {
        .name = make_ucx_name(pair->key->text),
        .value = strdup(to_ucx_value(text)),
        .line = pair->key->line,
    };
    if (store_ucx_pair(reader, pair->key, setting))
        return true;
    free(setting.name);
    free(setting.value);
    return false;
}

static bool read_native_ucx_settings(struct reader *reader, const struct yaml_node *map)
{
    if (!expect(reader, map, YAML_MAP))
        return false;
    if (map->map.count > MAX_UCX_SETTINGS)
        return fail_at(reader, map, "more than %d UCX settings", MAX_UCX_SETTINGS);
    vec_each(pair, &map->map)
        if (!read_native_ucx_setting(reader, pair))
            return false;
    return true;
}

/* ---- The ucx section ---- */

static bool fail_bad_ucx_key(struct reader *reader, const struct yaml_node *key)
{
    if (looks_like_ucx_name(key->text))
        return fail_at(reader, key, "UCX's own settings, such as '%.64s', go under 'settings:'",
                       key->text);

    const char *valid_keys[MAX_SETTINGS + 1];
    size_t count = 0;
    valid_keys[count++] = "settings";
    for (size_t i = 0; i < setting_count; i++)
        if (starts_with(setting_table[i].name, UCX_SETTING_PREFIX))
            valid_keys[count++] = setting_table[i].name + strlen(UCX_SETTING_PREFIX);
    return fail_unknown_key(&reader->yaml, key, valid_keys, count, reader->err);
}

static bool read_ucx_key(struct reader *reader, const struct yaml_pair *pair)
{
    if (word_equal(pair->key->text, "settings"))
        return read_native_ucx_settings(reader, pair->value);

    char name[64];
    snprintf(name, sizeof name, UCX_SETTING_PREFIX "%s", pair->key->text);
    const struct setting *setting = setting_find(name, PROGRAM_ANY);
    if (!setting)
        return fail_bad_ucx_key(reader, pair->key);
    vec_each(top_level, &reader->yaml.root->map)
        if (word_equal(top_level->key->text, name))
            return fail_duplicate(reader, pair->key, top_level->key);
    return read_value(reader, setting, pair, PROGRAM_ANY);
}

static bool read_ucx_section(struct reader *reader, const struct yaml_node *section)
{
    if (!expect(reader, section, YAML_MAP))
        return false;
    vec_each(pair, &section->map)
        if (!check_unique(reader, section, pair) || !read_ucx_key(reader, pair))
            return false;
    return true;
}

/* ---- The top level, and the programs' sections ---- */

/* Returns the program whose section is named `key`, or 0. */
static enum program program_named(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(all_programs); i++)
        if (word_equal(key, program_name(all_programs[i])))
            return all_programs[i];
    return 0;
}

/* Explains why `key` is not valid for the programs in `scope`. */
static bool fail_bad_key(struct reader *reader, const struct yaml_node *key, unsigned scope)
{
    if (word_equal(key->text, "config"))
        return fail_at(reader, key, "'config' can be given only as a flag or a variable");
    if (word_equal(key->text, "ucx") || program_named(key->text))
        return fail_at(reader, key, "the section '%s' belongs at the top level", key->text);
    if (setting_find(key->text, PROGRAM_ANY))
        return fail_at(reader, key, "'%s' is not a setting of the %s", key->text,
                       program_name(scope));

    const char *names[MAX_SETTINGS + COUNT_OF(all_programs) + 1];
    size_t count = setting_names(scope, names);
    if (scope == PROGRAM_ANY) {
        for (size_t i = 0; i < COUNT_OF(all_programs); i++)
            names[count++] = program_name(all_programs[i]);
        names[count++] = "ucx";
    }
    /* The first name is "config", which must not be suggested as a key. */
    return fail_unknown_key(&reader->yaml, key, names + 1, count - 1, reader->err);
}

static bool read_setting(struct reader *reader, const struct yaml_pair *pair, unsigned scope)
{
    /* A setting may have a row for each program, so this program's own row is looked for first. */
    const char *name = pair->key->text;
    const struct setting *setting = setting_find(name, scope & reader->program);
    if (!setting)
        setting = setting_find(name, scope);
    if (!setting || word_equal(name, "config"))
        return fail_bad_key(reader, pair->key, scope);
    return read_value(reader, setting, pair, scope);
}

static bool read_program_section(struct reader *reader, const struct yaml_node *section,
                                 enum program program)
{
    if (!expect(reader, section, YAML_MAP))
        return false;
    vec_each(pair, &section->map)
        if (!check_unique(reader, section, pair) || !read_setting(reader, pair, program))
            return false;
    return true;
}

/* Reads any key of the top level but a program's section, which is left for later. */
static bool read_top_level_key(struct reader *reader, const struct yaml_pair *pair)
{
    const char *key = pair->key->text;
    if (starts_with(key, "x-"))
        return true;
    if (!check_unique(reader, reader->yaml.root, pair))
        return false;
    if (program_named(key))
        return true;
    if (word_equal(key, "ucx"))
        return read_ucx_section(reader, pair->value);
    return read_setting(reader, pair, PROGRAM_ANY);
}

static bool read_document(struct reader *reader)
{
    const struct yaml_node *root = reader->yaml.root;
    if (!expect(reader, root, YAML_MAP))
        return false;
    vec_each(pair, &root->map)
        if (!read_top_level_key(reader, pair))
            return false;

    /* The programs' sections override the top level, so they are read last wherever they stand. */
    vec_each(pair, &root->map) {
        enum program program = program_named(pair->key->text);
        if (program && !read_program_section(reader, pair->value, program))
            return false;
    }
    return true;
}

bool settings_file_apply(struct settings *settings, enum program program, const char *path,
                         struct error *err)
{
    struct reader reader = {.program = program, .settings = settings, .err = err};
    if (!yaml_read(&reader.yaml, path, MAX_FILE_SIZE, err))
        return false;
    bool ok = read_document(&reader);
    bytes_free(&reader.list_text);
    yaml_destroy(&reader.yaml);
    return ok;
}
