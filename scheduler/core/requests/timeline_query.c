/* The timeline has ids and monotonic times. The reply has names and dates. */
#include "scheduler/core/requests/timeline_query.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/monitor/timeline.h"

/* Returns NULL if the worker has left too long ago, or if `id` is 0. */
static const char *worker_name(const struct scheduler *scheduler, uint64_t id)
{
    const struct worker_stats *stats = map_get(&scheduler->monitor->workers, id);
    return stats ? stats->name : NULL;
}

static void encode_interval(struct bytes *out, const struct scheduler *scheduler,
                            const struct interval *interval)
{
    struct task_title title = task_title_of_interval(scheduler, interval);
    must(ENCODE(out, interval, .activity = interval->activity, .worker = interval->worker,
                .worker_name = worker_name(scheduler, interval->worker),
                .start = interval->start + scheduler->options.date_offset,
                .duration = interval->duration, .category = title.category, .task = title.text,
                .size = interval_size(interval),
                .source = worker_name(scheduler, interval_source(interval)),
                .is_cpu_task = interval->is_cpu_task));
}

void timeline_query_on_read_timeline(struct scheduler *scheduler, const struct client *client,
                                     const struct msg_read_timeline *request)
{
    struct reply_to to = reply_to(client, request->request);
    if (request->job && !job_for_request(scheduler, to, request->job))
        return;
    const struct timeline *timeline = &scheduler->monitor->timeline;
    struct timeline_filter filter = {.to = NEVER,
                                     .owner = request->job ? job_client_id(request->job) : 0};
    struct timeline_page page = timeline_read(timeline, &filter, request->cursor);

    struct bytes out = {0};
    uint64_t date_offset = scheduler->options.date_offset;
    must(ENCODE(&out, timeline_page, .cursor = page.next_cursor, .count = timeline->count,
                .started_at = scheduler->options.started_at + date_offset,
                .forgotten_until =
                    timeline->forgotten_until ? timeline->forgotten_until + date_offset : 0));
    vec_each(streak, &page.streaks)
        encode_interval(&out, scheduler, streak->longest);
    reply_messages(scheduler, to, &out);
    vec_free(&page.streaks);
}
