/* The table of workers, in which they are found by id or by name. */
#include "scheduler/core/model/worker.h"

#include <assert.h>
#include <search.h>

struct worker_table *worker_table_create(void)
{
    struct worker_table *workers = NEW(struct worker_table);
    list_init(&workers->joined);
    list_init(&workers->woken);
    list_init(&workers->victims);
    list_init(&workers->notified_hosts);
    workers->smallest_limit = UINT64_MAX;
    return workers;
}

void worker_table_destroy(struct worker_table *workers)
{
    assert(workers->count == 0 && !workers->hosts.by_name);
    free(workers);
}

struct worker *worker_create(struct scheduler *scheduler, uint64_t id, const char *name)
{
    struct worker *worker = NEW(struct worker);
    peer_init(scheduler, &worker->peer, id, PROGRAM_WORKER, name);
    list_init(&worker->entry);
    list_init(&worker->queues);
    list_init(&worker->loose_queues);
    list_init(&worker->lanes);
    list_init(&worker->replicas);
    list_init(&worker->attempts);
    list_init(&worker->aside);
    list_init(&worker->movable);
    list_init(&worker->availability.entry);
    list_init(&worker->availability.doubted_entry);
    list_init(&worker->woken_entry);
    list_init(&worker->victim_entry);
    list_init(&worker->rotation_entry);
    host_member_init(&worker->member);
    worker->problem = must_copy_text("");
    return worker;
}

/* The tree holds the workers' peers, which keeps the key of a search small. */
static int compare_names(const void *left, const void *right)
{
    const struct peer *a = left, *b = right;
    return strcmp(a->name, b->name);
}

/* In a message, a share of 0 stands for the whole worker. */
static uint64_t read_default_share(uint64_t share)
{
    share %= WHOLE_SHARE;
    return share ? max_u64(share, WHOLE_SHARE / CONCURRENCY_LIMIT) : WHOLE_SHARE;
}

static void note_limits(struct worker_table *workers, const struct worker *worker)
{
    workers->smallest_limit = min_u64(workers->smallest_limit, worker->task_limit);
    workers->largest_limit = max_u64(workers->largest_limit, worker->task_limit);
    if (worker->is_gpu && !worker->runs_cpu_tasks)
        return;
    uint64_t cpu_limit = worker->is_gpu ? worker->host_limit : worker->task_limit;
    workers->smallest_limit = min_u64(workers->smallest_limit, cpu_limit);
    workers->largest_cpu_limit = max_u64(workers->largest_cpu_limit, cpu_limit);
}

void worker_mark_joined(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_join *join)
{
    struct worker_table *workers = scheduler->workers;
    assert(!worker_by_name(scheduler, worker->peer.name));
    worker->host = host_add_member(&workers->hosts, &worker->member, join);
    worker->device = must_copy_text(join->device);
    worker->device_id = must_copy_text(join->device_id);
    worker->address = must_copy_text(join->address);
    worker->is_gpu = join->is_gpu;
    worker->runs_cpu_tasks = join->is_gpu && join->cpus > 0 && join->host_limit > 0;
    worker->memory_limit = join->memory_limit;
    worker->task_limit = max_u64(join->task_limit, join->memory_limit);
    worker->host_object_limit = join->is_gpu ? join->host_limit : 0;
    worker->host_limit = join->host_limit;
    worker->warning = must_copy_text(join->warning);
    worker->default_share = read_default_share(join->default_share);
    neighbours_read(&worker->neighbours, join);

    note_limits(workers, worker);
    workers->count++;
    list_push_back(&workers->joined, &worker->entry);
    must(tsearch(&worker->peer, &workers->by_name, compare_names) != NULL);
}

void worker_unlist(struct scheduler *scheduler, struct worker *worker)
{
    if (worker_has_joined(worker)) {
        tdelete(&worker->peer, &scheduler->workers->by_name, compare_names);
        scheduler->workers->count--;
    }
    list_remove(&worker->entry);
    list_remove(&worker->woken_entry);
    list_remove(&worker->victim_entry);
    list_remove(&worker->rotation_entry);
}

void worker_destroy(struct scheduler *scheduler, struct worker *worker)
{
    assert(worker->attempt_count == 0 && worker->backlog == 0 && worker->replica_count == 0);
    assert(list_is_empty(&worker->victim_entry) && list_is_empty(&worker->woken_entry));
    if (worker->host)
        host_remove_member(&scheduler->workers->hosts, worker->host, &worker->member);
    map_free(&worker->queues_by_key);
    map_free(&worker->functions);
    map_each(count, &worker->code_uses, size_t)
        free(count);
    map_free(&worker->code_uses);
    map_free(&worker->copies);
    resources_free(&worker->resources);
    neighbours_free(&worker->neighbours);
    vec_free(&worker->drops);
    vec_free(&worker->forecasts);
    free(worker->device);
    free(worker->device_id);
    free(worker->address);
    free(worker->warning);
    free(worker->problem);
    peer_free(&worker->peer);
    free(worker);
}

struct worker *worker_by_id(const struct scheduler *scheduler, uint64_t id)
{
    struct worker *worker = worker_of_peer(peer_by_id(scheduler, id));
    return worker && worker_has_joined(worker) ? worker : NULL;
}

struct worker *worker_by_name(const struct scheduler *scheduler, const char *name)
{
    struct peer key = {.name = (char *)name};
    struct peer **found = tfind(&key, &scheduler->workers->by_name, compare_names);
    return found ? worker_of_peer(*found) : NULL;
}

const char *worker_state_name(const struct worker *worker)
{
    if (worker_is_away(worker))
        return "disconnected";
    if (worker_is_available(worker))
        return "ready";
    return worker->availability.is_draining ? "draining" : "paused";
}
