/* What the scheduler says, and the records that it bears on. */
#include "client/lib/transfer/put.h"

void records_init(treadle_client *client)
{
    client->fork_depth = fork_depth();
    list_init(&client->new_errands);
    list_init(&client->delivered);
    copies_init(client);
    notices_init(client);
}

void records_free(treadle_client *client)
{
    futures_free(client);
    copies_free(client);
    notices_free(client);
    vec_each(function, &client->functions)
        free(*function);
    vec_free(&client->functions);
    vec_free(&client->releases);
    bytes_free(&client->report);
    free(client->journal_problem);
}

/* ---- Messages ---- */

static bool learn_address(struct io *io, uint64_t worker, const char *address, struct error *err)
{
    char *known = map_get(&io->addresses, worker);
    if (!worker || (known && strcmp(known, address) == 0))
        return true;
    char *copy = strdup(address);
    if (!copy || !map_put(&io->addresses, worker, copy)) {
        free(copy);
        return fail_memory(err);
    }
    free(known);
    return true;
}

static bool on_upload(treadle_client *client, const struct msg_upload *upload, struct error *err)
{
    if (!learn_address(&client->io, upload->holder, upload->address, err))
        return false;
    if (copy_on_upload(client, upload))
        return true;
    treadle_future *future = id_map_get(&client->futures, upload->buffer);
    if (!future || future->is_ready) /* a restarted scheduler is asking for it again */
        return ENCODE(&client->outbox, fetched, .buffer = upload->buffer, .status = TREADLE_LOST,
                      .message = "no worker had the data after the scheduler restarted") ||
               fail_memory(err);
    future->holder = upload->holder;
    future->sightings++;
    return true;
}

/* The answer to `inspect` is kept as it came, for the thread that asked to decode. */
static bool on_report(treadle_client *client, const struct message *message, struct error *err)
{
    struct bytes *arriving = &client->io.report;
    if (!message_encode(arriving, message->type, &message->inspected))
        return fail_memory(err);
    if (message->type == MSG_inspected) {
        bytes_free(&client->report);
        client->report = *arriving;
        client->last_reported = message->inspected.request;
        *arriving = (struct bytes){0};
    }
    return true;
}

static bool on_problem(treadle_client *client, const char *problem, struct error *err)
{
    free(client->journal_problem);
    client->journal_problem = *problem ? strdup(problem) : NULL;
    return !*problem || client->journal_problem || fail_memory(err);
}

bool inbox_on_message(void *context, const struct message *message, struct error *err)
{
    treadle_client *client = context;
    switch (message->type) {
    case MSG_ready:
        copy_on_ready(client, message->ready.buffer);
        return learn_address(&client->io, message->ready.holder, message->ready.address, err) &&
               future_on_ready(client, &message->ready, err);
    case MSG_failed:
        return future_on_failed(client, &message->failed, err);
    case MSG_upload:
        return on_upload(client, &message->upload, err);
    case MSG_demote_copy:
        copy_on_spare(client, message->demote_copy.buffer);
        return true;
    case MSG_discard_copy:
        copy_on_discard(client, message->discard_copy.buffer);
        return true;
    case MSG_unmet_needs:
        return notice_on_unmet(client, &message->unmet_needs, err);
    case MSG_problem:
        return on_problem(client, message->problem.message, err);
    case MSG_worker_info:
    case MSG_link_info:
    case MSG_name_info:
    case MSG_inspected:
        return on_report(client, message, err);
    default:
        return message_unexpected(message, err);
    }
}

/* ---- The session ---- */

/* Answers that were on their way are lost, so those who wait for one ask again. */
bool inbox_on_restart(treadle_client *client, uint64_t incarnation)
{
    struct io *io = &client->io;
    struct error err;
    bytes_clear(&io->report);
    client->restarts++;
    notices_clear(client);
    return on_problem(client, "", &err) && copies_on_restart(client) &&
           ENCODE(&io->outbox, caught_up, .incarnation = incarnation) &&
           (client->last_reported == client->last_inspection ||
            ENCODE(&io->outbox, inspect, .request = client->last_inspection));
}

void inbox_on_session_end(treadle_client *client)
{
    futures_on_session_end(client);
    pthread_cond_broadcast(&client->notices.changed);
}
