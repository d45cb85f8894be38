/*
 * Shares the workers' time among clients. Each client is charged for the time that its tasks take,
 * in `client->usage`, and the client that has been charged least goes first.
 */
#pragma once

#include "common/base/base.h"

struct attempt;
struct client;
struct scheduler;

struct fair_share {
    size_t busy_clients;      /* those that have open tasks */
    uint64_t contested_since; /* when there last came to be two of them */
    uint64_t front_usage;     /* the highest usage that a client has had when it was given a task */
};

struct fair_share *fair_share_create(void);
void fair_share_destroy(struct fair_share *fair_share);

void fair_share_on_task_opened(struct scheduler *scheduler, struct client *client);
void fair_share_on_task_closed(struct scheduler *scheduler, struct client *client);
void fair_share_on_client_removed(struct scheduler *scheduler, const struct client *client);

/* Charges a client, as an attempt is created, for the time that the attempt is expected to take. */
void fair_share_charge(struct scheduler *scheduler, struct client *client, uint64_t expected_time);

/*
 * Replaces that charge, as the attempt is removed, with the time that it really took. Only the time
 * in which another client had open tasks counts.
 */
void fair_share_correct(struct scheduler *scheduler, const struct attempt *attempt,
                        uint64_t duration);
