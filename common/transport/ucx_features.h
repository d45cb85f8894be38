/* What a UCX can do in this process, and what to do about what it cannot. */
#pragma once

#include "common/base/error.h"
#include "common/transport/ucx_choice.h"

enum ucx_feature {
    UCX_CUDA,   /* GPU memory at all */
    UCX_NVLINK, /* cuda_ipc, which also serves GPUs that PCIe joins */
    UCX_INFINIBAND,
    UCX_RDMACM,
    UCX_TCP,
    UCX_FEATURE_COUNT,
};

struct ucx_inventory {
    char library[PATH_MAX]; /* as the loader found it */
    struct ucx_reason reason;
    char modules[PATH_MAX]; /* their folder */
    char version[32];
    /* Each word has a space before and after it. */
    char components[512]; /* that have loaded: " tcp cuda_ipc rdmacm " */
    char lanes[4096]; /* that the settings and the hardware allow: " tcp/lo rc_mlx5/mlx5_0:1 " */
};

/* Starts UCX just to look, with no port open. `library` is as in struct ucx_options. */
bool ucx_survey(const char *library, struct ucx_inventory *inventory, struct error *err);

/* For keys, "infiniband"; and for people, "InfiniBand". */
const char *ucx_feature_name(enum ucx_feature feature);
const char *ucx_feature_title(enum ucx_feature feature);

bool ucx_has(const struct ucx_inventory *inventory, enum ucx_feature feature);

struct ucx_lack {
    char cause[512];
    const char *cure;
};

/* Why it does not have that. */
struct ucx_lack ucx_explain(const struct ucx_inventory *inventory, enum ucx_feature feature);
