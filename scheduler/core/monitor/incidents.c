/* Failures that are alike count as one incident, so that a flood of them does not hide the rest. */
#include "scheduler/core/monitor/incidents.h"

#include "common/text/units.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/task_title.h"

enum {
    INCIDENT_LIMIT = 50
};

static void free_incident(struct monitor *monitor, struct incident *incident)
{
    list_remove(&incident->entry);
    monitor->incident_count--;
    free(incident->owner);
    free(incident->category);
    free(incident->task);
    free(incident->worker);
    free(incident->message);
    free(incident);
}

void incidents_free_all(struct monitor *monitor)
{
    list_each(incident, &monitor->incidents, struct incident, entry)
        free_incident(monitor, incident);
}

static bool are_alike(const struct incident *a, const struct incident *b)
{
    if (a->kind != b->kind || a->kind == INCIDENT_WORKER_LOST || a->job != b->job)
        return false;
    return strcmp(a->message, b->message) == 0 && strcmp(a->category, b->category) == 0 &&
           strcmp(a->owner, b->owner) == 0;
}

/* It takes over the texts in `contents`. */
static void add_incident(struct scheduler *scheduler, struct incident contents)
{
    struct monitor *monitor = scheduler->monitor;
    struct incident *incident = NEW(struct incident);
    *incident = contents;
    incident->time = scheduler->now;
    incident->count = 1;
    list_each(earlier, &monitor->incidents, struct incident, entry) {
        if (are_alike(earlier, incident)) {
            incident->count += earlier->count;
            free_incident(monitor, earlier);
        }
    }

    list_push_back(&monitor->incidents, &incident->entry);
    monitor->incident_count++;
    if (monitor->incident_count > INCIDENT_LIMIT)
        free_incident(monitor, list_first(&monitor->incidents, struct incident, entry));
}

static void add_task_incident(struct scheduler *scheduler, enum incident_kind kind,
                              const struct task *task, const struct worker *worker,
                              const char *message)
{
    const struct client *client = task->client;
    if (!client || scheduler->phase == PHASE_REPLAYING)
        return;
    struct task_title title = task_title(scheduler, task->id, task_label(task));
    struct incident incident = {
        .kind = kind,
        .job = client->job ? client->job->number : 0,
        .owner = must_copy_text(client->peer.name),
        .category = must_copy_text(title.category),
        .task = must_copy_text(title.text),
        .worker = must_copy_text(worker ? worker->peer.name : ""),
        .message = must_copy_text(message),
    };
    add_incident(scheduler, incident);
}

void incidents_add_failure(struct scheduler *scheduler, const struct task *task,
                           const struct worker *worker, const char *message)
{
    add_task_incident(scheduler, INCIDENT_TASK_FAILED, task, worker, message);
}

void incidents_add_retry(struct scheduler *scheduler, const struct task *task,
                         const struct worker *worker, const char *message)
{
    add_task_incident(scheduler, INCIDENT_TASK_RETRIED, task, worker, message);
}

void incidents_add_loss(struct scheduler *scheduler, const struct worker *worker)
{
    size_t count = worker->attempt_count;
    struct incident incident = {
        .kind = INCIDENT_WORKER_LOST,
        .owner = must_copy_text(""),
        .category = must_copy_text(""),
        .task = must_copy_text(""),
        .worker = must_copy_text(worker->peer.name),
        .message = must_format("it had %zu task%s, and %s of buffers", count, count == 1 ? "" : "s",
                               format_size(worker->stored_bytes).text),
    };
    add_incident(scheduler, incident);
}
