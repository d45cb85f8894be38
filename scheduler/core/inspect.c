#include "scheduler/core/internal.h"
#include "scheduler/monitor/monitor.h"

static void copy_text(char *to, size_t capacity, const char *from)
{
    *(char *)mempcpy(to, from, strnlen(from, capacity - 1)) = '\0';
}

void link_report_add(struct scheduler *scheduler, struct peer *peer,
                     const struct msg_linked *linked)
{
    struct worker *other = worker_by_id(scheduler, linked->peer);
    if (other) /* the last link between the two may have been dialled from there */
        free(map_remove(&other->peer.links, peer->id));

    struct link_report *report = NEW(struct link_report);
    report->to = linked->peer;
    report->is_slow = linked->is_slow;
    copy_text(report->transport, sizeof report->transport, linked->transport);
    copy_text(report->detail, sizeof report->detail, linked->detail);
    free(map_remove(&peer->links, linked->peer));
    must(map_put(&peer->links, linked->peer, report));
}

void link_reports_remove(struct scheduler *scheduler, struct peer *peer)
{
    map_each(report, &peer->links, struct link_report)
        free(report);
    map_free(&peer->links);
    if (peer->role == PROGRAM_WORKER) /* nobody dials a client */
        map_each(other, &scheduler->peers, struct peer)
            free(map_remove(&other->links, peer->id));
}

static void describe_links(struct scheduler *scheduler, struct client *client,
                           const struct peer *from)
{
    map_each(report, &from->links, struct link_report) {
        const struct worker *to = worker_by_id(scheduler, report->to);
        if (to || report->to == 0)
            SEND(scheduler, &client->peer, link_info, .from = from->name,
                 .to = to ? to->peer.name : "scheduler", .transport = report->transport,
                 .detail = report->detail, .is_slow = report->is_slow);
    }
}

const char *worker_state(const struct worker *worker)
{
    return is_away(worker)                    ? "disconnected"
           : is_available(worker)             ? "ready"
           : worker->availability.is_draining ? "draining"
                                              : "paused";
}

void inspect(struct scheduler *scheduler, struct client *client, uint64_t request)
{
    list_each(worker, &scheduler->workers, struct worker, entry) {
        if (is_away(worker))
            continue;
        char reason[512];
        FILE *out = text_open(reason, sizeof reason);
        availability_explain(out, worker);
        fclose(out);
        struct msg_worker_info info = {.name = worker->peer.name,
                                       .device = worker->device,
                                       .address = worker->address,
                                       .is_gpu = worker->is_gpu,
                                       .memory_limit = worker->memory_limit,
                                       .pool_bytes = worker->usage.pool_bytes,
                                       .quarantined_bytes = worker->usage.quarantined_bytes,
                                       .buffer_count = worker->replica_count,
                                       .buffer_bytes = worker->usage.buffer_bytes,
                                       .task_count = worker->attempt_count,
                                       .peak_bytes = worker->usage.peak_bytes,
                                       .host_bytes = worker->usage.host_bytes,
                                       .disk_bytes = worker->usage.disk_bytes,
                                       .problem = worker->problem,
                                       .host = worker->host,
                                       .state = worker_state(worker),
                                       .reason = reason};
        monitor_describe(scheduler, worker, &info);
        must(message_encode(outbox_of(scheduler, &client->peer), MSG_worker_info, &info));
        describe_links(scheduler, client, &worker->peer);
    }
    map_each(peer, &scheduler->peers, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            describe_links(scheduler, client, peer);
    names_describe(scheduler, client);
    SEND(scheduler, &client->peer, inspected, .request = request,
         .task_count = scheduler->unfinished_count, .buffer_count = scheduler->buffers.count);
}
