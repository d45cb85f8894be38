/* The answer may be of any size, so it is a series of messages that ends with `inspected`. */
#include "scheduler/core/requests/inspect.h"

#include "common/config/settings.h"
#include "common/text/text_stream.h"
#include "proto/messages/activity.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/host_survey.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/roster.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"

#include <stdio.h>

static void describe_links(const struct scheduler *scheduler, struct bytes *out,
                           const struct peer *from)
{
    map_each(report, &from->links, struct link_report) {
        const struct worker *to = worker_by_id(scheduler, report->to);
        if (to || report->to == 0)
            must(ENCODE(out, link_info, .from = from->name, .to = to ? to->peer.name : "scheduler",
                        .transport = report->transport, .detail = report->detail,
                        .is_slow = report->is_slow));
    }
}

static void describe_worker(const struct scheduler *scheduler, struct bytes *out,
                            const struct worker *worker, size_t host_index)
{
    char reason[512];
    FILE *stream = text_open(reason, sizeof reason);
    availability_explain(stream, worker);
    fclose(stream);

    const uint64_t *amounts = worker->stats->amounts;
    struct busy_times busy = worker_stats_busy_times(worker, scheduler->now);
    struct msg_worker_info info = {
        .name = worker->peer.name,
        .host = worker->host->name,
        .device = worker->device,
        .address = worker->address,
        .is_gpu = worker->is_gpu,
        .state = worker_state_name(worker),
        .reason = reason,
        .problem = worker->problem,
        .memory_limit = worker->memory_limit,
        .pool_bytes = worker->usage.pool_bytes,
        .quarantined_bytes = worker->usage.quarantined_bytes,
        .buffer_count = worker->replica_count,
        .buffer_bytes = worker->usage.buffer_bytes,
        .peak_bytes = worker->usage.peak_bytes,
        .host_bytes = worker->usage.host_bytes,
        .disk_bytes = worker->usage.disk_bytes,
        .task_count = roster_task_count_on(worker),
        .ended_count = amounts[ACTIVITY_SUCCEEDED] + amounts[ACTIVITY_FAILED],
        .busy_time = busy.device,
        .has_gpu_load = worker->gpu.has_load,
        .gpu_load = worker->gpu.load,
        .host_limit = worker->host_limit,
        .warning = worker->warning,
        .host_index = host_index,
        .cpu_task_count = worker->cpu_attempt_count,
        .cpu_busy_time = busy.cores,
        .cpus = host_survey_cpus_of(worker),
        .concurrency = WHOLE_SHARE / worker->default_share,
        .waiting_count = worker->waiter_count,
    };
    must(message_encode(out, MSG_worker_info, &info));
    if (worker->gpu.total_bytes > 0)
        must(message_encode(out, MSG_gpu_usage, &worker->gpu));
}

static void describe_name(struct alias *alias, void *out)
{
    must(ENCODE(out, name_info, .name = alias->name, .size = alias->buffer->size));
}

static void describe_actor(const struct msg_actor_info *actor, void *out)
{
    must(message_encode(out, MSG_actor_info, actor));
}

static void describe_group(const struct msg_group_info *group, void *out)
{
    must(message_encode(out, MSG_group_info, group));
}

void inspect_on_inspect(struct scheduler *scheduler, struct client *client,
                        const struct msg_inspect *request)
{
    struct bytes *out = peer_outbox(scheduler, &client->peer);
    struct host_survey survey = host_survey_take(scheduler);
    vec_each(host, &survey.hosts)
        must(message_encode(out, MSG_host_info, host));
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (worker_is_away(worker))
            continue;
        describe_worker(scheduler, out, worker, host_survey_index(&survey, worker));
        describe_links(scheduler, out, &worker->peer);
    }
    host_survey_free(&survey);
    map_each(peer, &scheduler->peers->by_id, struct peer)
        if (peer->role == PROGRAM_CLIENT)
            describe_links(scheduler, out, peer);
    names_each(scheduler, describe_name, out);
    roster_each_actor(scheduler, describe_actor, out);
    roster_each_group(scheduler, describe_group, out);
    must(ENCODE(out, inspected, .request = request->request,
                .task_count = roster_task_count(scheduler),
                .buffer_count = scheduler->tasks->buffers.count));
}
