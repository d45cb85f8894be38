/*
 * A client is charged in advance, since many of its tasks may be placed before the first ends.
 *
 * A new client starts with the usage at which others have stopped. A run of short jobs is then
 * charged as if it were one client, and a long job gets its turn between them.
 */
#include "scheduler/core/model/fair_share.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/lane.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

#include <assert.h>

/*
 * A client that has left workers to others is at most this far behind them. Otherwise it would have
 * the workers to itself until it had caught up.
 */
#define IDLE_CREDIT (50 * MILLISECOND)

/* A client that has waited for others is at most this far behind a new one, which waits for it. */
#define WAITING_CREDIT (10 * SECOND)

struct fair_share *fair_share_create(void)
{
    return NEW(struct fair_share);
}

void fair_share_destroy(struct fair_share *fair_share)
{
    assert(fair_share->busy_clients == 0);
    free(fair_share);
}

static void raise_to(uint64_t *value, uint64_t least)
{
    *value = max_u64(*value, least);
}

static uint64_t behind(uint64_t mark, uint64_t credit)
{
    return mark - min_u64(mark, credit);
}

/* ---- Clients ---- */

static void open_accounts(const struct fair_share *fair_share, struct client *client)
{
    for (size_t i = 0; i < PROCESSOR_COUNT; i++) {
        const struct usage_marks *marks = &fair_share->marks[i];
        client->usage[i] = max_u64(marks->entry, behind(marks->front, IDLE_CREDIT));
    }
    client->has_accounts = true;
}

void fair_share_on_task_opened(struct scheduler *scheduler, struct client *client)
{
    if (client->open_count++ > 0)
        return;
    struct fair_share *fair_share = scheduler->fair_share;
    if (!client->has_accounts)
        open_accounts(fair_share, client);
    fair_share->busy_clients++;
    if (fair_share->busy_clients == 2)
        fair_share->contested_since = scheduler->now;
}

static void note_stop(struct fair_share *fair_share, const struct client *client)
{
    assert(fair_share->busy_clients > 0);
    fair_share->busy_clients--;
    for (size_t i = 0; i < PROCESSOR_COUNT; i++)
        raise_to(&fair_share->marks[i].entry, client->usage[i]);
}

void fair_share_on_task_closed(struct scheduler *scheduler, struct client *client)
{
    assert(client->open_count > 0);
    if (--client->open_count == 0)
        note_stop(scheduler->fair_share, client);
}

/* ---- Attempts ---- */

static enum processor processor_of(const struct attempt *attempt)
{
    return needs_processor_on(&attempt->task_class->needs, attempt->worker);
}

static uint64_t share_of_amount(uint64_t held, uint64_t offered)
{
    return held ? (uint64_t)((double)held / (double)offered * WHOLE_SHARE) : 0;
}

/* A task is charged for the largest part that it holds: of the worker, cores or RAM. */
static uint64_t price_of(const struct attempt *attempt, uint64_t time)
{
    uint64_t share = attempt->share;
    if (!host_amounts_are_zero(attempt->held)) {
        struct host_amounts offer = attempt->worker->member.offer;
        raise_to(&share, share_of_amount(attempt->held.cpus, offer.cpus));
        raise_to(&share, share_of_amount(attempt->held.memory, offer.memory));
    }
    return share_of_time(time, share);
}

static uint64_t price_if_contested(const struct scheduler *scheduler, const struct attempt *attempt,
                                   uint64_t time)
{
    const struct fair_share *fair_share = scheduler->fair_share;
    if (!fair_share_is_contested(fair_share))
        return 0;
    return price_of(attempt, min_u64(time, scheduler->now - fair_share->contested_since));
}

void fair_share_charge(struct scheduler *scheduler, struct attempt *attempt)
{
    enum processor processor = processor_of(attempt);
    struct usage_marks *marks = &scheduler->fair_share->marks[processor];
    uint64_t *usage = &attempt->task_class->client->usage[processor];
    raise_to(usage, behind(marks->front, IDLE_CREDIT));
    raise_to(usage, behind(marks->entry, WAITING_CREDIT));
    raise_to(&marks->front, *usage);

    /* A task that takes no time still costs something, or its client would never lose its turn. */
    attempt->charge = price_of(attempt, estimate_duration(attempt->task->function));
    *usage += max_u64(attempt->charge, MICROSECOND);
}

void fair_share_top_up(struct scheduler *scheduler, struct attempt *attempt, uint64_t elapsed)
{
    if (!attempt->task)
        return;
    uint64_t price = price_if_contested(scheduler, attempt, elapsed);
    if (price <= attempt->charge)
        return;
    attempt->task_class->client->usage[processor_of(attempt)] += price - attempt->charge;
    attempt->charge = price;
}

void fair_share_correct(struct scheduler *scheduler, const struct attempt *attempt,
                        uint64_t duration)
{
    if (!attempt->task_class)
        return;
    enum processor processor = processor_of(attempt);
    struct client *client = attempt->task_class->client;
    if (!client || client->open_count == 0) { /* it has stopped, so those that follow must pay */
        struct usage_marks *marks = &scheduler->fair_share->marks[processor];
        if (scheduler->fair_share->busy_clients > 0)
            raise_to(&marks->entry, marks->front + price_of(attempt, duration));
        if (!client)
            return;
    }

    uint64_t price = price_if_contested(scheduler, attempt, duration);
    client->usage[processor] += price - attempt->charge;
    if (price < attempt->charge)
        lane_on_usage_lowered(client, processor);
}
