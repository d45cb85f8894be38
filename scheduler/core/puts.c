/*
 * A put is a task with no function, which its client runs by uploading. It can be run again, as
 * part of the lineage, for as long as the client has the data: during the call, or in a copy that
 * the client keeps until it is told to discard it.
 */
#include "scheduler/core/internal.h"

bool put_add(struct scheduler *scheduler, struct client *client, const struct msg_put *message,
             struct error *err)
{
    if (!buffer_check_description(message->size, message->layout, message->value, err) ||
        !client_claim_ids(client, message->buffer, 1, err))
        return false;

    struct task *put = task_create(scheduler, client, message->buffer, 1);
    const char *name = message->worker;
    put->replicas = min_u64(message->replicas, REPLICA_LIMIT);
    put->args = must_copy((struct span){name, *name ? strlen(name) + 1 : 0});
    put->is_being_put = !*name;
    put->lacks_copy = message->lacks_copy;
    buffer_describe(put->outputs, message->size, message->layout, message->value);
    if (message->has_copy)
        put_note_copy(put);
    task_refuse_if_unrecorded(scheduler, put);
    if (put->state != TASK_ENDED)
        put_place(scheduler, put);
    return true;
}

/* ---- Uploading ---- */

/* With no worker, it tells the client to stop offering. */
static void ask_for_upload(struct scheduler *scheduler, const struct task *put,
                           const struct worker *worker)
{
    SEND(scheduler, &put->client->peer, upload, .buffer = put->id,
         .holder = worker ? worker->peer.id : 0, .address = worker ? worker->address : NULL);
}

/* The client's offer takes another way than the drop of an earlier copy, and must come after it. */
static void send_to(struct scheduler *scheduler, struct task *put, struct worker *worker)
{
    replica_add(put->outputs, worker, false);
    if (put->was_placed) {
        put->outputs->origin->awaits_echo = true;
        worker_send_news(worker);
        SEND(scheduler, &worker->peer, echo, .buffer = put->id);
    } else {
        ask_for_upload(scheduler, put, worker);
    }
}

void put_on_echo(struct scheduler *scheduler, struct worker *worker, uint64_t id)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, id);
    struct replica *replica = buffer ? replica_on(buffer, worker) : NULL;
    if (replica && replica->awaits_echo && buffer->task->state != TASK_ENDED) {
        replica->awaits_echo = false;
        ask_for_upload(scheduler, buffer->task, worker);
    }
}

static void await_worker(struct scheduler *scheduler, struct task *put)
{
    list_push_back(&scheduler->put_queue, &put->queue_entry);
    if (put->was_placed)
        ask_for_upload(scheduler, put, NULL);
    if (!put->kind) {
        put->kind = kind_of_puts(scheduler, put->client);
        demand_add(scheduler, put->kind);
    }
}

/* A restart would drop the uploads of a client that the journal has not heard of. */
static bool awaits_journal(struct scheduler *scheduler, const struct task *put)
{
    const struct recorder *recorder = &scheduler->recorder;
    if (put->client->arrival_entry <= recorder->written || recorder->problem)
        return false;
    if (put->client->arrival_entry > recorder->taken)
        record_now(scheduler);
    return true;
}

/* Its arguments are the name of the worker that it is for, if any. */
void put_place(struct scheduler *scheduler, struct task *put)
{
    const char *name = scheduler->phase == PHASE_RUNNING ? put->args.data : NULL;
    struct buffer *buffer = put->outputs;
    struct worker *worker = name ? worker_by_name(scheduler, name) : NULL;
    if (name && !worker) {
        task_fail(scheduler, put, NULL, TREADLE_NOT_FOUND, "no worker is named '%s'", name);
    } else if (buffer_is_inline(buffer)) {
        task_succeed(scheduler, put);
    } else if (scheduler->phase != PHASE_RUNNING) {
        return;
    } else if (buffer->origin) { /* it was on its way when the scheduler restarted */
        ask_for_upload(scheduler, put, buffer->origin->worker);
    } else if (!awaits_journal(scheduler, put) &&
               (worker || (worker = placement_keeper(scheduler, buffer)))) {
        list_remove(&put->queue_entry);
        send_to(scheduler, put, worker);
    } else if (list_is_empty(&put->queue_entry)) {
        await_worker(scheduler, put);
    }
}

void puts_place_waiting(struct scheduler *scheduler)
{
    list_each(put, &scheduler->put_queue, struct task, queue_entry) {
        put_place(scheduler, put);
        if (put->state != TASK_ENDED && !put->outputs->origin)
            break;
    }
}

void put_on_worker_lost(struct scheduler *scheduler, struct task *put, const struct worker *worker)
{
    put->was_placed = true;
    if (put->args.data)
        task_fail(scheduler, put, worker, TREADLE_LOST, "the worker left meanwhile");
    else if (put->state != TASK_ENDED)
        put_place(scheduler, put);
}

void put_on_given_up(struct scheduler *scheduler, struct client *client,
                     const struct msg_fetched *report)
{
    struct buffer *buffer = id_map_get(&scheduler->buffers, report->buffer);
    if (buffer && buffer->task->client == client && !buffer->task->function)
        task_fail(scheduler, buffer->task, NULL, failure_status(report->status), "%s",
                  report->message);
}

/* ---- Clients' copies ---- */

void put_note_copy(struct task *put)
{
    put->has_copy = put->cancel_if_unwanted = true;
    must(map_put(&put->client->copies, put->id, put));
}

/* Until the journal has the reason, a restart could want the copy again. */
static void discard_later(struct scheduler *scheduler, uint64_t put)
{
    if (scheduler->phase != PHASE_REPLAYING)
        must(vec_push(&scheduler->discards, (struct discard){put, record_entry(scheduler)}));
}

void puts_send_discards(struct scheduler *scheduler)
{
    struct discard *discards = scheduler->discards.items;
    size_t count = 0;
    for (; count < scheduler->discards.count &&
           discards[count].journal_entry <= scheduler->recorder.written;
         count++) {
        struct client *client = client_by_id(scheduler, owner_of_id(discards[count].put));
        if (client)
            SEND(scheduler, &client->peer, discard_copy, .buffer = discards[count].put);
    }
    scheduler->discards.count -= count;
    if (count > 0)
        memmove(discards, discards + count, scheduler->discards.count * sizeof *discards);
}

void put_discard_copy(struct scheduler *scheduler, struct task *put)
{
    if (!put->has_copy)
        return;
    put->has_copy = false;
    map_remove(&put->client->copies, put->id);
    discard_later(scheduler, put->id);
}

void put_spare_copy(struct scheduler *scheduler, const struct task *put)
{
    if (put->has_copy && put->outputs->state == BUFFER_COLLECTED)
        SEND(scheduler, &put->client->peer, demote_copy, .buffer = put->id);
}

void put_on_discarded(struct scheduler *scheduler, struct client *client, uint64_t id)
{
    struct task *put = map_remove(&client->copies, id);
    if (!put)
        return;
    put->has_copy = false;
    put->lacks_copy = true;
    if (scheduler->phase == PHASE_RUNNING) /* it may have been asked for meanwhile */
        task_fail(scheduler, put, NULL, TREADLE_LOST, "its client had no room for a copy of it");
}

void puts_review_copies(struct scheduler *scheduler, struct client *client, struct numbers ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        const struct task *put = map_get(&client->copies, ids.items[i]);
        if (put)
            put_spare_copy(scheduler, put);
        else if (owner_of_id(ids.items[i]) == client->peer.id)
            discard_later(scheduler, ids.items[i]);
    }
}
