/* Adds what workers report to their totals, and to the timeline. */
#pragma once

#include "proto/codec/message.h"
#include "scheduler/core/monitor/records.h"

struct attempt;
struct replica;
struct scheduler;
struct worker;

void worker_stats_on_joined(struct scheduler *scheduler, struct worker *worker);

/* Call it before the worker's attempts are withdrawn. It ignores a worker that has never joined. */
void worker_stats_on_left(struct scheduler *scheduler, struct worker *worker);

/* Call each of these before acting on the report. */
void worker_stats_on_ended(struct scheduler *scheduler, const struct attempt *attempt,
                           const struct msg_ended *ended);
void worker_stats_on_fetched(struct scheduler *scheduler, const struct replica *replica,
                             const struct msg_fetched *fetched);
void worker_stats_on_moved(struct scheduler *scheduler, const struct worker *worker,
                           const struct msg_moved *moved);

/* For how long the worker has been busy up to `now`, including the attempts that are running. */
struct busy_times worker_stats_busy_times(const struct worker *worker, uint64_t now);

void worker_stats_free_all(struct monitor *monitor);
