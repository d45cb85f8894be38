/*
 * Divides a host among the workers that a cluster has on it. A worker's share is a fraction, both
 * of the host memory and of the free space for spilling. It cannot change while the worker runs.
 *
 * A worker that knows how many workers there will be has a planned share, and the planned shares
 * come to at most half of the host. Any other worker gets a part of what the running workers have
 * left of HOST_SHARE_BUDGET, so that the budget holds however many of them start.
 */
#pragma once

#include "common/base/log.h"
#include "common/config/settings.h"

/* The most that the shares come to. The rest is for tasks, clients and the daemons themselves. */
#define HOST_SHARE_BUDGET 0.6

/* Returns the planned share of a worker that is one of `worker_count`, which is at least 1. */
double host_share_planned(bool is_gpu, uint64_t worker_count);

/* Returns how many workers are expected on this host: those planned, one for each GPU, or 1. */
uint64_t host_share_count_workers(const struct settings *settings, bool is_gpu);

/*
 * Returns this worker's share, and reserves it until the process ends. A process may call this only
 * once. If the other workers' shares cannot be read, it warns in `log` and assumes there are none.
 */
double host_share_reserve(const struct settings *settings, bool is_gpu, const struct logger *log);

/* Tells whether the workers that start on this host can see one another's shares. */
bool host_share_check(struct error *err);
