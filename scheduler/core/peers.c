#include "scheduler/core/state.h"

static struct worker *as_worker(struct peer *peer)
{
    return peer && peer->role == PROGRAM_WORKER ? CONTAINER_OF(peer, struct worker, peer) : NULL;
}

struct worker *worker_by_id(const struct scheduler *scheduler, uint64_t id)
{
    struct worker *worker = as_worker(map_get(&scheduler->peers, id));
    return worker && !list_is_empty(&worker->entry) ? worker : NULL;
}

struct worker *worker_by_name(const struct scheduler *scheduler, const char *name)
{
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (strcmp(worker->peer.name, name) == 0)
            return worker;
    return NULL;
}

struct bytes *outbox_of(struct scheduler *scheduler, struct peer *peer)
{
    if (list_is_empty(&peer->outbox_entry))
        list_push_back(&scheduler->senders, &peer->outbox_entry);
    return &peer->outbox;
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

static struct peer *create_client(void)
{
    struct client *client = NEW(struct client);
    list_init(&client->tasks);
    list_init(&client->functions);
    return &client->peer;
}

static struct peer *create_worker(void)
{
    struct worker *worker = NEW(struct worker);
    list_init(&worker->entry);
    list_init(&worker->replicas);
    list_init(&worker->attempts);
    list_init(&worker->own_queue);
    list_init(&worker->near_queue);
    return &worker->peer;
}

bool peer_arrive(struct scheduler *scheduler, const struct scheduler_event *event,
                 struct error *err)
{
    if (event->role != PROGRAM_CLIENT && event->role != PROGRAM_WORKER)
        return fail(err, TREADLE_UNSUPPORTED, "only clients and workers can connect");

    struct peer *peer = event->role == PROGRAM_CLIENT ? create_client() : create_worker();
    *peer = (struct peer){.id = event->peer, .role = event->role};
    peer->name = must_copy_text(event->name);
    list_init(&peer->outbox_entry);
    list_init(&peer->away_entry);
    must(map_put(&scheduler->peers, peer->id, peer));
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
    if (namesake) /* it has been restarted, so there is no use in waiting for it */
        peer_remove(scheduler, &namesake->peer);

    worker->device = must_copy_text(join->device);
    worker->address = must_copy_text(join->address);
    worker->is_gpu = join->is_gpu;
    worker->memory_limit = join->memory_limit;
    list_push_back(&scheduler->workers, &worker->entry);
    return true;
}

/* ---- Going ---- */

void peer_disconnect(struct scheduler *scheduler, struct peer *peer)
{
    if (!list_is_empty(&peer->away_entry))
        return;
    const struct scheduler_options *options = &scheduler->options;
    peer->away_until =
        time_after(scheduler->now,
                   peer->role == PROGRAM_CLIENT ? options->client_grace : options->worker_grace);
    list_push_back(&scheduler->away, &peer->away_entry);
}

static void dismantle_worker(struct scheduler *scheduler, struct worker *worker)
{
    list_remove(&worker->entry);

    struct list orphans;
    list_init(&orphans);
    attempts_abandon(scheduler, worker, &orphans);
    list_append_all(&orphans, &worker->own_queue);
    list_append_all(&orphans, &worker->near_queue);
    replicas_lose(scheduler, worker);
    for (struct task *task; (task = list_pop(&orphans, struct task, queue_entry));) {
        task->state = TASK_WAITING;
        if (task->only_on == worker->peer.id)
            task_fail(scheduler, task, worker, TREADLE_LOST, "the only worker allowed has left");
        else
            placement_consider(scheduler, task);
    }

    map_free(&worker->functions);
    vec_free(&worker->drops);
    free(worker->device);
    free(worker->address);
}

void peer_remove(struct scheduler *scheduler, struct peer *peer)
{
    if (peer->role == PROGRAM_WORKER) {
        dismantle_worker(scheduler, as_worker(peer));
    } else {
        struct client *client = CONTAINER_OF(peer, struct client, peer);
        tasks_remove(scheduler, client);
        functions_remove(scheduler, client);
    }
    link_reports_remove(scheduler, peer);

    must(vec_push(&scheduler->ended_sessions, peer->id));
    map_remove(&scheduler->peers, peer->id);
    list_remove(&peer->outbox_entry);
    list_remove(&peer->away_entry);
    bytes_free(&peer->outbox);
    free(peer->name);
    free(peer); /* the start of its client or worker */
}
