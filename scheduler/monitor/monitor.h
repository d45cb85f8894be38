/*
 * The monitor keeps what people want to know of the past, within fixed bounds. It belongs to the
 * core, which tells it what happens and never asks it anything, and like the core it does no I/O.
 */
#pragma once

#include "scheduler/core/state.h"

/* ---- monitor.c ---- */

struct monitor *monitor_create(void);
/* Once every peer has been removed. */
void monitor_destroy(struct monitor *monitor);

void monitor_on_joined(struct scheduler *, struct worker *worker);
/* Before its attempts are taken back. */
void monitor_on_worker_left(struct scheduler *, struct worker *worker);
/* Before the core acts on the report. */
void monitor_on_ended(struct scheduler *, const struct attempt *attempt,
                      const struct msg_ended *ended);
void monitor_on_fetched(struct scheduler *, const struct replica *replica,
                        const struct msg_fetched *fetched);
void monitor_on_moved(struct scheduler *, const struct worker *worker,
                      const struct msg_moved *moved);

/* ---- accounts.c ---- */

/* Both ignore a put. */
void monitor_on_opened(struct scheduler *, struct task *task);
void monitor_on_concluded(struct scheduler *, const struct task *task);
void monitor_on_client_removed(struct scheduler *, struct client *client);

/* ---- incidents.c ---- */

void monitor_on_failure(struct scheduler *, const struct task *task, const struct worker *worker,
                        const char *message, bool is_retried);

/* ---- timeline.c ---- */

void timeline_answer(struct scheduler *, struct client *client,
                     const struct msg_read_timeline *request);

/* ---- load.c ---- */

/* Fills in how much the worker has done. */
void monitor_describe(const struct scheduler *, const struct worker *worker,
                      struct msg_worker_info *info);
