#include "scheduler/core/jobs.h"
#include "scheduler/monitor/monitor.h"

#include <search.h>

static struct worker *as_worker(struct peer *peer)
{
    return peer && peer->role == PROGRAM_WORKER ? CONTAINER_OF(peer, struct worker, peer) : NULL;
}

struct worker *worker_by_id(const struct scheduler *scheduler, uint64_t id)
{
    struct worker *worker = as_worker(map_get(&scheduler->peers, id));
    return worker && !list_is_empty(&worker->entry) ? worker : NULL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct peer *)left)->name, ((const struct peer *)right)->name);
}

struct worker *worker_by_name(const struct scheduler *scheduler, const char *name)
{
    struct peer **found =
        tfind(&(struct peer){.name = (char *)name}, &scheduler->worker_names, compare_names);
    return found ? as_worker(*found) : NULL;
}

struct bytes *outbox_of(struct scheduler *scheduler, struct peer *peer)
{
    if (peer->has_left || peer->id >= SESSION_ID_LIMIT || scheduler->phase == PHASE_REPLAYING)
        peer->outbox.size = 0;
    else if (list_is_empty(&peer->outbox_entry))
        list_push_back(&scheduler->senders, &peer->outbox_entry);
    return &peer->outbox;
}

struct client *client_by_id(const struct scheduler *scheduler, uint64_t id)
{
    struct peer *peer = map_get(&scheduler->peers, id);
    return peer && peer->role == PROGRAM_CLIENT ? CONTAINER_OF(peer, struct client, peer) : NULL;
}

void answer(struct scheduler *scheduler, struct asker asker, struct span value)
{
    struct client *client = client_by_id(scheduler, asker.client);
    if (client)
        SEND(scheduler, &client->peer, ready, .buffer = asker.request, .size = value.size,
             .value = value);
}

void refuse(struct scheduler *scheduler, struct asker asker, treadle_status status,
            const char *format, ...)
{
    struct error why;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&why, status, format, arguments);
    va_end(arguments);
    struct client *client = client_by_id(scheduler, asker.client);
    if (client)
        SEND(scheduler, &client->peer, failed, .buffer = asker.request, .status = status,
             .message = why.message);
}

bool client_claim_ids(struct client *client, uint64_t id, uint64_t count, struct error *err)
{
    uint64_t last = id + count - 1;
    if (id <= client->last_id || owner_of_id(id) != client->peer.id ||
        owner_of_id(last) != client->peer.id)
        return fail(err, TREADLE_PROTOCOL, "the id %lu is not the client's to use", id);
    client->last_id = last;
    return true;
}

/* ---- Coming ---- */

static void peer_init(struct scheduler *scheduler, struct peer *peer, uint64_t id,
                      enum program role, const char *name)
{
    *peer = (struct peer){.id = id, .role = role, .name = must_copy_text(name)};
    list_init(&peer->outbox_entry);
    list_init(&peer->away_entry);
    list_init(&peer->unrecorded_entry);
    must(map_put(&scheduler->peers, id, peer));
}

struct client *client_create(struct scheduler *scheduler, uint64_t id, const char *name)
{
    struct client *client = NEW(struct client);
    peer_init(scheduler, &client->peer, id, PROGRAM_CLIENT, name);
    list_init(&client->tasks);
    list_init(&client->functions);
    return client;
}

static void worker_create(struct scheduler *scheduler, uint64_t id, const char *name)
{
    struct worker *worker = NEW(struct worker);
    peer_init(scheduler, &worker->peer, id, PROGRAM_WORKER, name);
    list_init(&worker->entry);
    list_init(&worker->replicas);
    list_init(&worker->attempts);
    list_init(&worker->movable);
    list_init(&worker->queues);
    list_init(&worker->waking_entry);
    list_init(&worker->victim_entry);
    list_init(&worker->put_entry);
    list_init(&worker->availability.entry);
    worker->problem = must_copy_text("");
}

bool peer_arrive(struct scheduler *scheduler, const struct scheduler_event *event,
                 struct error *err)
{
    if (event->peer == 0 || map_get(&scheduler->peers, event->peer))
        return fail(err, TREADLE_PROTOCOL, "the id %lu is taken", event->peer);
    if (event->is_returning && event->role == PROGRAM_WORKER && scheduler->phase == PHASE_RUNNING)
        return fail(err, TREADLE_LOST, "it has been restarted");
    struct worker *namesake =
        event->role == PROGRAM_WORKER ? recovery_find(scheduler, event->name) : NULL;
    if (namesake && is_away(namesake) && !event->is_returning) /* it too has been restarted */
        peer_remove(scheduler, &namesake->peer);

    if (event->role == PROGRAM_CLIENT)
        client_create(scheduler, event->peer, event->name);
    else if (event->role == PROGRAM_WORKER)
        worker_create(scheduler, event->peer, event->name);
    else
        return fail(err, TREADLE_UNSUPPORTED, "only clients and workers can connect");

    RECORD(scheduler, arrived, .peer = event->peer, .role = event->role, .name = event->name,
           .is_returning = event->is_returning);
    if (event->role == PROGRAM_CLIENT)
        client_by_id(scheduler, event->peer)->arrival_entry = record_entry(scheduler);
    if (event->is_returning)
        recovery_expect(scheduler, map_get(&scheduler->peers, event->peer));
    else if (event->peer < SESSION_ID_LIMIT)
        scheduler->inheritance.last_peer = event->peer;
    return true;
}

bool worker_join(struct scheduler *scheduler, struct worker *worker, const struct msg_join *join,
                 struct error *err)
{
    struct worker *namesake = worker_by_name(scheduler, worker->peer.name);
    if (namesake && !is_away(namesake))
        return fail(err, TREADLE_INVALID, "there is a worker named '%s' already, at %s",
                    namesake->peer.name, namesake->address);
    if (namesake == worker)
        return fail(err, TREADLE_PROTOCOL, "a worker can join only once");
    if (!resources_read(&worker->resources, join->resources, join->amounts, err))
        return false;
    if (namesake) /* it has been restarted, so there is no use in waiting for it */
        peer_remove(scheduler, &namesake->peer);

    worker->device = must_copy_text(join->device);
    worker->device_id = must_copy_text(join->device_id);
    worker->host = must_copy_text(join->host);
    worker->address = must_copy_text(join->address);
    worker->is_gpu = join->is_gpu;
    worker->memory_limit = join->memory_limit;
    worker->default_share =
        join->default_share % WHOLE_SHARE
            ? max_u64(join->default_share % WHOLE_SHARE, WHOLE_SHARE / CONCURRENCY_LIMIT)
            : WHOLE_SHARE;
    scheduler->smallest_limit = min_u64(scheduler->smallest_limit, worker->memory_limit);
    scheduler->largest_limit = max_u64(scheduler->largest_limit, worker->memory_limit);
    scheduler->worker_count++;
    monitor_on_joined(scheduler, worker);
    list_push_back(&scheduler->workers, &worker->entry);
    list_push_back(&scheduler->put_turns, &worker->put_entry);
    must(tsearch(&worker->peer, &scheduler->worker_names, compare_names) != NULL);
    worker_wake(scheduler, worker);
    demands_on_worker(scheduler, worker);
    replicas_top_up_all(scheduler);
    return true;
}

/* ---- Going ---- */

void peer_disconnect(struct scheduler *scheduler, struct peer *peer)
{
    if (!list_is_empty(&peer->away_entry))
        return;
    const struct scheduler_options *options = &scheduler->options;
    peer->away_since = scheduler->now;
    peer->away_until =
        time_after(scheduler->now,
                   peer->role == PROGRAM_CLIENT ? options->client_grace : options->worker_grace);
    list_push_back(&scheduler->away, &peer->away_entry);
}

void peer_reconnect(struct scheduler *scheduler, struct peer *peer)
{
    list_remove(&peer->away_entry);
    if (as_worker(peer))
        worker_wake(scheduler, as_worker(peer));
}

static void peer_free(struct peer *peer)
{
    list_remove(&peer->away_entry);
    bytes_free(&peer->outbox);
    free(peer->name);
    free(peer); /* the start of its client or worker */
}

static void unlist_worker(struct scheduler *scheduler, struct worker *worker)
{
    if (!list_is_empty(&worker->entry)) {
        tdelete(&worker->peer, &scheduler->worker_names, compare_names);
        scheduler->worker_count--;
    }
    list_remove(&worker->entry);
    list_remove(&worker->put_entry);
    list_remove(&worker->waking_entry);
    list_remove(&worker->victim_entry);
    worker_forget(worker);
    list_each(other, &scheduler->workers, struct worker, entry)
        free(map_remove(&other->speeds, worker->peer.id));
}

/* Its tasks are queued again last, once all that it held is known to be lost. */
static void take_back_everything(struct scheduler *scheduler, struct worker *worker)
{
    struct list orphans;
    list_init(&orphans);
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (attempt->task && attempt->task->runs_once && is_sent(attempt))
            task_fail_as_suspected(scheduler, attempt->task, worker);
        struct task *task = attempt_withdraw(scheduler, attempt);
        if (task)
            list_push_front(&orphans, &task->queue_entry);
    }
    placement_empty_queues(scheduler, worker, &orphans);
    replicas_lose(scheduler, worker);
    placement_consider_all(scheduler, &orphans);
}

static void remove_worker(struct scheduler *scheduler, struct worker *worker)
{
    unlist_worker(scheduler, worker);
    monitor_on_worker_left(scheduler, worker);
    availability_end(scheduler, worker);
    demands_on_worker(scheduler, NULL);
    take_back_everything(scheduler, worker);
    map_each(speed, &worker->speeds, struct speed)
        free(speed);
    map_free(&worker->speeds);
    map_free(&worker->functions);
    map_free(&worker->copies);
    resources_free(&worker->resources);
    vec_free(&worker->drops);
    vec_free(&worker->forecasts);
    free(worker->device);
    free(worker->device_id);
    free(worker->host);
    free(worker->address);
    free(worker->problem);
    peer_free(&worker->peer);
}

void peer_remove(struct scheduler *scheduler, struct peer *peer)
{
    link_reports_remove(scheduler, peer);
    recovery_forget(peer);
    list_remove(&peer->unrecorded_entry);
    if (peer->id < SESSION_ID_LIMIT && scheduler->phase != PHASE_REPLAYING) {
        RECORD(scheduler, left, .peer = peer->id);
        must(vec_push(&scheduler->ended_sessions, peer->id));
    }
    map_remove(&scheduler->peers, peer->id);
    list_remove(&peer->outbox_entry);
    peer->has_left = true;
    if (peer->role == PROGRAM_WORKER) {
        remove_worker(scheduler, as_worker(peer));
    } else {
        claims_abandon(scheduler, CONTAINER_OF(peer, struct client, peer));
        list_move_back(&scheduler->leaving, &peer->away_entry);
    }
}

static void remove_client(struct scheduler *scheduler, struct client *client)
{
    map_each(alias, &client->aliases, struct alias)
        alias_remove(scheduler, alias);
    map_free(&client->aliases);
    map_free(&client->copies);
    scheduler->busy_clients -= client->unfinished_count > 0;
    monitor_on_client_removed(scheduler, client);
    followers_on_client_removed(scheduler, client);
    functions_remove(scheduler, client);
    kinds_abandon(client);
    bytes_free(&client->draft);
    peer_free(&client->peer);
}

/* Clients take turns, so that a small one does not wait behind a large one. */
void clients_clear_away(struct scheduler *scheduler, size_t budget)
{
    for (struct client *client;
         budget > 0 &&
         (client = list_first(&scheduler->leaving, struct client, peer.away_entry));) {
        for (; budget > 0 && !list_is_empty(&client->tasks); budget--)
            task_abandon(scheduler, list_first(&client->tasks, struct task, client_entry));
        if (list_is_empty(&client->tasks))
            remove_client(scheduler, client);
        else
            list_move_back(&scheduler->leaving, &client->peer.away_entry);
    }
}
