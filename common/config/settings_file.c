#include "common/config/settings_file.h"

#include "common/base/bytes.h"
#include "common/config/settings_table.h"
#include "common/config/yaml.h"

#include <stdio.h>

#define UCX_PREFIX "ucx-"
#define UCX_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    MAX_FILE_SIZE = 1 << 20,
    MAX_UCX_SETTINGS = 1024,
};

static const enum program programs[] = {PROGRAM_SCHEDULER, PROGRAM_WORKER, PROGRAM_CLIENT};

struct reader {
    struct yaml yaml;
    enum program program;
    struct settings *settings;
    struct settings unused; /* takes other programs' values, so that they are checked too */
    struct bytes joined;    /* the text of the last list */
    struct error *err;
};

#define fail_at(r, node, ...) fail_at_node(&(r)->yaml, node, (r)->err, __VA_ARGS__)

/* The tree has no duplicate keys, but memory-limit and memory_limit differ only in spelling. */
static bool check_unique(struct reader *r, const struct yaml_node *map,
                         const struct yaml_pair *pair)
{
    for (const struct yaml_pair *other = map->map.items; other < pair; other++)
        if (word_equal(other->key->text, pair->key->text))
            return fail_at(r, pair->key, "duplicate key '%s', given as '%s' on line %u",
                           pair->key->text, other->key->text, other->key->line);
    return true;
}

/* ---- Values ---- */

static bool join(struct reader *r, const char *separator, const struct yaml_node *item)
{
    return yaml_expect(&r->yaml, item, YAML_SCALAR, r->err) &&
           (r->joined.size <= MAX_FILE_SIZE || fail_at(r, item, "the list is too long")) &&
           ((bytes_append(&r->joined, separator, r->joined.size > 0) &&
             bytes_append(&r->joined, item->text, strlen(item->text))) ||
            fail_memory(r->err));
}

/* As a flag would have it: "a,b" for [a, b], and "a=1" for {a: 1}. Valid until the next call. */
static const char *text_of(struct reader *r, const struct yaml_node *value, bool may_be_list)
{
    if (value->kind == YAML_NULL)
        return "";
    if (value->kind == YAML_SCALAR || !may_be_list)
        return yaml_expect(&r->yaml, value, YAML_SCALAR, r->err) ? value->text : NULL;

    r->joined.size = 0;
    vec_each(item, &value->list)
        if (!join(r, ",", *item))
            return NULL;
    vec_each(pair, &value->map)
        if (!join(r, ",", pair->key) || !join(r, "=", pair->value))
            return NULL;
    return bytes_append(&r->joined, "", 1) || fail_memory(r->err) ? r->joined.data : NULL;
}

static bool read_value(struct reader *r, const struct setting *setting,
                       const struct yaml_pair *pair, bool is_own)
{
    const char *text = text_of(r, pair->value, setting->type->is_list);
    struct setting_origin origin = {ORIGIN_FILE, pair->key->line};
    if (!text)
        return false;
    if (setting_assign(is_own ? r->settings : &r->unused, setting, text, origin, r->err))
        return true;
    error_add_context(r->err, "%s", setting->name);
    return fail_within_node(&r->yaml, pair->value, r->err);
}

/* ---- The ucx section ---- */

/* UCX's name for what `key` means, less the "UCX_". The caller frees it. */
static char *ucx_name_of(const char *key)
{
    char *name = strdup(key);
    if (!name)
        return NULL;
    spell_as_variable(name);
    if (starts_with(name, "UCX_"))
        memmove(name, name + 4, strlen(name + 4) + 1);
    return name;
}

static bool check_ucx_name(struct reader *r, const struct yaml_node *key, const char *name)
{
    if (!*name || name[strspn(name, UCX_NAME_CHARACTERS)])
        return fail_at(r, key, "'%.64s' is not the name of a UCX setting, such as TLS", key->text);
    vec_each(other, &r->settings->ucx)
        if (strcmp(other->name, name) == 0)
            return fail_at(r, key, "UCX_%.64s is set twice", name);
    return true;
}

static bool read_ucx_setting(struct reader *r, const struct yaml_pair *pair)
{
    const char *text = text_of(r, pair->value, pair->value->kind == YAML_LIST);
    if (!text || !*text)
        return text != NULL;
    /* These are the two spellings of a boolean that UCX does not know. */
    text = word_equal(text, "true") ? "y" : word_equal(text, "false") ? "n" : text;

    struct setting_pair setting = {ucx_name_of(pair->key->text), strdup(text), pair->key->line};
    if (!setting.name || !setting.value)
        fail_memory(r->err);
    else if (check_ucx_name(r, pair->key, setting.name) &&
             (vec_push(&r->settings->ucx, setting) || fail_memory(r->err)))
        return true;
    free(setting.name);
    free(setting.value);
    return false;
}

static bool read_ucx_settings(struct reader *r, const struct yaml_node *map)
{
    if (!yaml_expect(&r->yaml, map, YAML_MAP, r->err))
        return false;
    if (map->map.count > MAX_UCX_SETTINGS)
        return fail_at(r, map, "more than %d UCX settings", MAX_UCX_SETTINGS);
    for (size_t i = 0; i < map->map.count; i++)
        if (!read_ucx_setting(r, &map->map.items[i]))
            return false;
    return true;
}

static bool refuse_ucx_key(struct reader *r, const struct yaml_node *key)
{
    if (*key->text && !key->text[strspn(key->text, UCX_NAME_CHARACTERS)])
        return fail_at(r, key, "UCX's own settings, such as '%.64s', go under 'settings:'",
                       key->text);
    const char *names[MAX_SETTINGS + 1] = {"settings"};
    size_t count = 1;
    for (size_t i = 0; i < setting_count; i++)
        if (starts_with(setting_table[i].name, UCX_PREFIX))
            names[count++] = setting_table[i].name + strlen(UCX_PREFIX);
    return fail_unknown_key(&r->yaml, key, names, count, r->err);
}

/* "nvlink" in the section is "ucx-nvlink" at the top level. */
static bool read_ucx_key(struct reader *r, const struct yaml_pair *pair)
{
    if (word_equal(pair->key->text, "settings"))
        return read_ucx_settings(r, pair->value);
    char name[64];
    snprintf(name, sizeof name, UCX_PREFIX "%s", pair->key->text);
    const struct setting *setting = setting_find(name, PROGRAM_ANY);
    if (!setting)
        return refuse_ucx_key(r, pair->key);
    vec_each(other, &r->yaml.root->map)
        if (word_equal(other->key->text, name))
            return fail_at(r, pair->key, "duplicate key '%s', given as '%s' on line %u",
                           pair->key->text, other->key->text, other->key->line);
    return read_value(r, setting, pair, setting->programs & r->program);
}

static bool read_ucx_section(struct reader *r, const struct yaml_node *section)
{
    if (!yaml_expect(&r->yaml, section, YAML_MAP, r->err))
        return false;
    vec_each(pair, &section->map)
        if (!check_unique(r, section, pair) || !read_ucx_key(r, pair))
            return false;
    return true;
}

/* ---- Settings. `scope` is the programs addressed: one in a section, all at the top. ---- */

/* The program whose section `key` opens, or 0. */
static enum program section_of(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (word_equal(key, program_name(programs[i])))
            return programs[i];
    return 0;
}

static bool holds_anchors(const char *key)
{
    return starts_with(key, "x-");
}

static bool refuse_key(struct reader *r, const struct yaml_node *key, unsigned scope)
{
    if (word_equal(key->text, "config"))
        return fail_at(r, key, "'config' can be given only as a flag or a variable");
    if (word_equal(key->text, "ucx") || section_of(key->text))
        return fail_at(r, key, "the section '%s' belongs at the top level", key->text);
    if (setting_find(key->text, PROGRAM_ANY))
        return fail_at(r, key, "'%s' is not a setting of the %s", key->text, program_name(scope));

    const char *names[MAX_SETTINGS + COUNT_OF(programs) + 1];
    size_t count = setting_names(scope, names);
    if (scope == PROGRAM_ANY) {
        for (size_t i = 0; i < COUNT_OF(programs); i++)
            names[count++] = program_name(programs[i]);
        names[count++] = "ucx";
    }
    /* The table starts with "config", which is no key. */
    return fail_unknown_key(&r->yaml, key, names + 1, count - 1, r->err);
}

static bool read_setting(struct reader *r, const struct yaml_pair *pair, unsigned scope)
{
    const char *name = pair->key->text;
    const struct setting *own = setting_find(name, scope & r->program);
    const struct setting *setting = own ? own : setting_find(name, scope);
    if (!setting || word_equal(name, "config"))
        return refuse_key(r, pair->key, scope);
    return read_value(r, setting, pair, own != NULL);
}

static bool read_section(struct reader *r, const struct yaml_node *section, enum program scope)
{
    if (!yaml_expect(&r->yaml, section, YAML_MAP, r->err))
        return false;
    for (size_t i = 0; i < section->map.count; i++) {
        const struct yaml_pair *pair = &section->map.items[i];
        if (!check_unique(r, section, pair) || !read_setting(r, pair, scope))
            return false;
    }
    return true;
}

static bool read_root(struct reader *r, const struct yaml_node *root)
{
    if (!yaml_expect(&r->yaml, root, YAML_MAP, r->err))
        return false;
    for (size_t i = 0; i < root->map.count; i++) {
        const struct yaml_pair *pair = &root->map.items[i];
        if (holds_anchors(pair->key->text))
            continue;
        if (!check_unique(r, root, pair))
            return false;
        if (word_equal(pair->key->text, "ucx")) {
            if (!read_ucx_section(r, pair->value))
                return false;
        } else if (!section_of(pair->key->text) && !read_setting(r, pair, PROGRAM_ANY)) {
            return false;
        }
    }
    /* Sections come last, wherever they stand, because they outrank the top level. */
    for (size_t i = 0; i < root->map.count; i++) {
        const struct yaml_pair *pair = &root->map.items[i];
        enum program scope = section_of(pair->key->text);
        if (scope && !read_section(r, pair->value, scope))
            return false;
    }
    return true;
}

bool settings_apply_file(struct settings *settings, enum program program, const char *path,
                         struct error *err)
{
    struct reader r = {.program = program, .settings = settings, .err = err};
    if (!yaml_read(&r.yaml, path, MAX_FILE_SIZE, err))
        return false;
    bool ok = read_root(&r, r.yaml.root);
    settings_free(&r.unused);
    bytes_free(&r.joined);
    yaml_destroy(&r.yaml);
    return ok;
}
