/* The command line and the environment with which an executor is started. */
#pragma once

#include "common/config/settings.h"
#include "common/device/device.h"
#include "proto/codec/message.h"

/* How a Python executor exits if it cannot import the package. */
#define NO_PACKAGE_STATUS 86

/* Each list owns its strings, and ends with NULL. */
struct invocation {
    VEC(char *) argv, environment;
};

/* Fills a zeroed one, to be freed even on failure. */
bool invocation_for(struct invocation *invocation, const struct msg_function *runtime,
                    const struct settings *settings, const struct device *device,
                    struct error *err);

void invocation_free(struct invocation *invocation);
