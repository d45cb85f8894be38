/*
 * The parent's functions never call the client, apart from its listener, so the lock may be held.
 */
#include "client/lib/base/nesting.h"

#include "client/lib/base/client.h"

#define TEND_INTERVAL (50 * MILLISECOND)

/* A task that has polled for this long, and this often, is taken to be waiting. */
#define POLLING_TIME (100 * MILLISECOND)

enum {
    POLLING_COUNT = 3
};

bool nesting_announce(treadle_client *client, struct error *err)
{
    struct nesting *nesting = &client->nesting;
    if (!nesting->is_nested)
        return true;
    struct parent_task task = nesting->parent->describe(nesting->parent);
    if (task.attempt != nesting->task.attempt || task.client != nesting->task.client) {
        if (!ENCODE(&client->outbox, nest, .attempt = task.attempt, .client = task.client))
            return fail_memory(err);
        nesting->task = task;
        nesting->has_waited = false;
    }
    nesting->has_sent = true;
    return true;
}

/* The executor may have to wait for another thread, which the I/O thread must not. */
static void tend(treadle_client *client)
{
    client_unlock(client);
    client->nesting.parent->tend(client->nesting.parent);
    client_lock(client);
}

static void note_poll(struct nesting *nesting, uint64_t now)
{
    struct polling *polling = &nesting->polling;
    if (!nesting->has_sent || polling->has_given_up_turn)
        return;
    if (polling->count++ == 0)
        polling->first_at = now;
    if (polling->count >= POLLING_COUNT && now - polling->first_at >= POLLING_TIME)
        polling->has_given_up_turn = nesting->parent->begin_wait(nesting->parent) != 0;
}

bool nesting_await_change(treadle_client *client, struct task_wait *wait, uint64_t deadline)
{
    struct nesting *nesting = &client->nesting;
    uint64_t now = nesting->parent ? uv_hrtime() : NEVER;
    if (now >= deadline) {
        if (nesting->parent && !wait->tend_at)
            note_poll(nesting, now);
        return client_await_change(client, deadline);
    }
    if (!wait->tend_at) {
        nesting->polling.count = 0;
        bool is_impatient = nesting->has_waited && wait->patience == TASK_PATIENCE;

        wait->tend_at = now + (is_impatient ? 0 : wait->patience);
    }
    if (now >= wait->tend_at) {
        wait->tend_at = now + TEND_INTERVAL;
        if (wait->number) {
            tend(client);
            return true;
        }
        wait->number = nesting->parent->begin_wait(nesting->parent);
        nesting->has_waited = true;
    }
    uint64_t until = min_u64(wait->tend_at, deadline);
    /* A wait that ends before its time has been interrupted. */
    return client_await_change(client, until) || (until < deadline && uv_hrtime() >= until);
}

void nesting_end_wait(treadle_client *client, struct task_wait *wait)
{
    if (wait->number)
        client->nesting.parent->end_wait(client->nesting.parent, wait->number);
    *wait = (struct task_wait){.patience = wait->patience};
}
