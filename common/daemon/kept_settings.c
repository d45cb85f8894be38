/*
 * A file starts with one line of heading. Then come each setting's name and value, both ending with
 * a NUL, so that no value needs quoting. An empty file holds no settings.
 */
#include "common/daemon/kept_settings.h"

#include "common/base/must.h"
#include "common/config/cluster_file.h"
#include "common/config/setting_list.h"
#include "common/os/file.h"
#include "common/transport/address.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define HEADING "Treadle's settings, version 1\n"
#define MAX_FILE_SIZE (4 * MIB)

/* ---- The files ---- */

struct kept_settings_path kept_settings_path(const char *cluster_file, const char *name)
{
    struct kept_settings_path path;
    snprintf(path.text, sizeof path.text, "%s.settings/%s", cluster_file, name);
    return path;
}

/* Removes a string and its NUL from the front of `rest`. Returns NULL if no NUL is left. */
static const char *take_string(struct span *rest)
{
    const char *string = rest->data;
    const char *nul = memchr(string, '\0', rest->size);
    if (!nul)
        return NULL;
    span_skip(rest, nul + 1 - string);
    return string;
}

/* Returns false if the contents are not in this format. */
static bool parse_contents(struct span contents, setting_list *list)
{
    if (contents.size == 0)
        return true;
    if (contents.size < strlen(HEADING) || memcmp(contents.data, HEADING, strlen(HEADING)) != 0)
        return false;
    span_skip(&contents, strlen(HEADING));

    while (contents.size > 0) {
        const char *name = take_string(&contents);
        const char *value = take_string(&contents);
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
    bool is_valid = parse_contents(bytes_span(&contents), list);
    bytes_free(&contents);
    if (!is_valid)
        return fail(
            err, TREADLE_INVALID,
            "%s is damaged, or from a newer release; delete it, and give the settings again", path);
    return true;
}

bool kept_settings_write(const char *path, const setting_list *list, struct error *err)
{
    struct bytes contents = {0};
    must(bytes_append(&contents, HEADING, strlen(HEADING)));
    vec_each(pair, list) {
        must(bytes_append(&contents, pair->name, strlen(pair->name) + 1));
        must(bytes_append(&contents, pair->value, strlen(pair->value) + 1));
    }
    bool ok =
        file_make_folders(path, 0700, err) && file_replace(path, bytes_span(&contents), 0600, err);
    bytes_free(&contents);
    return ok;
}

/* ---- The scheduler's settings ---- */

/* A loopback address need not be a setting, because a scheduler reuses one by default. */
static void add_unless_loopback(setting_list *list, const char *name, const char *text)
{
    union address address;
    struct error ignored;
    if (address_parse(text, &address, &ignored) && !address_is_loopback(&address))
        setting_list_add(list, name, text);
}

/* Adds the settings that the cluster file implies, which are the ones that matter most. */
static void add_from_cluster_file(setting_list *list, const char *path)
{
    struct cluster_file file;
    struct error ignored;
    if (!cluster_file_read(path, &file, &ignored))
        return;
    add_unless_loopback(list, "listen", file.address);
    add_unless_loopback(list, "http", file.http);
    if (file.encryption == ENCRYPT_EVERYTHING)
        setting_list_add(list, "encrypt", "yes");
}

bool kept_settings_of_scheduler(const char *cluster_file, setting_list *list, struct error *err)
{
    struct kept_settings_path path = kept_settings_path(cluster_file, KEPT_SETTINGS_SCHEDULER);
    if (kept_settings_read(path.text, list, err))
        return true;
    if (err->status != TREADLE_NOT_FOUND)
        return false;
    add_from_cluster_file(list, cluster_file);
    return true;
}

/* Restores one of UCX's own settings, unless `settings` has a value for it already. */
static void restore_native_ucx_setting(struct settings *settings, const char *name,
                                       const char *value)
{
    vec_each(existing, &settings->ucx)
        if (strcmp(existing->name, name) == 0)
            return;
    struct setting_pair pair = {
        .name = must_copy_text(name),
        .value = must_copy_text(value),
        .line = 1, /* the true line is unknown, but 0 would mark the pair as derived */
    };
    must(vec_push(&settings->ucx, pair));
}

/* Loads the settings anew instead of assigning values, because some are checked against others. */
static bool reload_scheduler(struct settings *settings, const setting_list *list, struct error *err)
{
    struct setting_override flag = {"cluster-file", settings->cluster_file};
    struct settings reloaded;
    if (!setting_list_load(list, PROGRAM_SCHEDULER, flag, &reloaded, err))
        return fail_within(err, "with the settings that are kept from the last start");
    vec_each(pair, list) {
        if (starts_with(pair->name, SETTING_LIST_UCX_PREFIX)) {
            const char *name = pair->name + strlen(SETTING_LIST_UCX_PREFIX);
            restore_native_ucx_setting(&reloaded, name, pair->value);
        }
    }
    settings_free(settings);
    *settings = reloaded;
    return true;
}

bool kept_settings_apply_to_scheduler(struct settings *settings, setting_list *applied,
                                      struct error *err)
{
    /* The given settings go in first, so only kept values for other names are added after them. */
    setting_list list = {0};
    setting_list_add_given(&list, settings, PROGRAM_SCHEDULER);
    size_t given_count = list.count;
    bool ok = kept_settings_of_scheduler(settings->cluster_file, &list, err);
    if (ok && list.count > given_count)
        ok = reload_scheduler(settings, &list, err);

    for (size_t i = given_count; i < list.count; i++)
        setting_list_add(applied, list.items[i].name, list.items[i].value);
    setting_list_free(&list);
    return ok;
}

bool kept_settings_save_scheduler(const struct settings *settings, struct error *err)
{
    struct kept_settings_path path =
        kept_settings_path(settings->cluster_file, KEPT_SETTINGS_SCHEDULER);
    setting_list list = {0};
    setting_list_add_given(&list, settings, PROGRAM_SCHEDULER);
    bool ok = kept_settings_write(path.text, &list, err);
    setting_list_free(&list);
    return ok;
}

void kept_settings_forget_scheduler(const char *cluster_file)
{
    if (access(kept_settings_path(cluster_file, KEPT_SETTINGS_HEAD).text, F_OK) == 0)
        return;

    /*
     * If the file were removed, the next scheduler would take its settings from the cluster file.
     * So the file is emptied instead, and in place, which works even on a full disk.
     */
    struct kept_settings_path path = kept_settings_path(cluster_file, KEPT_SETTINGS_SCHEDULER);
    struct error ignored;
    if (!file_make_folders(path.text, 0700, &ignored))
        return;
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
}
