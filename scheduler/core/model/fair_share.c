/* A client is charged in advance, since many of its tasks may be placed before the first ends. */
#include "scheduler/core/model/fair_share.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task_class.h"

#include <assert.h>

/*
 * A client that has been idle starts at most this far behind the others. Otherwise it would have
 * the workers to itself until it had caught up.
 */
#define IDLE_CREDIT (50 * MILLISECOND)

struct fair_share *fair_share_create(void)
{
    return NEW(struct fair_share);
}

void fair_share_destroy(struct fair_share *fair_share)
{
    assert(fair_share->busy_clients == 0);
    free(fair_share);
}

void fair_share_on_task_opened(struct scheduler *scheduler, struct client *client)
{
    if (client->open_count++ > 0)
        return;
    struct fair_share *fair_share = scheduler->fair_share;
    fair_share->busy_clients++;
    if (fair_share->busy_clients == 2)
        fair_share->contested_since = scheduler->now;
}

void fair_share_on_task_closed(struct scheduler *scheduler, struct client *client)
{
    assert(client->open_count > 0 && scheduler->fair_share->busy_clients > 0);
    if (--client->open_count == 0)
        scheduler->fair_share->busy_clients--;
}

void fair_share_on_client_removed(struct scheduler *scheduler, const struct client *client)
{
    if (client->open_count > 0)
        scheduler->fair_share->busy_clients--;
}

void fair_share_charge(struct scheduler *scheduler, struct client *client, uint64_t expected_time)
{
    struct fair_share *fair_share = scheduler->fair_share;
    if (client->usage + IDLE_CREDIT < fair_share->front_usage)
        client->usage = fair_share->front_usage - IDLE_CREDIT;
    fair_share->front_usage = max_u64(fair_share->front_usage, client->usage);
    client->usage += max_u64(expected_time, MICROSECOND);
}

void fair_share_correct(struct scheduler *scheduler, const struct attempt *attempt,
                        uint64_t duration)
{
    struct client *client = attempt->task_class ? attempt->task_class->client : NULL;
    if (!client)
        return;
    const struct fair_share *fair_share = scheduler->fair_share;
    uint64_t contested =
        fair_share->busy_clients > 1 ? scheduler->now - fair_share->contested_since : 0;
    client->usage += share_of_time(min_u64(duration, contested), attempt->share);
    client->usage -= attempt->expected_time;
}
