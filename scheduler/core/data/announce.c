/* Sends the `ready` and `failed` messages about buffers. */
#include "scheduler/core/data/announce.h"

#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/task.h"

void announce_ready(struct scheduler *scheduler, const struct buffer *buffer, struct peer *peer,
                    uint64_t id)
{
    struct msg_ready ready = {
        .buffer = id, .size = buffer->size, .layout = buffer->layout, .value = buffer->value};
    const struct replica *source = buffer_is_inline(buffer) ? NULL : replica_best_source(buffer);
    if (source) {
        ready.holder = source->worker->peer.id;
        ready.address = source->worker->address;
    }
    if (id != buffer_id(buffer))
        ready.stored_as = buffer_id(buffer);
    must(message_encode(peer_outbox(scheduler, peer), MSG_ready, &ready));
}

static void send_outcome(struct scheduler *scheduler, const struct buffer *buffer,
                         struct client *client, uint64_t id)
{
    if (buffer->state == BUFFER_FAILED)
        failure_send(scheduler, client, id, buffer->failure);
    else
        announce_ready(scheduler, buffer, &client->peer, id);
}

void announce_outcome(struct scheduler *scheduler, const struct buffer *buffer)
{
    if (buffer->state == BUFFER_PENDING)
        return;
    const struct task *task = buffer->task;
    if (task->put) /* the outcome ends the client's call */
        task->put->is_in_call = false;
    if (scheduler->phase != PHASE_RUNNING)
        return;

    if (buffer->is_held || task_has_client_copy(task))
        send_outcome(scheduler, buffer, task->client, buffer_id(buffer));
    list_each(alias, &buffer->aliases, struct alias, entry)
        if (alias->client)
            send_outcome(scheduler, buffer, alias->client, alias->id);
}
