/*
 * A client is told to discard a copy only once the journal has the reason. Until then, a restart
 * could bring back the need for it.
 */
#include "scheduler/core/data/client_copies.h"

#include "proto/messages/ids.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"

struct discard {
    uint64_t put_id, journal_entry;
};

struct client_copies {
    VEC(struct discard) discards; /* oldest first */
};

struct client_copies *client_copies_create(void)
{
    return NEW(struct client_copies);
}

void client_copies_destroy(struct client_copies *copies)
{
    vec_free(&copies->discards);
    free(copies);
}

void client_copies_add(struct task *task)
{
    task->put->has_copy = true;
    task->cancel_if_unwanted = true; /* no call waits for the upload, so it need not finish */
    must(map_put(&task->client->copies, task->id, task));
}

struct task *client_copies_give_up(struct client *client, uint64_t id)
{
    struct task *task = map_remove(&client->copies, id);
    if (task) {
        task->put->has_copy = false;
        task->put->lacks_copy = true;
    }
    return task;
}

static void discard_later(struct scheduler *scheduler, uint64_t put_id)
{
    if (scheduler->phase == PHASE_REPLAYING)
        return;
    struct discard discard = {put_id, journal_log_last_entry(scheduler)};
    must(vec_push(&scheduler->client_copies->discards, discard));
}

void client_copies_discard(struct scheduler *scheduler, struct task *task)
{
    if (!task_has_client_copy(task))
        return;
    task->put->has_copy = false;
    map_remove(&task->client->copies, task->id);
    discard_later(scheduler, task->id);
}

void client_copies_demote(struct scheduler *scheduler, const struct task *task)
{
    if (task_has_client_copy(task) && task->outputs->state == BUFFER_COLLECTED)
        SEND(scheduler, &task->client->peer, demote_copy, .buffer = task->id);
}

void client_copies_review(struct scheduler *scheduler, struct client *client, struct numbers ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        const struct task *task = map_get(&client->copies, ids.items[i]);
        if (task)
            client_copies_demote(scheduler, task);
        else if (owner_of_id(ids.items[i]) == client->peer.id)
            discard_later(scheduler, ids.items[i]);
    }
}

void client_copies_run(struct scheduler *scheduler)
{
    struct client_copies *copies = scheduler->client_copies;
    size_t sent = 0;
    vec_each(discard, &copies->discards) {
        if (!journal_log_has_written(scheduler, discard->journal_entry))
            break;
        struct client *client = client_by_id(scheduler, owner_of_id(discard->put_id));
        if (client)
            SEND(scheduler, &client->peer, discard_copy, .buffer = discard->put_id);
        sent++;
    }
    if (sent == 0)
        return;
    struct discard *discards = copies->discards.items;
    copies->discards.count -= sent;
    memmove(discards, discards + sent, copies->discards.count * sizeof *discards);
}
