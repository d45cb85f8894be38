/*
 * The latest failures. Those that are alike count as one, so that a flood does not hide the rest.
 */
#include "common/text/units.h"
#include "scheduler/monitor/records.h"

enum {
    INCIDENT_LIMIT = 50
};

static void incident_free(struct monitor *monitor, struct incident *incident)
{
    list_remove(&incident->entry);
    monitor->incident_count--;
    free(incident->owner);
    free(incident->group);
    free(incident->task);
    free(incident->worker);
    free(incident->message);
    free(incident);
}

void incidents_free(struct monitor *monitor)
{
    list_each(incident, &monitor->incidents, struct incident, entry)
        incident_free(monitor, incident);
}

static bool are_alike(const struct incident *a, const struct incident *b)
{
    return a->kind == b->kind && a->kind != WORKER_WAS_LOST && a->job == b->job &&
           strcmp(a->message, b->message) == 0 && strcmp(a->group, b->group) == 0 &&
           strcmp(a->owner, b->owner) == 0;
}

/* Takes over the texts. */
static void add(struct scheduler *scheduler, struct incident news)
{
    struct monitor *monitor = scheduler->monitor;
    news.time = scheduler->now;
    news.count = 1;
    list_each(earlier, &monitor->incidents, struct incident, entry) {
        if (are_alike(earlier, &news)) {
            news.count += earlier->count;
            incident_free(monitor, earlier);
        }
    }
    struct incident *incident = NEW(struct incident);
    *incident = news;
    list_push_back(&monitor->incidents, &incident->entry);
    if (++monitor->incident_count > INCIDENT_LIMIT)
        incident_free(monitor, list_first(&monitor->incidents, struct incident, entry));
}

void monitor_on_failure(struct scheduler *scheduler, const struct task *task,
                        const struct worker *worker, const char *message, bool is_retried)
{
    const struct client *client = task->client;
    if (!client || scheduler->phase == PHASE_REPLAYING)
        return;
    struct task_title title = task_title(scheduler, task->id, caption_of(task));
    add(scheduler, (struct incident){
                       .kind = is_retried ? TASK_IS_RETRIED : TASK_HAS_FAILED,
                       .job = client->job ? client->job->number : 0,
                       .owner = must_copy_text(client->peer.name),
                       .group = must_copy_text(title.group),
                       .task = must_copy_text(title.text),
                       .worker = must_copy_text(worker ? worker->peer.name : ""),
                       .message = must_copy_text(message),
                   });
}

void incident_add_loss(struct scheduler *scheduler, const struct worker *worker)
{
    size_t count = worker->attempt_count;
    add(scheduler,
        (struct incident){
            .kind = WORKER_WAS_LOST,
            .owner = must_copy_text(""),
            .group = must_copy_text(""),
            .task = must_copy_text(""),
            .worker = must_copy_text(worker->peer.name),
            .message = must_format("it had %zu task%s, and %s of buffers", count,
                                   count == 1 ? "" : "s", format_size(worker->stored_bytes).text),
        });
}
