#include "client/cli/recipe.h"

#include "common/base/must.h"

#include <unistd.h>

#define VISIBLE_GPUS "CUDA_VISIBLE_DEVICES"

enum {
    WORKER_LIMIT = 1024
};

struct kept_settings_path recipe_path(const char *cluster_file, bool joins)
{
    char host[HOST_NAME_MAX + 1] = "", name[sizeof "joined-" + HOST_NAME_MAX];
    gethostname(host, sizeof host);
    snprintf(name, sizeof name, "joined-%s", host);
    return kept_settings_path(cluster_file, joins ? name : KEPT_SETTINGS_HEAD);
}

static bool is_variable(const char *name)
{
    return starts_with(name, "UCX_") || strcmp(name, VISIBLE_GPUS) == 0 ||
           strcmp(name, "CUDA_DEVICE_ORDER") == 0;
}

static bool gather(setting_list *given, const struct cli *cli, struct error *err)
{
    static const char *const flags[] = {"--devices", "--workers", "--prefix"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        setting_list_add(given, flags[i], cli_option(cli, flags[i] + strlen("--")));

    struct settings settings;
    if (!cli_load_settings(cli, PROGRAM_WORKER, &settings, err))
        return false;
    setting_list_add_given(given, &settings, PROGRAM_WORKER);
    settings_free(&settings);

    for (char **variable = environ; *variable; variable++) {
        char *name = must_format("%.*s", (int)strcspn(*variable, "="), *variable);
        setting_list_add(given, name, is_variable(name) ? getenv(name) : NULL);
        free(name);
    }
    return true;
}

static bool has_changed(const struct recipe *recipe, const char *name)
{
    return setting_list_differs(&recipe->last, name, setting_list_get(&recipe->given, name));
}

/* A new choice of devices replaces all of the old one. */
static bool is_superseded(const struct recipe *recipe, const char *name)
{
    bool has_new_devices = has_changed(recipe, "--devices") || has_changed(recipe, "device");
    return has_new_devices && (strcmp(name, "--devices") == 0 || strcmp(name, "--workers") == 0 ||
                               strcmp(name, VISIBLE_GPUS) == 0);
}

static void combine(struct recipe *recipe, bool has_workers)
{
    vec_each(pair, has_workers ? &recipe->last : &recipe->given)
        setting_list_add(&recipe->whole, pair->name, pair->value);
    vec_each(pair, &recipe->last) {
        if (has_workers || setting_list_get(&recipe->given, pair->name) ||
            is_superseded(recipe, pair->name))
            continue;
        setting_list_add(&recipe->whole, pair->name, pair->value);
        setting_list_add(&recipe->kept, pair->name, pair->value);
    }
}

bool recipe_follow(struct recipe *recipe, const struct cli *cli, bool has_workers,
                   struct launch *launch, struct error *err)
{
    *recipe = (struct recipe){0};
    struct kept_settings_path path = recipe_path(launch->cluster_file, launch->joins);
    if (!gather(&recipe->given, cli, err) ||
        (!kept_settings_read(path.text, &recipe->last, err) && err->status != TREADLE_NOT_FOUND))
        return false;
    combine(recipe, has_workers);

    vec_each(pair, &recipe->whole)
        if (is_variable(pair->name))
            setenv(pair->name, pair->value, true);
    launch->worker_settings = has_workers ? &recipe->whole : &recipe->kept;
    launch->devices = setting_list_get(&recipe->whole, "--devices");
    launch->prefix = setting_list_get(&recipe->whole, "--prefix");
    const char *workers = setting_list_get(&recipe->whole, "--workers");
    uint64_t *count = &launch->worker_count;
    return !workers || (parse_count(workers, count, err) && *count > 0 && *count <= WORKER_LIMIT) ||
           fail(err, TREADLE_INVALID, "--workers needs a number from 1 to %d", WORKER_LIMIT);
}

bool recipe_remember(const struct recipe *recipe, const struct launch *launch, struct error *err)
{
    return kept_settings_write(recipe_path(launch->cluster_file, launch->joins).text,
                               &recipe->whole, err);
}

void recipe_free(struct recipe *recipe)
{
    setting_list_free(&recipe->given);
    setting_list_free(&recipe->last);
    setting_list_free(&recipe->whole);
    setting_list_free(&recipe->kept);
}
