/* Routes each message from the scheduler to the modules that it concerns. */
#include "client/lib/inbox.h"

#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/notices.h"
#include "client/lib/calls/inspection.h"
#include "client/lib/transfer/kept_copies.h"

/* ---- Messages ---- */

static bool on_ready(treadle_client *client, const struct msg_ready *ready, struct error *err)
{
    kept_copies_on_ready(client, ready->buffer);
    if (!io_set_address(&client->io, ready->holder, ready->address, err))
        return false;
    return futures_on_ready(client, ready, err);
}

static bool on_upload(treadle_client *client, const struct msg_upload *upload, struct error *err)
{
    if (!io_set_address(&client->io, upload->holder, upload->address, err))
        return false;
    if (kept_copies_on_upload(client, upload))
        return true;
    if (futures_on_upload(client, upload))
        return true;

    /* A restarted scheduler is asking again for a put that has returned, so the data is gone. */
    struct msg_fetched lost = {
        .buffer = upload->buffer,
        .status = TREADLE_LOST,
        .message = "no worker had the data after the scheduler restarted",
    };
    return message_encode(&client->outbox, MSG_fetched, &lost) || fail_memory(err);
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    treadle_client *client = context;
    switch (message->type) {
    case MSG_ready:
        return on_ready(client, &message->ready, err);
    case MSG_failed:
        return futures_on_failed(client, &message->failed, err);
    case MSG_upload:
        return on_upload(client, &message->upload, err);
    case MSG_demote_copy:
        kept_copies_on_demote(client, message->demote_copy.buffer);
        return true;
    case MSG_discard_copy:
        kept_copies_on_discard(client, message->discard_copy.buffer);
        return true;
    case MSG_unmet_needs:
        return notices_on_unmet_needs(client, &message->unmet_needs, err);
    case MSG_problem:
        return client_set_journal_problem(client, message->problem.message, err);
    case MSG_host_info:
    case MSG_worker_info:
    case MSG_gpu_usage:
    case MSG_link_info:
    case MSG_name_info:
    case MSG_actor_info:
    case MSG_group_info:
        return inspection_on_part(client, message->type, message_body(message), err);
    case MSG_inspected:
        return inspection_on_end(client, &message->inspected, err);
    default:
        return message_unexpected(message, err);
    }
}

bool inbox_on_messages(treadle_client *client, struct span messages, struct error *err)
{
    return message_each(&client->io.decoder, messages, on_message, client, err);
}

/* ---- The session ---- */

bool inbox_on_restart(treadle_client *client, uint64_t incarnation, struct error *err)
{
    /* Answers on their way are lost. Threads that wait for one ask again when this rises. */
    client->restart_count++;
    notices_on_restart(client);
    if (!client_set_journal_problem(client, "", err))
        return false;

    if (!kept_copies_on_restart(client))
        return fail_memory(err);
    if (!ENCODE(&client->io.outbox, caught_up, .incarnation = incarnation))
        return fail_memory(err);
    if (!inspection_on_restart(client))
        return fail_memory(err);
    return true;
}

void inbox_on_session_end(treadle_client *client, const struct error *reason)
{
    client->end_reason = *reason;
    futures_on_session_end(client);
    notices_on_session_end(client);
}
