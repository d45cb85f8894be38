/* Nearly every module has something to do when a peer leaves. This file puts those in order. */
#include "scheduler/core/handlers/membership.h"

#include "common/config/settings.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/handlers/replica_reports.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/lane_table.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/resources.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/client_stats.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/policy/dispatch.h"
#include "scheduler/core/policy/evacuation.h"
#include "scheduler/core/steps/followers.h"
#include "scheduler/core/tasks/actors.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/demands.h"
#include "scheduler/core/tasks/group_runs.h"
#include "scheduler/core/tasks/instances.h"
#include "scheduler/core/tasks/losses.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

struct membership {
    struct list leaving; /* clients whose sessions have ended, and whose tasks are being swept */
    VEC(uint64_t) ended_sessions; /* that the driver has not been told of */
};

struct membership *membership_create(void)
{
    struct membership *membership = NEW(struct membership);
    list_init(&membership->leaving);
    return membership;
}

void membership_destroy(struct membership *membership)
{
    assert(list_is_empty(&membership->leaving));
    vec_free(&membership->ended_sessions);
    free(membership);
}

/* ---- Coming ---- */

static bool admit_worker(struct scheduler *scheduler, const struct msg_arrived *arrival,
                         struct error *err)
{
    if (arrival->is_returning) {
        if (scheduler->phase == PHASE_RUNNING) /* the recovery has gone ahead without it */
            return fail(err, TREADLE_LOST, "it has been restarted");
    } else {
        /* A new worker with the name of an absent one is its successor, so the wait is over. */
        struct worker *namesake = rejoin_find_worker(scheduler, arrival->name);
        if (namesake && worker_is_away(namesake))
            membership_remove(scheduler, &namesake->peer);
    }
    worker_create(scheduler, arrival->peer, arrival->name);
    return true;
}

bool membership_on_arrived(struct scheduler *scheduler, const struct msg_arrived *arrival,
                           struct error *err)
{
    if (arrival->peer == 0 || peer_by_id(scheduler, arrival->peer))
        return fail(err, TREADLE_PROTOCOL, "the id %lu is taken", arrival->peer);
    if (arrival->role == PROGRAM_CLIENT)
        client_create(scheduler, arrival->peer, arrival->name);
    else if (arrival->role != PROGRAM_WORKER)
        return fail(err, TREADLE_UNSUPPORTED, "only clients and workers can connect");
    else if (!admit_worker(scheduler, arrival, err))
        return false;

    RECORD(scheduler, arrived, .peer = arrival->peer, .role = arrival->role, .name = arrival->name,
           .is_returning = arrival->is_returning);
    struct peer *peer = peer_by_id(scheduler, arrival->peer);
    if (peer->role == PROGRAM_CLIENT)
        client_of_peer(peer)->arrival_entry = journal_log_last_entry(scheduler);
    if (arrival->is_returning)
        rejoin_expect(scheduler, peer);
    else if (peer->has_session)
        scheduler->identity.last_peer = peer->id;
    return true;
}

bool membership_on_join(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_join *join, struct error *err)
{
    struct worker *namesake = worker_by_name(scheduler, worker->peer.name);
    if (namesake && !worker_is_away(namesake))
        return fail(err, TREADLE_INVALID, "there is a worker named '%s' already, at %s",
                    namesake->peer.name, namesake->address);
    if (namesake == worker)
        return fail(err, TREADLE_PROTOCOL, "a worker can join only once");
    if (!resources_read(&worker->resources, join->resources, join->amounts, err))
        return false;
    if (namesake) /* it has been restarted, so there is no use in waiting for it */
        membership_remove(scheduler, &namesake->peer);

    worker_mark_joined(scheduler, worker, join);
    lane_table_add_worker(scheduler, worker);
    waiters_notify(scheduler, worker->host); /* it may have brought more cores */
    worker_stats_on_joined(scheduler, worker);
    replication_add_worker(scheduler, worker);
    worker_wake(scheduler, worker);
    waiters_wake_for_gpus(scheduler, worker);
    demands_on_worker_joined(scheduler, worker);
    replication_top_up_all(scheduler);
    return true;
}

void membership_on_reconnected(struct scheduler *scheduler, struct peer *peer)
{
    list_remove(&peer->away_entry);
    if (peer->role == PROGRAM_WORKER) {
        worker_wake(scheduler, worker_of_peer(peer));
        waiters_wake_for_gpus(scheduler, worker_of_peer(peer));
        instances_on_worker_back(scheduler, worker_of_peer(peer));
    }
}

/* ---- Going ---- */

/* Takes back some of a worker's attempts, and adds their tasks to the front of `tasks`. */
static void withdraw_attempts(struct scheduler *scheduler, struct list *attempts,
                              struct list *tasks)
{
    list_each(attempt, attempts, struct attempt, entry) {
        if (attempt->task && attempt->task->group)
            group_runs_on_worker_lost(attempt->task->group);
        if (attempt->task && attempt->task->runs_once && attempt_is_sent(attempt))
            fail_task_as_maybe_run(scheduler, attempt->task, attempt->worker);
        struct task *task = attempts_withdraw(scheduler, attempt);
        if (task)
            list_push_front(tasks, &task->entry);
    }
}

static void remove_worker(struct scheduler *scheduler, struct worker *worker)
{
    worker_unlist(scheduler, worker);
    dispatch_forget_worker(scheduler, worker);
    waiters_forget(worker);
    reservation_end_all_on(scheduler, worker);
    if (worker->claimed_by)
        group_release_claim(scheduler, worker->claimed_by);
    estimates_forget_worker(scheduler, worker);
    worker_stats_on_left(scheduler, worker);
    evacuation_on_worker_left(scheduler, worker);
    availability_on_worker_left(scheduler, worker);
    demands_on_worker_left(scheduler);
    losses_on_worker_left(scheduler, worker);

    /* Its tasks are placed again last, once all that it held is known to be lost. */
    struct list tasks;
    list_init(&tasks);
    instances_on_worker_lost(scheduler, worker);
    withdraw_attempts(scheduler, &worker->attempts, &tasks);
    withdraw_attempts(scheduler, &worker->aside, &tasks);
    placement_empty_queues(scheduler, worker, &tasks);
    lane_table_remove_worker(scheduler, worker);
    replica_reports_on_worker_left(scheduler, worker);
    placement_consider_all(scheduler, &tasks);
    worker_destroy(scheduler, worker);
}

/* A client may have millions of tasks, so those are cleared away in slices. */
static void start_clearing_client(struct scheduler *scheduler, struct client *client)
{
    locks_on_client_left(scheduler, client);
    actors_forget_keeper(scheduler, client);
    family_set_parent(scheduler, client, 0);
    list_remove(&client->peer.away_entry);
    list_append_all(&client->family.unswept, &client->tasks);
    list_move_back(&scheduler->membership->leaving, &client->leaving_entry);
}

static void end_session(struct scheduler *scheduler, struct peer *peer)
{
    link_reports_on_peer_left(scheduler, peer);
    rejoin_forget(peer);
    if (peer->has_session && scheduler->phase != PHASE_REPLAYING)
        must(vec_push(&scheduler->membership->ended_sessions, peer->id));
}

void membership_linger(struct scheduler *scheduler, struct client *client)
{
    RECORD(scheduler, lingered, .peer = client->peer.id);
    end_session(scheduler, &client->peer);
    peer_drop_session(&client->peer);
    client->family.is_lingering = true;
    start_clearing_client(scheduler, client);
}

void membership_remove(struct scheduler *scheduler, struct peer *peer)
{
    struct client *client = client_of_peer(peer);
    if (client)
        membership_remove_family_of(scheduler, client);
    if (peer->has_session || (client && client->family.is_lingering))
        RECORD(scheduler, left, .peer = peer->id);
    end_session(scheduler, peer);
    peer_unlist(scheduler, peer);
    if (!client) {
        remove_worker(scheduler, worker_of_peer(peer));
        return;
    }
    list_remove(&client->family.due_entry);
    start_clearing_client(scheduler, client);
}

void membership_remove_family_of(struct scheduler *scheduler, struct client *root)
{
    list_each(member, &root->family.members, struct client, family.entry)
        if (!member->peer.has_left)
            membership_remove(scheduler, &member->peer);
}

/* ---- Clearing away ---- */

static bool outlives_session(const struct task *task)
{
    const struct client *client = task->client;
    if (client->peer.has_left || task->state == TASK_ENDED || !task->function)
        return false;
    return task->instance || !client_is_root(client);
}

static void sweep_task(struct scheduler *scheduler, struct client *client, struct task *task)
{
    if (!outlives_session(task)) {
        gc_abandon_task(scheduler, task);
        return;
    }
    list_move_back(&client->tasks, &task->client_entry);
    for (uint32_t i = 0; i < task->output_count; i++)
        gc_release_buffer(scheduler, client, task->id + i);
}

static void release_aliases(struct scheduler *scheduler, struct client *client)
{
    map_each(alias, &client->aliases, struct alias)
        gc_remove_alias(scheduler, alias);
    map_free(&client->aliases);
}

static void destroy_client(struct scheduler *scheduler, struct client *client)
{
    client_stats_on_removed(scheduler, client);
    followers_on_client_removed(scheduler, client);
    function_remove_all(scheduler, client);
    if (client->family.has_had_members)
        list_each(worker, &scheduler->workers->joined, struct worker, entry)
            SEND(scheduler, &worker->peer, forget_program, .program = client->peer.id);
    task_class_detach_all(client);
    family_leave(scheduler, client);
    client_destroy(client);
}

/*
 * The clients take turns, so that a small one does not wait behind a large one. A root goes after
 * its members, whose tasks are in its classes.
 */
void membership_clear_away(struct scheduler *scheduler, size_t budget)
{
    struct list *leaving = &scheduler->membership->leaving;
    while (budget > 0 && !list_is_empty(leaving)) {
        struct client *client = list_pop(leaving, struct client, leaving_entry);
        struct list *unswept = &client->family.unswept;
        for (; budget > 0 && !list_is_empty(unswept); budget--)
            sweep_task(scheduler, client, list_first(unswept, struct task, client_entry));

        bool awaits_members = client->peer.has_left && !list_is_empty(&client->family.members);
        if (!list_is_empty(unswept) || awaits_members) {
            list_push_back(leaving, &client->leaving_entry);
            continue;
        }
        release_aliases(scheduler, client);
        if (client->peer.has_left)
            destroy_client(scheduler, client);
    }
}

bool membership_has_clients_to_clear(const struct scheduler *scheduler)
{
    return !list_is_empty(&scheduler->membership->leaving);
}

uint64_t membership_pop_ended_session(struct scheduler *scheduler)
{
    struct membership *membership = scheduler->membership;
    if (membership->ended_sessions.count == 0)
        return 0;
    return membership->ended_sessions.items[--membership->ended_sessions.count];
}
