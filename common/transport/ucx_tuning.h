/* The settings of UCX that Treadle changes from their defaults, unless the user has set them. */
#pragma once

#include "common/base/base.h"

struct ucx_setting {
    const char *name; /* without "UCX_" */
    const char *value;
};

extern const struct ucx_setting ucx_tuning[];
extern const size_t ucx_tuning_count;

/*
 * Whether a warning from UCX says only that it does not know some of these settings. An older UCX
 * lacks several, which does no harm and need not trouble the user.
 */
bool ucx_tuning_explains_warning(const char *warning);
