/* A list is short, so it is an array that is searched from the start. It keeps its order. */
#include "common/config/setting_list.h"

#include "common/base/must.h"
#include "common/config/settings_table.h"
#include "common/text/text.h"

#include <stdio.h>
#include <unistd.h>

const char *setting_list_get(const setting_list *list, const char *name)
{
    vec_each(pair, list)
        if (strcmp(pair->name, name) == 0)
            return pair->value;
    return NULL;
}

bool setting_list_differs(const setting_list *list, const char *name, const char *value)
{
    if (!value)
        return false;
    const char *listed = setting_list_get(list, name);
    return !listed || strcmp(listed, value) != 0;
}

void setting_list_add(setting_list *list, const char *name, const char *value)
{
    if (!value || setting_list_get(list, name))
        return;
    struct setting_pair pair = {.name = must_copy_text(name), .value = must_copy_text(value)};
    must(vec_push(list, pair));
}

/* Whether the value is a path whose meaning depends on the working folder. */
static bool is_relative_path(const struct setting *setting, const char *value)
{
    if (*value == '/')
        return false;
    if (setting->type == &setting_type_folder)
        return !word_equal(value, "none");
    /* A program or a library whose name has no slash is looked up on a search path. */
    return setting->type == &setting_type_file && strchr(value, '/');
}

static void add_setting(setting_list *list, const struct settings *settings,
                        const struct setting *setting)
{
    struct short_text buffer;
    const char *value = setting_show(settings, setting, &buffer);
    char *working_folder = is_relative_path(setting, value) ? getcwd(NULL, 0) : NULL;
    if (!working_folder) {
        setting_list_add(list, setting->name, value);
        return;
    }
    char *absolute_path = must_format("%s/%s", working_folder, value);
    setting_list_add(list, setting->name, absolute_path);
    free(absolute_path);
    free(working_folder);
}

static void add_native_ucx_settings(setting_list *list, const struct settings *settings)
{
    vec_each(pair, &settings->ucx) {
        if (pair->line == 0)
            continue; /* derived from a ucx-* setting, which is listed under its own name */
        char *name = must_format(SETTING_LIST_UCX_PREFIX "%s", pair->name);
        setting_list_add(list, name, pair->value);
        free(name);
    }
}

void setting_list_add_given(setting_list *list, const struct settings *settings,
                            enum program program)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (word_equal(setting->name, "config") || word_equal(setting->name, "cluster-file"))
            continue;
        if ((setting->programs & program) && settings->origins[i].kind != ORIGIN_DEFAULT)
            add_setting(list, settings, setting);
    }
    if (program == PROGRAM_SCHEDULER)
        add_native_ucx_settings(list, settings);
}

bool setting_list_load(const setting_list *list, enum program program, struct setting_override flag,
                       struct settings *settings, struct error *err)
{
    struct setting_override overrides[1 + MAX_SETTINGS] = {flag};
    size_t count = 1;
    vec_each(pair, list)
        if (count < COUNT_OF(overrides) && setting_find(pair->name, program))
            overrides[count++] = (struct setting_override){pair->name, pair->value};
    return settings_load(settings, program, overrides, count, err);
}

char *setting_list_describe(const setting_list *list)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    must(out != NULL);
    vec_each(pair, list)
        fprintf(out, "%s%s %s", pair == list->items ? "" : ", ", pair->name, pair->value);
    must(fclose(out) == 0);
    return text;
}

void setting_list_free(setting_list *list)
{
    vec_each(pair, list) {
        free(pair->name);
        free(pair->value);
    }
    vec_free(list);
}
