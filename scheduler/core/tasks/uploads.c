/*
 * A put has no attempts and waits in no worker's queue. Its progress is its buffer's `origin`: the
 * replica on the worker that has been chosen.
 */
#include "scheduler/core/tasks/uploads.h"

#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/data/replicas.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/demands.h"

#include <assert.h>

struct uploads {
    struct list waiting; /* the tasks of puts that have no worker yet, oldest first */
};

struct uploads *uploads_create(void)
{
    struct uploads *uploads = NEW(struct uploads);
    list_init(&uploads->waiting);
    return uploads;
}

void uploads_destroy(struct uploads *uploads)
{
    assert(list_is_empty(&uploads->waiting));
    free(uploads);
}

/* ---- Placing ---- */

static void ask_for_upload(struct scheduler *scheduler, const struct task *task,
                           const struct worker *worker)
{
    SEND(scheduler, &task->client->peer, upload, .buffer = task->id, .holder = worker->peer.id,
         .address = worker->address);
}

static void start_upload(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    list_remove(&task->entry);
    struct replica *replica = replicas_add_incoming(task->outputs, worker);
    if (!task->was_placed) {
        ask_for_upload(scheduler, task, worker);
        return;
    }

    /*
     * The worker may be about to get the drop of an earlier upload. The client's offer comes by
     * another link, and must not overtake that, so it waits until the worker has echoed this.
     */
    replica->awaits_echo = true;
    updates_flush(worker);
    SEND(scheduler, &worker->peer, echo, .buffer = task->id);
}

static void wait_for_worker(struct scheduler *scheduler, struct task *task)
{
    if (!list_is_empty(&task->entry))
        return;
    list_push_back(&scheduler->uploads->waiting, &task->entry);
    if (task->was_placed) /* an `upload` with no holder stops the client from offering */
        SEND(scheduler, &task->client->peer, upload, .buffer = task->id);
    if (!task->task_class) { /* so that the client is told if there is no worker at all */
        task->task_class = task_class_for_device(task->client, TREADLE_ANY_DEVICE);
        demands_add(scheduler, task->task_class);
    }
}

/*
 * A restart would drop the uploads of a client whose arrival the journal lacks. So this asks for
 * that record to be written, and returns true until it has been.
 */
static bool wait_for_arrival_record(struct scheduler *scheduler, const struct client *client)
{
    const struct journal_log *log = scheduler->journal_log;
    if (journal_log_has_written(scheduler, client->arrival_entry) || log->problem)
        return false;
    if (client->arrival_entry > log->taken)
        journal_log_hurry(scheduler);
    return true;
}

/* `worker` is the one that the put names, or NULL. */
static void place_on_worker(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    const struct buffer *buffer = task->outputs;
    if (buffer->origin) { /* it was on its way when the scheduler restarted */
        ask_for_upload(scheduler, task, buffer->origin->worker);
        return;
    }
    if (wait_for_arrival_record(scheduler, task->client)) {
        wait_for_worker(scheduler, task);
        return;
    }
    if (!worker)
        worker = replication_choose_worker(scheduler, buffer);
    if (worker)
        start_upload(scheduler, task, worker);
    else
        wait_for_worker(scheduler, task);
}

void uploads_place(struct scheduler *scheduler, struct task *task)
{
    assert(task->put);
    bool is_running = scheduler->phase == PHASE_RUNNING;
    const char *name = is_running ? task->put->worker_name : NULL;
    struct worker *worker = name ? worker_by_name(scheduler, name) : NULL;
    if (name && !worker)
        fail_task(scheduler, task, NULL, TREADLE_NOT_FOUND, "no worker is named '%s'", name);
    else if (buffer_is_inline(task->outputs))
        completion_succeed(scheduler, task);
    else if (is_running)
        place_on_worker(scheduler, task, worker);
}

void uploads_run(struct scheduler *scheduler)
{
    list_each(task, &scheduler->uploads->waiting, struct task, entry) {
        uploads_place(scheduler, task);
        bool still_waits = task->state != TASK_ENDED && !task->outputs->origin;
        if (still_waits)
            break;
    }
}

void uploads_on_worker_lost(struct scheduler *scheduler, struct task *task,
                            const struct worker *worker)
{
    assert(task->put);
    task->was_placed = true;
    if (task->put->worker_name)
        fail_task(scheduler, task, worker, TREADLE_LOST, "the worker left meanwhile");
    else if (task->state != TASK_ENDED)
        uploads_place(scheduler, task);
}

/* ---- Messages ---- */

bool uploads_on_put(struct scheduler *scheduler, struct client *client,
                    const struct msg_put *message, struct error *err)
{
    if (!buffer_check_description(message->size, message->layout, message->value, err))
        return false;
    if (!client_use_ids(client, message->buffer, 1, err))
        return false;

    struct task *task = task_create(scheduler, client, message->buffer, 1);
    task_make_put(task, (struct span){message->worker, strlen(message->worker)});
    task->put->replica_count = min_u64(message->replicas, REPLICA_LIMIT);
    task->put->is_in_call = !task->put->worker_name;
    task->put->lacks_copy = message->lacks_copy;
    buffer_describe(task->outputs, message->size, message->layout, message->value);
    if (message->has_copy)
        client_copies_add(task);

    fail_task_if_unrecorded(scheduler, task);
    if (task->state != TASK_ENDED)
        uploads_place(scheduler, task);
    return true;
}

void uploads_on_fetched(struct scheduler *scheduler, struct client *client,
                        const struct msg_fetched *report)
{
    const struct buffer *buffer = buffer_by_id(scheduler, report->buffer);
    if (buffer && buffer->task->client == client && buffer->task->put)
        fail_task(scheduler, buffer->task, NULL, message_failure_status(report->status), "%s",
                  report->message);
}

void uploads_on_discard_copy(struct scheduler *scheduler, struct client *client,
                             const struct msg_discard_copy *message)
{
    struct task *task = client_copies_give_up(client, message->buffer);
    /* The copy may have been asked for meanwhile, in which case the put is open again. */
    if (task && scheduler->phase == PHASE_RUNNING)
        fail_task(scheduler, task, NULL, TREADLE_LOST, "its client had no room for a copy of it");
}

void uploads_on_echo(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_echo *echo)
{
    const struct buffer *buffer = buffer_by_id(scheduler, echo->buffer);
    struct replica *replica = buffer ? replica_on(buffer, worker) : NULL;
    if (replica && replica->awaits_echo && buffer->task->state != TASK_ENDED) {
        replica->awaits_echo = false;
        ask_for_upload(scheduler, buffer->task, worker);
    }
}
