#include "client/lib/client.h"

#include <msgpack.h>

/* How often the scheduler is asked again while workers are missing. */
#define POLL_INTERVAL (10 * MILLISECOND)

struct snapshot {
    treadle_cluster cluster;
    VEC(const treadle_worker_info *) workers;
    VEC(const treadle_link_info *) links;
    VEC(const treadle_name_info *) names;
    msgpack_zone zone; /* holds the records and their text */
    bool out_of_memory;
};

static const void *keep(struct snapshot *snapshot, const void *data, size_t size)
{
    void *copy = msgpack_zone_malloc(&snapshot->zone, round_up(size, sizeof(uint64_t)));
    snapshot->out_of_memory |= !copy;
    return copy ? memcpy(copy, data, size) : NULL;
}

static const char *keep_text(struct snapshot *snapshot, const char *text)
{
    return keep(snapshot, text, strlen(text) + 1);
}

static bool add_worker(struct snapshot *snapshot, const struct msg_worker_info *worker)
{
    treadle_worker_info info = {
        .struct_size = sizeof info,
        .name = keep_text(snapshot, worker->name),
        .device = keep_text(snapshot, worker->device),
        .address = keep_text(snapshot, worker->address),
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
        .problem = keep_text(snapshot, worker->problem),
        .host = keep_text(snapshot, worker->host),
        .state = keep_text(snapshot, worker->state),
        .reason = keep_text(snapshot, worker->reason),
        .ended_count = worker->ended_count,
        .busy_ns = worker->busy_time,
        .gpu_load = worker->has_gpu_load ? (int)worker->gpu_load : -1,
    };
    return vec_push(&snapshot->workers, keep(snapshot, &info, sizeof info));
}

static bool add_link(struct snapshot *snapshot, const struct msg_link_info *link)
{
    treadle_link_info info = {
        .struct_size = sizeof info,
        .from = keep_text(snapshot, link->from),
        .to = keep_text(snapshot, link->to),
        .transport = keep_text(snapshot, link->transport),
        .detail = keep_text(snapshot, link->detail),
        .is_slow = link->is_slow,
    };
    return vec_push(&snapshot->links, keep(snapshot, &info, sizeof info));
}

static bool add_name(struct snapshot *snapshot, const struct msg_name_info *name)
{
    treadle_name_info info = {sizeof info, keep_text(snapshot, name->name), name->size};
    return vec_push(&snapshot->names, keep(snapshot, &info, sizeof info));
}

static bool add(void *context, const struct message *message, struct error *err)
{
    struct snapshot *snapshot = context;
    if (message->type == MSG_worker_info)
        snapshot->out_of_memory |= !add_worker(snapshot, &message->worker_info);
    else if (message->type == MSG_link_info)
        snapshot->out_of_memory |= !add_link(snapshot, &message->link_info);
    else if (message->type == MSG_name_info)
        snapshot->out_of_memory |= !add_name(snapshot, &message->name_info);
    else
        snapshot->cluster = TREADLE_STRUCT(
            treadle_cluster, .worker_count = snapshot->workers.count,
            .workers = snapshot->workers.items, .link_count = snapshot->links.count,
            .links = snapshot->links.items, .task_count = message->inspected.task_count,
            .buffer_count = message->inspected.buffer_count, .name_count = snapshot->names.count,
            .names = snapshot->names.items);
    return !snapshot->out_of_memory || fail_memory(err);
}

void treadle_cluster_free(treadle_cluster *cluster)
{
    if (!cluster)
        return;
    struct snapshot *snapshot = CONTAINER_OF(cluster, struct snapshot, cluster);
    vec_free(&snapshot->workers);
    vec_free(&snapshot->links);
    vec_free(&snapshot->names);
    msgpack_zone_destroy(&snapshot->zone);
    free(snapshot);
}

static bool decode(struct span report, treadle_cluster **out, struct error *err)
{
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot || !msgpack_zone_init(&snapshot->zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        free(snapshot);
        return fail_memory(err);
    }
    struct decoder decoder = {0};
    bool ok = message_each(&decoder, report, add, snapshot, err);
    decoder_free(&decoder);
    if (ok)
        *out = &snapshot->cluster;
    else
        treadle_cluster_free(&snapshot->cluster);
    return ok;
}

/* With the lock. An answer to a later request, of another thread's, does just as well. */
static bool ask(treadle_client *client, uint64_t deadline, treadle_cluster **out, struct error *err)
{
    uint64_t request = ++client->last_inspection;
    if (!ENCODE(&client->outbox, inspect, .request = request))
        return fail_memory(err);
    io_wake(client);
    deadline = max_u64(deadline, deadline_in(SHORTEST_ROUND_TRIP));
    while (client->last_reported < request) {
        if (!check_session(client, err))
            return false;
        if (!await_change(client, deadline))
            return fail(err, TREADLE_TIMEOUT, "the scheduler has not answered in time");
    }
    return decode(bytes_span(&client->report), out, err);
}

static bool await_workers(treadle_client *client, size_t min_workers, uint64_t deadline,
                          treadle_cluster **out, struct error *err)
{
    while (ask(client, deadline, out, err)) {
        size_t joined = (*out)->worker_count;
        if (joined >= min_workers)
            return true;
        treadle_cluster_free(*out);
        *out = NULL;
        if (uv_hrtime() >= deadline)
            return fail(err, TREADLE_TIMEOUT, "only %zu of %zu workers have joined", joined,
                        min_workers);
        uint64_t next = min_u64(deadline, deadline_in(POLL_INTERVAL));
        while (await_change(client, next))
            continue;
    }
    return false;
}

treadle_status treadle_inspect(treadle_client *client, size_t min_workers, int64_t timeout_ms,
                               treadle_cluster **cluster)
{
    struct error err;
    bool ok = check_client(client, &err) && require(cluster, "the place for the snapshot", &err);
    if (ok) {
        *cluster = NULL;
        lock(client);
        ok = await_workers(client, min_workers, deadline_of(timeout_ms), cluster, &err);
        unlock(client);
    }
    return status_of(ok, &err);
}
