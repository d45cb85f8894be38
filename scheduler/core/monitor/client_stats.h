/* Counts each client's tasks by the names of their functions, as a job's are counted by stage. */
#pragma once

#include "common/base/base.h"

struct client;
struct monitor;
struct scheduler;
struct task;

/* A task has been opened, or is being concluded. Both ignore a task that has no function. */
void client_stats_on_opened(struct scheduler *scheduler, const struct task *task);
void client_stats_on_concluded(struct scheduler *scheduler, const struct task *task);

/* The stats of the last few clients to be removed are kept. */
void client_stats_on_removed(struct scheduler *scheduler, struct client *client);

void client_stats_free_all(struct monitor *monitor);
