#include "common/transport/ucx_features.h"

#include "common/text/units.h"
#include "common/transport/ucx_internal.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RDMACM_DEVICE "/dev/infiniband/rdma_cm"

static const struct feature {
    const char *name, *title;
    const char *module, *component;
    const char *lanes[5]; /* how their names start */
    const char *without_module, *without_libraries, *without_device;
} features[] = {
#define CUDA_CURES                                                                         \
    "use conda-forge's UCX (make DEPS=conda), the libucx-cu12 or -cu13 wheel, or one "     \
    "built --with-cuda (set ucx-library)",                                                 \
        "install the NVIDIA driver, or give the container its GPUs",                       \
        "check that a GPU is visible, that the driver is as new as the CUDA that UCX was " \
        "built for, and that UCX_TLS does not leave out cuda_copy or cuda_ipc"
    [UCX_CUDA] = {"cuda", "CUDA", "cuda", " cuda_cpy ", {" cuda_copy/"}, CUDA_CURES},
    [UCX_NVLINK] = {"nvlink", "cuda_ipc", "cuda", " cuda_ipc ", {" cuda_ipc/"}, CUDA_CURES},
    [UCX_INFINIBAND] = {"infiniband",
                        "InfiniBand",
                        "ib",
                        " ib ",
                        {" rc_", " dc_", " ud_", " srd/"},
                        "use conda-forge's UCX (make DEPS=conda), or one built --with-verbs (set "
                        "ucx-library)",
                        "install rdma-core",
                        "check that a port is active (ibv_devinfo), that /dev/infiniband is "
                        "accessible, and that UCX_TLS and net-devices allow the card"},
    [UCX_RDMACM] = {"rdmacm",
                    "RDMACM",
                    "rdmacm",
                    " rdmacm ",
                    {NULL},
                    "use conda-forge's UCX (make DEPS=conda), or one built --with-rdmacm (set "
                    "ucx-library)",
                    "install rdma-core",
                    "load the rdma_ucm kernel module, and make " RDMACM_DEVICE " accessible"},
    [UCX_TCP] = {"tcp",
                 "TCP",
                 NULL,
                 " tcp ",
                 {" tcp/"},
                 .without_device = "check that UCX_TLS allows tcp, and that net-devices names an "
                                   "interface that is up"},
};

const char *ucx_feature_name(enum ucx_feature feature)
{
    return features[feature].name;
}

const char *ucx_feature_title(enum ucx_feature feature)
{
    return features[feature].title;
}

/* ---- Looking ---- */

static void add_line(struct ucx_inventory *inventory, const char *line)
{
    char word[128];
    if (sscanf(line, "# component %*s : %127s", word) == 1)
        append_text(inventory->components, sizeof inventory->components, "%s ", word);
    else if (sscanf(line, "# resource %*s : md %*s dev %*s flags %*s %127s", word) == 1)
        append_text(inventory->lanes, sizeof inventory->lanes, "%s ", word);
}

/* UCP has no query for what a context has chosen: it can only print it. */
bool ucx_take_inventory(struct ucx *ucx, struct error *err)
{
    struct ucx_inventory *inventory = &ucx->inventory;
    const struct ucx_library *api = &ucx->api;
    *inventory = (struct ucx_inventory){.reason = api->reason, .components = " ", .lanes = " "};
    snprintf(inventory->version, sizeof inventory->version, "%u.%u.%u", api->major, api->minor,
             api->release);
    snprintf(inventory->library, sizeof inventory->library, "%s", ucx_file_of(api->ucp_cleanup));
    char libucs[PATH_MAX];
    if (realpath(ucx_file_of(api->ucs_status_string), libucs))
        snprintf(inventory->modules, sizeof inventory->modules, "%.*s/ucx",
                 (int)(strrchr(libucs, '/') - libucs), libucs);

    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return fail_memory(err);
    api->ucp_context_print_info(ucx->context, stream);
    bool ok = fclose(stream) == 0 || fail_memory(err);
    for (char *rest = text, *line; ok && (line = strsep(&rest, "\n"));)
        add_line(inventory, line);
    free(text);
    return ok;
}

bool ucx_survey(const char *library, struct ucx_inventory *inventory, struct error *err)
{
    static const char *const with_tcp[] = {"tcp", "yes"};
    struct ucx_options options = {.settings = with_tcp, .setting_count = 1};
    struct ucx ucx = {0};
    ucx_library_log_to(NULL);
    if (!ucx_library_load(&ucx.api, library, err) ||
        !ucx_create_context(&ucx, &options, NULL, NULL, err))
        return false;
    bool ok = ucx_take_inventory(&ucx, err);
    *inventory = ucx.inventory;
    ucx.api.ucp_cleanup(ucx.context);
    return ok;
}

/* ---- Judging ---- */

bool ucx_lane_serves(const char *lane, enum ucx_feature feature)
{
    for (const char *const *start = features[feature].lanes; *start; start++)
        if (starts_with(lane, *start))
            return true;
    return false;
}

bool ucx_has(const struct ucx_inventory *inventory, enum ucx_feature feature)
{
    if (feature == UCX_RDMACM)
        return strstr(inventory->components, features[feature].component) &&
               access(RDMACM_DEVICE, R_OK | W_OK) == 0;
    for (const char *lane = inventory->lanes; lane; lane = strchr(lane + 1, ' '))
        if (ucx_lane_serves(lane, feature))
            return true;
    return false;
}

/* UCX says nothing when a module does not load, so we try it too. */
static bool module_loads(const struct feature *feature, const char *folder, struct ucx_lack *lack)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/libuct_%s.so.0", folder, feature->module);
    if (access(path, F_OK) != 0) {
        lack->cure = feature->without_module;
        snprintf(lack->cause, sizeof lack->cause, "this UCX was built without %s: there is no %s",
                 feature->title, path);
        return false;
    }
    void *module = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (module) {
        dlclose(module);
        return true;
    }
    lack->cure = feature->without_libraries;
    snprintf(lack->cause, sizeof lack->cause, "UCX's %s module does not load: %s", feature->module,
             dlerror());
    return false;
}

struct ucx_lack ucx_explain(const struct ucx_inventory *inventory, enum ucx_feature feature)
{
    const struct feature *about = &features[feature];
    struct ucx_lack lack = {.cure = about->without_device};
    if (!about->module || strstr(inventory->components, about->component) ||
        module_loads(about, inventory->modules, &lack))
        snprintf(lack.cause, sizeof lack.cause, "this UCX supports %s, but finds no device for it",
                 about->title);
    return lack;
}
