/*
 * Shares the workers' time among clients. Each client is charged for the time that its tasks take,
 * in `client->usage`, and the client that has been charged least goes first. Each processor has its
 * own accounts, so what a client does on CPUs has no bearing on its turn for a GPU.
 */
#pragma once

#include "common/base/base.h"
#include "scheduler/core/model/processor.h"

struct attempt;
struct client;
struct scheduler;

struct fair_share {
    size_t busy_clients;      /* those that have open tasks */
    uint64_t contested_since; /* when there last came to be two of them */

    struct usage_marks {
        uint64_t front; /* the highest usage that a client has had when it was given a task */
        uint64_t entry; /* the highest that one has had when it ran out of tasks */
    } marks[PROCESSOR_COUNT];
};

struct fair_share *fair_share_create(void);
void fair_share_destroy(struct fair_share *fair_share);

static inline bool fair_share_is_contested(const struct fair_share *fair_share)
{
    return fair_share->busy_clients > 1;
}

void fair_share_on_task_opened(struct scheduler *scheduler, struct client *client);
void fair_share_on_task_closed(struct scheduler *scheduler, struct client *client);

/* Charges the client of a new attempt for the time that the attempt is expected to take. */
void fair_share_charge(struct scheduler *scheduler, struct attempt *attempt);

/* Adds to that charge, if the attempt has already run for longer. */
void fair_share_top_up(struct scheduler *scheduler, struct attempt *attempt, uint64_t elapsed);

/*
 * Replaces the charge, as the attempt is removed, with the time that it really took. Only the time
 * in which another client had open tasks counts.
 */
void fair_share_correct(struct scheduler *scheduler, const struct attempt *attempt,
                        uint64_t duration);
