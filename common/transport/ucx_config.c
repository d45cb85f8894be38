/* Turns Treadle's settings into UCX's, and checks that UCX has done what they demand. */
#include "common/device/topology.h"
#include "common/text/units.h"
#include "common/transport/ucx_internal.h"

#include <stdio.h>

struct ucx_setting {
    const char *name, *value;
};

static const struct ucx_setting tuning[] = {
    /* Endpoints that report failures lose shared memory and pipelining unless these are on. */
    {"CMA_MEMORY_INVALIDATE", "y"},
    {"MM_ERROR_HANDLING", "y"},
    {"RNDV_PIPELINE_ERROR_HANDLING", "y"},
    /* GPU data would cross TCP in synchronous copies of 8 KB. */
    {"TCP_TX_SEG_SIZE", "1M"},
    {"TCP_RX_SEG_SIZE", "1M"},
    /* An unreachable peer must not block the loop. */
    {"TCP_CONN_NB", "y"},
    /* The cache can mistake GPU memory for host memory. */
    {"MEMTYPE_CACHE", "n"},
    /* The nearest NIC only. */
    {"MAX_RNDV_RAILS", "1"},
};

/* What UCX_TLS calls each. RDMACM is no transport. */
static const char *const transports[UCX_FEATURE_COUNT] = {
    [UCX_NVLINK] = "cuda_ipc", [UCX_INFINIBAND] = "ib", [UCX_TCP] = "tcp"};

/* ---- What was chosen ---- */

/* NULL if the cluster does not set it. */
static const char *value_of(const struct ucx_options *options, const char *name)
{
    for (size_t i = 0; i < options->setting_count; i++)
        if (strcmp(options->settings[2 * i], name) == 0)
            return options->settings[2 * i + 1];
    return NULL;
}

static bool is_switched(const struct ucx_options *options, enum ucx_feature feature,
                        const char *position)
{
    const char *value = value_of(options, ucx_feature_name(feature));
    return value && strcmp(value, position) == 0;
}

static bool is_forbidden(const struct ucx_options *options, enum ucx_feature feature)
{
    if (feature == UCX_TCP)
        return !is_switched(options, feature, "yes");
    return transports[feature] && is_switched(options, feature, "no");
}

static bool is_in_environment(const char *name)
{
    char variable[128];
    snprintf(variable, sizeof variable, "UCX_%s", name);
    return getenv(variable) != NULL;
}

static bool is_chosen(const struct ucx_options *options, const char *name)
{
    return value_of(options, name) || is_in_environment(name);
}

/* ---- Telling UCX ---- */

static void suggest(const struct ucx *ucx, ucp_config_t *config, const struct ucx_options *options,
                    struct ucx_setting setting)
{
    if (!is_chosen(options, setting.name))
        ucx->api.ucp_config_modify(config, setting.name, setting.value);
}

static void tune(const struct ucx *ucx, ucp_config_t *config, const struct ucx_options *options)
{
    /* UCX does not start if it sends larger segments than it receives. */
    bool segments_chosen =
        is_chosen(options, "TCP_RX_SEG_SIZE") || is_chosen(options, "TCP_TX_SEG_SIZE");
    for (size_t i = 0; i < COUNT_OF(tuning); i++)
        if (!(segments_chosen && strstr(tuning[i].name, "SEG_SIZE")))
            suggest(ucx, config, options, tuning[i]);
}

/* An older UCX lacks some of the tuning, which is fine, and lists that as NAME=value,... */
bool ucx_complains_only_of_tuning(const char *warning)
{
    const char *item = strstr(warning, "invalid configuration") ? strrchr(warning, ' ') : NULL;
    if (!item)
        return false;
    for (; item; item = strchr(item + 1, ',')) {
        size_t i = 0, length = strcspn(item + 1, "=");
        while (i < COUNT_OF(tuning) &&
               (strncmp(tuning[i].name, item + 1, length) != 0 || tuning[i].name[length]))
            i++;
        if (i == COUNT_OF(tuning))
            return false;
    }
    return true;
}

/*
 * UCX's TCP listens on every network device, and lets whoever connects write to our memory. Its
 * System V segments are open to the user's whole group, and POSIX's do the same work.
 */
static void choose_transports(const struct ucx *ucx, ucp_config_t *config,
                              const struct ucx_options *options)
{
    char forbidden[64] = "^sysv";
    for (enum ucx_feature i = 0; i < UCX_FEATURE_COUNT; i++)
        if (is_forbidden(options, i))
            append_text(forbidden, sizeof forbidden, ",%s", transports[i]);
    suggest(ucx, config, options, (struct ucx_setting){"TLS", forbidden});

    const char *managers = is_switched(options, UCX_RDMACM, "yes") ? "rdmacm" : "tcp";
    if (value_of(options, ucx_feature_name(UCX_RDMACM)))
        suggest(ucx, config, options, (struct ucx_setting){"SOCKADDR_TLS_PRIORITY", managers});
}

/* An interface says where TCP goes. It leaves UCX every RDMA port, to pick the nearest from. */
static void choose_devices(const struct ucx *ucx, ucp_config_t *config,
                           const struct ucx_options *options)
{
    char devices[1024] = "lo";
    if (!options->loopback_only) {
        if (!options->interface || !*options->interface)
            return;
        snprintf(devices, sizeof devices, "%s", options->interface);
        nic_list nics;
        if (nics_list("/sys", &nics))
            vec_each(nic, &nics)
                if (nic->is_rdma && nic->is_up)
                    append_text(devices, sizeof devices, ",%s", nic->name);
        vec_free(&nics);
    }
    suggest(ucx, config, options, (struct ucx_setting){"NET_DEVICES", devices});
}

void ucx_configure(const struct ucx *ucx, ucp_config_t *config, const struct ucx_options *options,
                   const struct logger *log)
{
    tune(ucx, config, options);
    choose_transports(ucx, config, options);
    choose_devices(ucx, config, options);
    for (size_t i = 0; i < options->setting_count; i++) {
        struct ucx_setting setting = {options->settings[2 * i], options->settings[2 * i + 1]};
        bool is_switch = *setting.name >= 'a' && *setting.name <= 'z';
        if (!is_switch && !is_in_environment(setting.name) &&
            ucx->api.ucp_config_modify(config, setting.name, setting.value) != UCS_OK)
            log_warning(log, "UCX on this machine does not take %s=%s", setting.name,
                        setting.value);
    }
}

/* ---- Holding UCX to it ---- */

static bool is_lane_forbidden(const struct ucx_options *options, const char *lane)
{
    for (enum ucx_feature i = 0; i < UCX_FEATURE_COUNT; i++)
        if (is_forbidden(options, i) && ucx_lane_serves(lane, i))
            return true;
    return starts_with(lane, " sysv/");
}

bool ucx_sift_transports(const struct ucx *ucx, const struct ucx_options *options,
                         struct ucx_transports *allowed)
{
    bool are_all_allowed = true;
    *allowed = (struct ucx_transports){"self,"};
    for (const char *lane = ucx->inventory.lanes; lane && lane[1]; lane = strchr(lane + 1, ' ')) {
        char name[64];
        snprintf(name, sizeof name, "%.*s,", (int)strcspn(lane + 1, "/"), lane + 1);
        if (is_lane_forbidden(options, lane))
            are_all_allowed = false;
        else if (!strstr(allowed->text, name))
            append_text(allowed->text, sizeof allowed->text, "%s", name);
    }
    allowed->text[strlen(allowed->text) - 1] = '\0';
    return are_all_allowed;
}

static bool provides(const struct ucx *ucx, const struct ucx_options *options,
                     enum ucx_feature feature, struct error *err)
{
    if (feature == UCX_NVLINK && !options->has_gpu)
        return fail(err, TREADLE_UNSUPPORTED, "this worker has no GPU");
    if (feature == UCX_NVLINK && !gpus_have_nvlink())
        return fail(err, TREADLE_UNSUPPORTED, "NVLink joins no two GPUs that this worker sees");
    if (ucx_has(&ucx->inventory, feature))
        return true;
    if (feature == UCX_INFINIBAND && options->loopback_only && !is_chosen(options, "NET_DEVICES"))
        return fail(err, TREADLE_UNSUPPORTED,
                    "the scheduler listens on loopback, which keeps UCX off InfiniBand; give it "
                    "--listen");
    struct ucx_lack lack = ucx_explain(&ucx->inventory, feature);
    return fail(err, TREADLE_UNSUPPORTED, "%s; %s", lack.cause, lack.cure);
}

bool ucx_check_forced(const struct ucx *ucx, const struct ucx_options *options, struct error *err)
{
    for (enum ucx_feature i = 0; i < UCX_FEATURE_COUNT; i++)
        if (is_switched(options, i, "yes") && !(ucx && provides(ucx, options, i, err))) {
            err->status = TREADLE_UNSUPPORTED;
            return fail_within(err, "ucx-%s is set to yes", ucx_feature_name(i));
        }
    return true;
}
