/*
 * Actors may hold one another's handles, so counting those cannot end them all. A family's actors
 * therefore end together with its program, unless something outside the family refers to one.
 *
 * Replay decides nothing here: the journal says which clients have lingered, and which have left.
 */
#include "scheduler/core/handlers/departures.h"

#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/handlers/nesting.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"

/* ---- What a client stays for ---- */

static bool is_outsider(const struct scheduler *scheduler, uint64_t id, const struct client *root)
{
    const struct client *client = client_by_id(scheduler, id);
    return client && client->family.root != root;
}

static bool has_calls_from_outside(const struct scheduler *scheduler, const struct actor *actor,
                                   const struct client *root)
{
    map_each(caller, &actor->callers, struct caller)
        if (is_outsider(scheduler, caller->client, root))
            return true;
    list_each(call, &actor->sent_calls, struct call, entry)
        if (is_outsider(scheduler, owner_of_id(call->task->id), root))
            return true;
    return false;
}

static bool is_wanted_outside(const struct scheduler *scheduler, const struct actor *actor,
                              const struct client *root)
{
    const struct buffer *handle = actor->handle->outputs;
    list_each(alias, &handle->aliases, struct alias, entry)
        if (!alias->client || is_outsider(scheduler, alias->client->peer.id, root))
            return true;
    list_each(edge, &handle->consumers, struct edge, entry)
        if (is_outsider(scheduler, owner_of_id(edge->consumer->id), root))
            return true;
    vec_each(keeper, &actor->keepers)
        if (is_outsider(scheduler, *keeper, root))
            return true;
    return has_calls_from_outside(scheduler, actor, root);
}

static bool must_stay(const struct scheduler *scheduler, const struct client *client)
{
    if (!client_is_root(client))
        return client->family.open_count > 0;
    if (client->open_count == 0) /* a life is an open task */
        return false;
    list_each(actor, &scheduler->actors->all, struct actor, entry) {
        const struct instance *instance = list_first(&actor->instances, struct instance, entry);
        if (instance && instance->life->task_class->client == client &&
            is_wanted_outside(scheduler, actor, client))
            return true;
    }
    return false;
}

/* ---- Sessions that end ---- */

void departures_on_disconnected(struct scheduler *scheduler, struct peer *peer)
{
    peer_disconnect(scheduler, peer);
    struct client *client = client_of_peer(peer);
    if (client && client->family.has_parent_stopped)
        family_review_soon(scheduler, client);
}

void departures_on_session_ended(struct scheduler *scheduler, struct peer *peer)
{
    struct client *client = client_of_peer(peer);
    if (client && must_stay(scheduler, client)) {
        nesting_cancel_subtasks(scheduler, client);
        membership_linger(scheduler, client);
    } else {
        membership_remove(scheduler, peer);
    }
}

/* A removal may take others with it, so each search starts afresh. */
static struct peer *first_overdue(const struct scheduler *scheduler)
{
    list_each(peer, &scheduler->peers->away, struct peer, away_entry)
        if (peer->away_until <= scheduler->now)
            return peer;
    return NULL;
}

void departures_run(struct scheduler *scheduler)
{
    for (struct peer *peer = first_overdue(scheduler); peer; peer = first_overdue(scheduler))
        departures_on_session_ended(scheduler, peer);
}

uint64_t departures_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = NEVER;
    list_each(peer, &scheduler->peers->away, struct peer, away_entry)
        deadline = min_u64(deadline, peer->away_until);
    return deadline;
}

/* ---- Reviews ---- */

static void review(struct scheduler *scheduler, struct client *client)
{
    if (client->family.has_parent_stopped) {
        nesting_cancel_subtasks(scheduler, client);
        if (peer_is_away(&client->peer)) /* it has died with its parent's executor */
            client->peer.away_until = scheduler->now;
    }
    if (client->family.is_lingering && scheduler->phase == PHASE_RUNNING &&
        !must_stay(scheduler, client))
        membership_remove(scheduler, &client->peer);
}

void departures_review(struct scheduler *scheduler, size_t budget)
{
    struct list *due = &scheduler->families->due;
    for (; budget > 0 && !list_is_empty(due); budget--)
        review(scheduler, list_pop(due, struct client, family.due_entry));
}

void departures_resume(struct scheduler *scheduler)
{
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT && client_of_peer(peer)->family.is_lingering)
            family_review_soon(scheduler, client_of_peer(peer));
}
