/*
 * Builds a treadle_cluster. Its records and strings come from one arena, so they are freed
 * together. An allocation that fails only sets a flag, which is checked after each message.
 */
#include "client/lib/calls/cluster_snapshot.h"

#include "proto/codec/message.h"

#include <msgpack.h>

struct cluster_snapshot {
    treadle_cluster cluster; /* the part that the program sees */
    VEC(const treadle_host_info *) hosts;
    VEC(const treadle_worker_info *) workers;
    VEC(const treadle_link_info *) links;
    VEC(const treadle_name_info *) names;
    VEC(const treadle_actor_info *) actors;
    VEC(const treadle_group_info *) groups;
    treadle_worker_info *last_worker; /* or NULL */
    msgpack_zone arena;
    bool is_out_of_memory;
};

static void *copy_to_arena(struct cluster_snapshot *snapshot, const void *data, size_t size)
{
    void *copy = msgpack_zone_malloc(&snapshot->arena, round_up(size, sizeof(uint64_t)));
    if (!copy) {
        snapshot->is_out_of_memory = true;
        return NULL;
    }
    return memcpy(copy, data, size);
}

static const char *copy_text(struct cluster_snapshot *snapshot, const char *text)
{
    return copy_to_arena(snapshot, text, strlen(text) + 1);
}

static void add_host(struct cluster_snapshot *snapshot, const struct msg_host_info *host)
{
    treadle_host_info info = {
        .struct_size = sizeof info,
        .name = copy_text(snapshot, host->name),
        .allocation = copy_text(snapshot, host->allocation),
        .worker_count = host->worker_count,
        .cpus = host->cpus,
        .held_cpus = host->held_cpus,
        .memory = host->memory,
        .held_memory = host->held_memory,
        .disk_limit = host->disk_limit,
        .disk_bytes = host->disk_bytes,
    };
    if (!vec_push(&snapshot->hosts, copy_to_arena(snapshot, &info, sizeof info)))
        snapshot->is_out_of_memory = true;
}

static void add_worker(struct cluster_snapshot *snapshot, const struct msg_worker_info *worker)
{
    treadle_worker_info info = {
        .struct_size = sizeof info,
        .name = copy_text(snapshot, worker->name),
        .device = copy_text(snapshot, worker->device),
        .address = copy_text(snapshot, worker->address),
        .is_gpu = worker->is_gpu,
        .memory_limit = worker->memory_limit,
        .pool_bytes = worker->pool_bytes,
        .quarantined_bytes = worker->quarantined_bytes,
        .buffer_count = worker->buffer_count,
        .buffer_bytes = worker->buffer_bytes,
        .task_count = worker->task_count,
        .peak_bytes = worker->peak_bytes,
        .host_bytes = worker->host_bytes,
        .disk_bytes = worker->disk_bytes,
        .problem = copy_text(snapshot, worker->problem),
        .host = copy_text(snapshot, worker->host),
        .state = copy_text(snapshot, worker->state),
        .reason = copy_text(snapshot, worker->reason),
        .ended_count = worker->ended_count,
        .busy_ns = worker->busy_time,
        .gpu_load = worker->has_gpu_load ? (int)worker->gpu_load : -1,
        .host_limit = worker->host_limit,
        .warning = copy_text(snapshot, worker->warning),
        .host_info = snapshot->hosts.items[worker->host_index],
        .cpus = worker->cpus,
        .concurrency = worker->concurrency,
        .cpu_task_count = worker->cpu_task_count,
        .cpu_busy_ns = worker->cpu_busy_time,
        .waiting_count = worker->waiting_count,
    };
    snapshot->last_worker = copy_to_arena(snapshot, &info, sizeof info);
    if (!vec_push(&snapshot->workers, snapshot->last_worker))
        snapshot->is_out_of_memory = true;
}

static void add_gpu_memory(struct cluster_snapshot *snapshot, const struct msg_gpu_usage *usage)
{
    treadle_gpu_memory memory = {
        .struct_size = sizeof memory,
        .total_bytes = usage->total_bytes,
        .free_bytes = usage->free_bytes,
        .pool_bytes = usage->pool_bytes,
        .is_attributed = usage->is_attributed,
        .context_bytes = usage->context_bytes,
        .executor_bytes = usage->executor_bytes,
        .other_bytes = usage->other_bytes,
        .unattributed_bytes = usage->unattributed_bytes,
    };
    snapshot->last_worker->gpu_memory = copy_to_arena(snapshot, &memory, sizeof memory);
}

static void add_link(struct cluster_snapshot *snapshot, const struct msg_link_info *link)
{
    treadle_link_info info = {
        .struct_size = sizeof info,
        .from = copy_text(snapshot, link->from),
        .to = copy_text(snapshot, link->to),
        .transport = copy_text(snapshot, link->transport),
        .detail = copy_text(snapshot, link->detail),
        .is_slow = link->is_slow,
    };
    if (!vec_push(&snapshot->links, copy_to_arena(snapshot, &info, sizeof info)))
        snapshot->is_out_of_memory = true;
}

static void add_name(struct cluster_snapshot *snapshot, const struct msg_name_info *name)
{
    treadle_name_info info = {
        .struct_size = sizeof info,
        .name = copy_text(snapshot, name->name),
        .size = name->size,
    };
    if (!vec_push(&snapshot->names, copy_to_arena(snapshot, &info, sizeof info)))
        snapshot->is_out_of_memory = true;
}

static void add_actor(struct cluster_snapshot *snapshot, const struct msg_actor_info *actor)
{
    treadle_actor_info info = {
        .struct_size = sizeof info,
        .id = actor->actor,
        .name = copy_text(snapshot, actor->name),
        .published_as = copy_text(snapshot, actor->published_as),
        .state = copy_text(snapshot, actor->state),
        .cause = copy_text(snapshot, actor->cause),
        .worker = copy_text(snapshot, actor->worker),
        .call_count = actor->call_count,
        .restarts_left = actor->restarts_left,
        .is_generator = actor->is_generator,
        .if_drained = copy_text(snapshot, actor->if_drained),
    };
    if (!vec_push(&snapshot->actors, copy_to_arena(snapshot, &info, sizeof info)))
        snapshot->is_out_of_memory = true;
}

static void add_group(struct cluster_snapshot *snapshot, const struct msg_group_info *group)
{
    size_t count = group->workers.count;
    const char **workers =
        count ? copy_to_arena(snapshot, group->workers.items, count * sizeof *workers) : NULL;
    for (size_t i = 0; workers && i < count; i++)
        workers[i] = copy_text(snapshot, workers[i]);

    treadle_group_info info = {
        .struct_size = sizeof info,
        .id = group->group,
        .name = copy_text(snapshot, group->name),
        .state = copy_text(snapshot, group->state),
        .ranks = group->ranks,
        .worker_count = count,
        .workers = workers,
    };
    if (!vec_push(&snapshot->groups, copy_to_arena(snapshot, &info, sizeof info)))
        snapshot->is_out_of_memory = true;
}

static void complete_cluster(struct cluster_snapshot *snapshot, const struct msg_inspected *totals)
{
    snapshot->cluster = (treadle_cluster){
        .struct_size = sizeof(treadle_cluster),
        .worker_count = snapshot->workers.count,
        .workers = snapshot->workers.items,
        .link_count = snapshot->links.count,
        .links = snapshot->links.items,
        .task_count = totals->task_count,
        .buffer_count = totals->buffer_count,
        .name_count = snapshot->names.count,
        .names = snapshot->names.items,
        .host_count = snapshot->hosts.count,
        .hosts = snapshot->hosts.items,
        .actor_count = snapshot->actors.count,
        .actors = snapshot->actors.items,
        .group_count = snapshot->groups.count,
        .groups = snapshot->groups.items,
    };
}

static bool add_message(void *context, const struct message *message, struct error *err)
{
    struct cluster_snapshot *snapshot = context;
    switch (message->type) {
    case MSG_host_info:
        add_host(snapshot, &message->host_info);
        break;
    case MSG_worker_info:
        if (message->worker_info.host_index >= snapshot->hosts.count)
            return message_unexpected(message, err);
        add_worker(snapshot, &message->worker_info);
        break;
    case MSG_gpu_usage:
        if (!snapshot->last_worker)
            return message_unexpected(message, err);
        add_gpu_memory(snapshot, &message->gpu_usage);
        break;
    case MSG_link_info:
        add_link(snapshot, &message->link_info);
        break;
    case MSG_name_info:
        add_name(snapshot, &message->name_info);
        break;
    case MSG_actor_info:
        add_actor(snapshot, &message->actor_info);
        break;
    case MSG_group_info:
        add_group(snapshot, &message->group_info);
        break;
    case MSG_inspected:
        complete_cluster(snapshot, &message->inspected);
        break;
    default:
        return message_unexpected(message, err);
    }
    return !snapshot->is_out_of_memory || fail_memory(err);
}

bool cluster_snapshot_decode(struct span answer, treadle_cluster **cluster, struct error *err)
{
    struct cluster_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot || !msgpack_zone_init(&snapshot->arena, MSGPACK_ZONE_CHUNK_SIZE)) {
        free(snapshot);
        return fail_memory(err);
    }

    struct decoder decoder = {0};
    bool ok = message_each(&decoder, answer, add_message, snapshot, err);
    decoder_free(&decoder);
    if (!ok) {
        treadle_cluster_free(&snapshot->cluster);
        return false;
    }
    *cluster = &snapshot->cluster;
    return true;
}

void treadle_cluster_free(treadle_cluster *cluster)
{
    if (!cluster)
        return;
    struct cluster_snapshot *snapshot = CONTAINER_OF(cluster, struct cluster_snapshot, cluster);
    vec_free(&snapshot->hosts);
    vec_free(&snapshot->workers);
    vec_free(&snapshot->links);
    vec_free(&snapshot->names);
    vec_free(&snapshot->actors);
    vec_free(&snapshot->groups);
    msgpack_zone_destroy(&snapshot->arena);
    free(snapshot);
}
