/* Lays the sources over one another, weakest first. */
#include "common/config/settings.h"

#include "common/config/settings_file.h"
#include "common/config/settings_table.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define FROM(source) ((struct setting_origin){ORIGIN_##source})

static bool apply_defaults(struct settings *settings, enum program program, struct error *err)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        char **text = setting->type->is_text ? setting_field(settings, setting) : NULL;
        if (text && !*text)
            *text = strdup("");
        if (text && !*text)
            return fail_memory(err);
        if ((setting->programs & program) &&
            !setting_assign(settings, setting, setting->fallback, FROM(DEFAULT), err))
            return false;
    }
    return true;
}

static bool apply_variables(struct settings *settings, enum program program, struct error *err)
{
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        struct setting_variable variable = setting_variable(setting);
        const char *text = setting->programs & program ? getenv(variable.text) : NULL;
        if (text && !setting_assign(settings, setting, text, FROM(VARIABLE), err))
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
        if (!setting_assign(settings, setting, text, FROM(FLAG), err))
            return fail_within(err, "%s%s", program == PROGRAM_CLIENT ? "option " : "--", name);
    }
    return true;
}

/* Homes are shared between machines, so the name says whose cluster it is. */
static bool apply_default_cluster_file(struct settings *settings, struct error *err)
{
    char host[HOST_NAME_MAX + 1];
    if (gethostname(host, sizeof host) < 0)
        return fail_errno(err, "cannot find this host's name");
    const char *job = getenv("SLURM_JOB_ID");

    char path[PATH_MAX];
    if (job && *job)
        snprintf(path, sizeof path, "~/.treadle/cluster-job-%s.yaml", job);
    else
        snprintf(path, sizeof path, "~/.treadle/cluster-%s.yaml", host);
    return setting_assign(settings, setting_find("cluster-file", PROGRAM_ANY), path, FROM(DEFAULT),
                          err) ||
           fail_within(err, "no cluster-file is set");
}

/* ---- What the scheduler tells the cluster about UCX ---- */

static bool add_for_ucx(struct settings *settings, const char *name, const char *value,
                        struct error *err)
{
    vec_each(other, &settings->ucx)
        if (strcmp(other->name, name) == 0)
            return fail(err, TREADLE_INVALID, "%s:%u: UCX_%s is also set by ucx-net-devices",
                        settings->config, other->line, name);
    struct setting_pair pair = {strdup(name), strdup(value)};
    if (pair.name && pair.value && vec_push(&settings->ucx, pair))
        return true;
    free(pair.name);
    free(pair.value);
    return fail_memory(err);
}

static bool add_demand(struct settings *settings, const char *name, enum demand demand,
                       struct error *err)
{
    bool encrypts_all = settings->encrypt == ENCRYPT_EVERYTHING;
    if (demand == DEMAND_FORCE && (encrypts_all || settings->transport == TRANSPORT_TCP))
        return fail(err, TREADLE_INVALID, "ucx-%s is set to yes, but '%s' turns UCX off", name,
                    encrypts_all ? "encrypt: yes" : "transport: tcp");
    return demand == DEMAND_AUTO ||
           add_for_ucx(settings, name, demand == DEMAND_FORCE ? "yes" : "no", err);
}

static bool gather_for_ucx(struct settings *settings, struct error *err)
{
    return add_demand(settings, "nvlink", settings->ucx_nvlink, err) &&
           add_demand(settings, "infiniband", settings->ucx_infiniband, err) &&
           add_demand(settings, "rdmacm", settings->ucx_rdmacm, err) &&
           add_demand(settings, "tcp", settings->ucx_tcp, err) &&
           (!*settings->ucx_net_devices ||
            add_for_ucx(settings, "NET_DEVICES", settings->ucx_net_devices, err));
}

/* ---- Loading ---- */

static bool load(struct settings *settings, enum program program,
                 const struct setting_override *overrides, size_t count, struct error *err)
{
    if (!apply_defaults(settings, program, err) || !apply_variables(settings, program, err) ||
        !apply_overrides(settings, program, overrides, count, err))
        return false;

    /* The sources that name the file also outrank it, so they are applied again. */
    if (*settings->config && (!settings_apply_file(settings, program, settings->config, err) ||
                              !apply_variables(settings, program, err) ||
                              !apply_overrides(settings, program, overrides, count, err)))
        return false;

    return (*settings->cluster_file || apply_default_cluster_file(settings, err)) &&
           gather_for_ucx(settings, err);
}

bool settings_load(struct settings *settings, enum program program,
                   const struct setting_override *overrides, size_t override_count,
                   struct error *err)
{
    *settings = (struct settings){0};
    bool ok = load(settings, program, overrides, override_count, err);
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
            *text = NULL; /* another row may share the field */
        }
    }
    vec_each(pair, &settings->ucx) {
        free(pair->name);
        free(pair->value);
    }
    vec_free(&settings->ucx);
}
