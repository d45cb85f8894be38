#include "common/config/kept_settings.h"

#include "common/base/must.h"
#include "common/config/cluster_file.h"
#include "common/config/settings_table.h"
#include "common/os/file.h"
#include "common/transport/address.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Before the name of one of UCX's own settings. */
#define UCX_PREFIX "ucx.settings."

#define MAX_FILE_SIZE (4 * MIB)

/* The first line of a file. A name and a value follow for each setting, each ending with NUL. */
static const char heading[] = "Treadle's settings, version 1\n";

/* ---- Lists ---- */

const char *setting_list_get(const setting_list *list, const char *name)
{
    vec_each(pair, list)
        if (strcmp(pair->name, name) == 0)
            return pair->value;
    return NULL;
}

bool setting_list_differs(const setting_list *list, const char *name, const char *value)
{
    const char *listed = setting_list_get(list, name);
    return value && (!listed || strcmp(listed, value) != 0);
}

void setting_list_add(setting_list *list, const char *name, const char *value)
{
    if (value && !setting_list_get(list, name))
        must(vec_push(list, (struct setting_pair){must_copy_text(name), must_copy_text(value)}));
}

/* A program or a library with no slash in its name is searched for. */
static bool is_relative_path(const struct setting *setting, const char *value)
{
    if (strcmp(setting->type->placeholder, "DIR") == 0)
        return *value != '/' && !word_equal(value, "none");
    return strcmp(setting->type->placeholder, "FILE") == 0 && *value != '/' && strchr(value, '/');
}

static void add_given(setting_list *list, struct settings *settings, const struct setting *setting)
{
    struct short_text room;
    const char *value = setting_show(settings, setting, &room);
    char *folder = is_relative_path(setting, value) ? getcwd(NULL, 0) : NULL;
    char *path = folder ? must_format("%s/%s", folder, value) : NULL;
    setting_list_add(list, setting->name, path ? path : value);
    free(path);
    free(folder);
}

void setting_list_add_given(setting_list *list, struct settings *settings, enum program program)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if ((setting->programs & program) && settings->origins[i].kind != ORIGIN_DEFAULT &&
            !word_equal(setting->name, "config") && !word_equal(setting->name, "cluster-file"))
            add_given(list, settings, setting);
    }
    vec_each(pair, &settings->ucx) {
        char *name = must_format(UCX_PREFIX "%s", pair->name);
        setting_list_add(list, name,
                         program == PROGRAM_SCHEDULER && pair->line ? pair->value : NULL);
        free(name);
    }
}

bool setting_list_load(const setting_list *list, enum program program, struct setting_override flag,
                       struct settings *settings, struct error *err)
{
    struct setting_override flags[1 + MAX_SETTINGS] = {flag};
    size_t count = 1;
    vec_each(pair, list)
        if (count < COUNT_OF(flags) && setting_find(pair->name, program))
            flags[count++] = (struct setting_override){pair->name, pair->value};
    return settings_load(settings, program, flags, count, err);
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

/* ---- Files ---- */

struct kept_settings_path kept_settings_path(const char *cluster_file, const char *name)
{
    struct kept_settings_path path;
    snprintf(path.text, sizeof path.text, "%s.settings/%s", cluster_file, name);
    return path;
}

/* NULL if no whole text is left. */
static const char *take_text(struct span *rest)
{
    const char *text = rest->data, *end = memchr(text, '\0', rest->size);
    if (end)
        span_skip(rest, end + 1 - text);
    return end ? text : NULL;
}

static bool parse(struct span rest, setting_list *list)
{
    if (rest.size < strlen(heading) || memcmp(rest.data, heading, strlen(heading)) != 0)
        return false;
    for (span_skip(&rest, strlen(heading)); rest.size > 0;) {
        const char *name = take_text(&rest), *value = take_text(&rest);
        if (!name || !value)
            return false;
        setting_list_add(list, name, value);
    }
    return true;
}

bool kept_settings_read(const char *path, setting_list *list, struct error *err)
{
    struct bytes contents = {0};
    if (!file_read(path, MAX_FILE_SIZE, &contents, err))
        return false;
    bool ok = contents.size == 0 || parse(bytes_span(&contents), list) ||
              fail(err, TREADLE_INVALID,
                   "%s is damaged, or from a newer release; delete it, and give the settings again",
                   path);
    bytes_free(&contents);
    return ok;
}

bool kept_settings_write(const char *path, const setting_list *list, struct error *err)
{
    struct bytes contents = {0};
    must(bytes_append(&contents, heading, strlen(heading)));
    vec_each(pair, list)
        must(bytes_append(&contents, pair->name, strlen(pair->name) + 1) &&
             bytes_append(&contents, pair->value, strlen(pair->value) + 1));
    bool ok =
        file_make_folders(path, 0700, err) && file_replace(path, bytes_span(&contents), 0600, err);
    bytes_free(&contents);
    return ok;
}

/* ---- The scheduler's ---- */

/* A scheduler goes back to a loopback address without being told. */
static void add_if_open(setting_list *list, const char *name, const char *text)
{
    union address address;
    struct error ignored;
    if (address_parse(text, &address, &ignored) && !address_is_loopback(&address))
        setting_list_add(list, name, text);
}

bool kept_settings_of_scheduler(const char *cluster_file, setting_list *list, struct error *err)
{
    if (kept_settings_read(kept_settings_path(cluster_file, KEPT_SETTINGS_SCHEDULER).text, list,
                           err))
        return true;
    if (err->status != TREADLE_NOT_FOUND)
        return false;

    /* Where only the cluster file is left, that still tells the settings that matter most. */
    struct cluster_file file;
    if (cluster_file_read(cluster_file, &file, err)) {
        add_if_open(list, "listen", file.address);
        add_if_open(list, "http", file.http);
        setting_list_add(list, "encrypt", file.encryption == ENCRYPT_EVERYTHING ? "yes" : NULL);
    }
    return true;
}

static void add_for_ucx(struct settings *settings, const char *name, const char *value)
{
    vec_each(other, &settings->ucx)
        if (strcmp(other->name, name) == 0)
            return;
    struct setting_pair pair = {must_copy_text(name), must_copy_text(value), .line = 1};
    must(vec_push(&settings->ucx, pair));
}

/* They are loaded anew, because some settings are checked against others. */
static bool reload(struct settings *settings, const setting_list *list, struct error *err)
{
    struct setting_override flag = {"cluster-file", settings->cluster_file};
    struct settings whole;
    if (!setting_list_load(list, PROGRAM_SCHEDULER, flag, &whole, err))
        return fail_within(err, "with the settings that are kept from the last start");
    vec_each(pair, list)
        if (starts_with(pair->name, UCX_PREFIX))
            add_for_ucx(&whole, pair->name + strlen(UCX_PREFIX), pair->value);
    settings_free(settings);
    *settings = whole;
    return true;
}

bool kept_settings_apply_to_scheduler(struct settings *settings, setting_list *kept,
                                      struct error *err)
{
    setting_list list = {0};
    setting_list_add_given(&list, settings, PROGRAM_SCHEDULER);
    size_t given = list.count;
    bool ok = kept_settings_of_scheduler(settings->cluster_file, &list, err) &&
              (list.count == given || reload(settings, &list, err));
    for (size_t i = given; i < list.count; i++)
        setting_list_add(kept, list.items[i].name, list.items[i].value);
    setting_list_free(&list);
    return ok;
}

bool kept_settings_save_scheduler(struct settings *settings, struct error *err)
{
    setting_list list = {0};
    setting_list_add_given(&list, settings, PROGRAM_SCHEDULER);
    bool ok = kept_settings_write(
        kept_settings_path(settings->cluster_file, KEPT_SETTINGS_SCHEDULER).text, &list, err);
    setting_list_free(&list);
    return ok;
}

/* The file stays, empty, or the cluster file would stand in for it. That needs no room on a disk.
 */
void kept_settings_forget_scheduler(const char *cluster_file)
{
    struct kept_settings_path path = kept_settings_path(cluster_file, KEPT_SETTINGS_SCHEDULER);
    struct error ignored;
    if (access(kept_settings_path(cluster_file, KEPT_SETTINGS_HEAD).text, F_OK) == 0 ||
        !file_make_folders(path.text, 0700, &ignored))
        return;
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
}
