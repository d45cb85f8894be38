/*
 * One list holds all three kinds of option, which their names tell apart: "--devices" is a flag of
 * `up`, "memory-limit" is a setting, and "UCX_TLS" is an environment variable.
 */
#include "client/cli/cluster/worker_options.h"

#include "common/base/must.h"
#include "common/config/setting_list.h"
#include "common/device/gpu_list.h"
#include "common/text/units.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    WORKER_LIMIT = 1024 /* for --workers */
};

/* ---- The files ---- */

struct kept_settings_path worker_options_head_path(const char *cluster_file)
{
    return kept_settings_path(cluster_file, KEPT_SETTINGS_HEAD);
}

struct kept_settings_path worker_options_joined_path(const char *cluster_file)
{
    char host_name[HOST_NAME_MAX + 1] = "", name[sizeof "joined-" + HOST_NAME_MAX];
    gethostname(host_name, sizeof host_name);
    snprintf(name, sizeof name, "joined-%s", host_name);
    return kept_settings_path(cluster_file, name);
}

static struct kept_settings_path path_for(const struct startup_spec *spec)
{
    return spec->joins ? worker_options_joined_path(spec->cluster_file)
                       : worker_options_head_path(spec->cluster_file);
}

/* A missing file counts as empty. */
static bool read_saved(setting_list *saved, const struct startup_spec *spec, struct error *err)
{
    if (kept_settings_read(path_for(spec).text, saved, err))
        return true;
    return err->status == TREADLE_NOT_FOUND;
}

bool worker_options_save(const struct worker_options *options, const struct startup_spec *spec,
                         struct error *err)
{
    return kept_settings_write(path_for(spec).text, &options->effective, err);
}

/* ---- The given options ---- */

static bool is_worker_variable(const char *name)
{
    return starts_with(name, "UCX_") || strcmp(name, GPU_VISIBILITY_VARIABLE) == 0 ||
           strcmp(name, "CUDA_DEVICE_ORDER") == 0;
}

static bool collect_given(setting_list *given, const struct cli *cli, struct error *err)
{
    setting_list_add(given, "--devices", cli_option(cli, "devices"));
    setting_list_add(given, "--workers", cli_option(cli, "workers"));
    setting_list_add(given, "--prefix", cli_option(cli, "prefix"));

    struct settings settings;
    if (!cli_load_settings(cli, PROGRAM_WORKER, &settings, err))
        return false;
    setting_list_add_given(given, &settings, PROGRAM_WORKER);
    settings_free(&settings);

    for (char **entry = environ; *entry; entry++) {
        char *name = must_format("%.*s", (int)strcspn(*entry, "="), *entry);
        if (is_worker_variable(name))
            setting_list_add(given, name, getenv(name));
        free(name);
    }
    return true;
}

/* ---- Combining ---- */

static bool is_given_new_value(const struct worker_options *options, const char *name)
{
    return setting_list_differs(&options->saved, name, setting_list_get(&options->given, name));
}

static bool is_about_devices(const char *name)
{
    return strcmp(name, "--devices") == 0 || strcmp(name, "--workers") == 0 ||
           strcmp(name, GPU_VISIBILITY_VARIABLE) == 0;
}

static void add_all(setting_list *list, const setting_list *more)
{
    vec_each(pair, more)
        setting_list_add(list, pair->name, pair->value);
}

/* A new choice of devices replaces all of the old choice, so nothing about devices is inherited. */
static void find_inherited(struct worker_options *options)
{
    bool has_new_devices =
        is_given_new_value(options, "--devices") || is_given_new_value(options, "device");
    vec_each(pair, &options->saved) {
        bool is_given = setting_list_get(&options->given, pair->name) != NULL;
        bool is_replaced = has_new_devices && is_about_devices(pair->name);
        if (!is_given && !is_replaced)
            setting_list_add(&options->inherited, pair->name, pair->value);
    }
}

/* Leaves `*count` alone if `text` is NULL. */
static bool parse_worker_count(const char *text, uint64_t *count, struct error *err)
{
    if (!text)
        return true;
    if (!parse_count(text, count, err) || *count == 0 || *count > WORKER_LIMIT)
        return fail(err, TREADLE_INVALID, "--workers needs a number from 1 to %d", WORKER_LIMIT);
    return true;
}

bool worker_options_apply(struct worker_options *options, const struct cli *cli,
                          enum worker_options_rule rule, struct startup_spec *spec,
                          struct error *err)
{
    *options = (struct worker_options){0};
    if (!collect_given(&options->given, cli, err) || !read_saved(&options->saved, spec, err))
        return false;

    setting_list *effective = &options->effective;
    if (rule == USE_SAVED_OPTIONS) {
        add_all(effective, &options->saved);
        spec->worker_settings = effective;
    } else {
        find_inherited(options);
        add_all(effective, &options->given);
        add_all(effective, &options->inherited);
        /* The workers read the given settings themselves, from the environment and --config. */
        spec->worker_settings = &options->inherited;
    }

    vec_each(pair, effective)
        if (is_worker_variable(pair->name))
            setenv(pair->name, pair->value, true);
    spec->devices = setting_list_get(effective, "--devices");
    spec->prefix = setting_list_get(effective, "--prefix");
    return parse_worker_count(setting_list_get(effective, "--workers"), &spec->worker_count, err);
}

void worker_options_free(struct worker_options *options)
{
    setting_list_free(&options->given);
    setting_list_free(&options->saved);
    setting_list_free(&options->effective);
    setting_list_free(&options->inherited);
}
