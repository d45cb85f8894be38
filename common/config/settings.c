/*
 * Loading applies each source of settings in turn, from the lowest precedence to the highest, so
 * that a later value replaces an earlier one. Then it derives the values that depend on the result.
 */
#include "common/config/settings.h"

#include "common/config/settings_file.h"
#include "common/config/settings_table.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static const struct setting_origin from_default = {.kind = ORIGIN_DEFAULT};
static const struct setting_origin from_variable = {.kind = ORIGIN_VARIABLE};
static const struct setting_origin from_flag = {.kind = ORIGIN_FLAG};

/* ---- The sources ---- */

/* Sets every string to "", even those of other programs, so that no reader need test for NULL. */
static bool init_strings(struct settings *settings, struct error *err)
{
    for (size_t i = 0; i < setting_count; i++) {
        if (!setting_table[i].type->is_text)
            continue;
        char **text = setting_field(settings, &setting_table[i]);
        if (!*text) /* two rows may share a field */
            *text = strdup("");
        if (!*text)
            return fail_memory(err);
    }
    return true;
}

static bool apply_defaults(struct settings *settings, enum program program, struct error *err)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (!(setting->programs & program))
            continue;
        if (!setting_assign(settings, setting, setting->default_value, from_default, err))
            return false;
    }
    return true;
}

static bool apply_variables(struct settings *settings, enum program program, struct error *err)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (!(setting->programs & program))
            continue;
        struct setting_variable variable = setting_variable(setting);
        const char *text = getenv(variable.text);
        if (text && !setting_assign(settings, setting, text, from_variable, err))
            return fail_within(err, "%s", variable.text);
    }
    return true;
}

static bool apply_overrides(struct settings *settings, enum program program,
                            const struct setting_override *overrides, size_t count,
                            struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = overrides[i].name, *text = overrides[i].value;
        if (!text)
            continue;
        const struct setting *setting = setting_find(name, program);
        if (!setting)
            return fail(err, TREADLE_INVALID, "a %s has no setting '%s'", program_name(program),
                        name);
        if (!setting_assign(settings, setting, text, from_flag, err))
            return fail_within(err, "%s%s", program == PROGRAM_CLIENT ? "option " : "--", name);
    }
    return true;
}

static bool apply_all_sources(struct settings *settings, enum program program,
                              const struct setting_override *overrides, size_t count,
                              struct error *err)
{
    if (!apply_defaults(settings, program, err) || !apply_variables(settings, program, err) ||
        !apply_overrides(settings, program, overrides, count, err))
        return false;
    if (!*settings->config)
        return true;

    /* Variables and flags may name the file, but they also override it, so they are reapplied. */
    return settings_file_apply(settings, program, settings->config, err) &&
           apply_variables(settings, program, err) &&
           apply_overrides(settings, program, overrides, count, err);
}

/* ---- Derived values ---- */

/* Machines often share a home folder, so the name includes the Slurm job or the host name. */
static bool set_default_cluster_file(struct settings *settings, struct error *err)
{
    char host_name[HOST_NAME_MAX + 1];
    if (gethostname(host_name, sizeof host_name) < 0)
        return fail_errno(err, "cannot find this host's name");
    const char *slurm_job = getenv("SLURM_JOB_ID");

    char path[PATH_MAX];
    if (slurm_job && *slurm_job)
        snprintf(path, sizeof path, "~/.treadle/cluster-job-%s.yaml", slurm_job);
    else
        snprintf(path, sizeof path, "~/.treadle/cluster-%s.yaml", host_name);

    const struct setting *setting = setting_find("cluster-file", PROGRAM_ANY);
    if (!setting_assign(settings, setting, path, from_default, err))
        return fail_within(err, "no cluster-file is set");
    return true;
}

static bool add_ucx_pair(struct settings *settings, const char *name, const char *value,
                         struct error *err)
{
    struct setting_pair pair = {.name = strdup(name), .value = strdup(value)};
    if (pair.name && pair.value && vec_push(&settings->ucx, pair))
        return true;
    free(pair.name);
    free(pair.value);
    return fail_memory(err);
}

/* `name` is the name of the feature's setting, without "ucx-". */
static bool add_ucx_feature(struct settings *settings, const char *name, enum feature_choice choice,
                            struct error *err)
{
    if (choice == FEATURE_AUTO)
        return true;
    if (choice == FEATURE_FORBIDDEN)
        return add_ucx_pair(settings, name, "no", err);

    bool encrypts_everything = settings->encrypt == ENCRYPT_EVERYTHING;
    if (encrypts_everything || settings->transport == TRANSPORT_TCP)
        return fail(err, TREADLE_INVALID, "ucx-%s is set to yes, but '%s' turns UCX off", name,
                    encrypts_everything ? "encrypt: yes" : "transport: tcp");
    return add_ucx_pair(settings, name, "yes", err);
}

static bool add_ucx_net_devices(struct settings *settings, struct error *err)
{
    if (!*settings->ucx_net_devices)
        return true;
    vec_each(pair, &settings->ucx)
        if (strcmp(pair->name, "NET_DEVICES") == 0)
            return fail(err, TREADLE_INVALID,
                        "%s:%u: UCX_NET_DEVICES is also set by ucx-net-devices", settings->config,
                        pair->line);
    return add_ucx_pair(settings, "NET_DEVICES", settings->ucx_net_devices, err);
}

static bool derive_values(struct settings *settings, struct error *err)
{
    if (!*settings->cluster_file && !set_default_cluster_file(settings, err))
        return false;
    return add_ucx_feature(settings, "nvlink", settings->ucx_nvlink, err) &&
           add_ucx_feature(settings, "infiniband", settings->ucx_infiniband, err) &&
           add_ucx_feature(settings, "rdmacm", settings->ucx_rdmacm, err) &&
           add_ucx_feature(settings, "tcp", settings->ucx_tcp, err) &&
           add_ucx_net_devices(settings, err);
}

/* ---- Loading and freeing ---- */

bool settings_load(struct settings *settings, enum program program,
                   const struct setting_override *overrides, size_t override_count,
                   struct error *err)
{
    *settings = (struct settings){0};
    bool ok = init_strings(settings, err) &&
              apply_all_sources(settings, program, overrides, override_count, err) &&
              derive_values(settings, err);
    if (!ok)
        settings_free(settings);
    return ok;
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < setting_count; i++) {
        if (setting_table[i].type->is_text) {
            char **text = setting_field(settings, &setting_table[i]);
            free(*text);
            *text = NULL; /* two rows may share a field */
        }
    }
    vec_each(pair, &settings->ucx) {
        free(pair->name);
        free(pair->value);
    }
    vec_free(&settings->ucx);
}
