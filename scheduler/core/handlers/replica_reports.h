/* Handles what peers report of buffers and their transfers, and the loss of a worker's replicas. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;
struct worker;

/* These handle the messages of the same names. A report that comes too late is ignored. */
void replica_reports_on_fetched(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_fetched *fetched);
void replica_reports_on_replica_lost(struct scheduler *scheduler, struct worker *worker,
                                     const struct msg_replica_lost *lost);

/* Handle `locate`, which a peer sends after a failed fetch, by naming a source again. */
void replica_reports_on_client_locate(struct scheduler *scheduler, struct client *client,
                                      const struct msg_locate *locate);
void replica_reports_on_worker_locate(struct scheduler *scheduler, struct worker *worker,
                                      const struct msg_locate *locate);

/* Removes the replicas of a worker that is leaving, and recovers the buffers that only it had. */
void replica_reports_on_worker_left(struct scheduler *scheduler, struct worker *worker);
