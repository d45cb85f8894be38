/* The command line and the environment with which an executor is started. */
#pragma once

#include "common/config/settings.h"
#include "common/device/device.h"
#include "common/os/environment.h"
#include "worker/core/model/action.h"

/* The exit status of a Python executor that cannot import the treadle package. */
#define NO_PACKAGE_STATUS 86

/* Each list owns its strings, and ends with NULL. */
struct invocation {
    string_list argv, environment;
};

/*
 * Fills in a zeroed invocation, for the executor of a START_EXECUTOR action. `threads` is as in
 * executor_cores.h. Fails if the language is unknown. The caller must free the invocation even
 * then.
 */
bool invocation_for(struct invocation *invocation, const struct worker_action *start,
                    uint64_t threads, const struct settings *settings, const struct device *device,
                    struct error *err);

void invocation_free(struct invocation *invocation);
