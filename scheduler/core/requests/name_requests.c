/*
 * A client that looks a name up gets an id of its own for the buffer. That keeps the buffer,
 * whatever becomes of the name afterwards.
 */
#include "scheduler/core/requests/name_requests.h"

#include "scheduler/core/data/announce.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/requests/pending_replies.h"

static void refuse_unknown_name(struct scheduler *scheduler, struct reply_to to, const char *name)
{
    reply_error(scheduler, to, TREADLE_NOT_FOUND, "no buffer is named '%s'", name);
}

static void delete_name(struct scheduler *scheduler, struct reply_to to, const char *name)
{
    struct alias *alias = names_find(scheduler, name);
    if (!alias) {
        refuse_unknown_name(scheduler, to, name);
        return;
    }
    names_remove(scheduler, alias);
    pending_replies_add(scheduler, to);
}

static void set_name(struct scheduler *scheduler, struct reply_to to, const char *name,
                     struct buffer *buffer)
{
    struct alias *earlier = names_find(scheduler, name);
    if (earlier)
        names_remove(scheduler, earlier);
    names_add(scheduler, name, buffer);
    pending_replies_add(scheduler, to);
}

bool name_requests_on_publish(struct scheduler *scheduler, struct client *client,
                              const struct msg_publish *request, struct error *err)
{
    struct buffer *buffer = alias_resolve(scheduler, client, request->buffer);
    if (strlen(request->name) > LABEL_LIMIT || (request->buffer && !buffer))
        return fail(err, TREADLE_PROTOCOL,
                    "only a buffer of the client's can be named, and briefly");

    struct reply_to to = reply_to(client, request->request);
    if (!buffer)
        delete_name(scheduler, to, request->name);
    else if (buffer->failure)
        failure_send(scheduler, client, request->request, buffer->failure);
    else if (names_frozen_by(scheduler))
        reply_error(scheduler, to, TREADLE_UNREACHABLE,
                    "cannot name a buffer '%s': the cluster is being stopped", request->name);
    else
        set_name(scheduler, to, request->name, buffer);
    return true;
}

bool name_requests_on_lookup(struct scheduler *scheduler, struct client *client,
                             const struct msg_lookup *request, struct error *err)
{
    if (!client_use_ids(client, request->request, 1, err))
        return false;
    struct reply_to to = reply_to(client, request->request);
    const struct alias *alias = names_find(scheduler, request->name);
    if (!alias) {
        refuse_unknown_name(scheduler, to, request->name);
        return true;
    }

    struct buffer *buffer = alias->buffer;
    if (buffer->failure && alias->stamp) {
        reply_error(scheduler, to, TREADLE_LOST,
                    "%s; if 'treadle down' has saved it, 'treadle up' on that machine restores it",
                    buffer->failure->message);
    } else if (buffer->failure) {
        failure_send(scheduler, client, request->request, buffer->failure);
    } else {
        alias_create_for_client(buffer, client, request->request);
        /* Otherwise the reply is the announcement of the buffer's outcome. */
        if (buffer->state == BUFFER_READY && scheduler->phase == PHASE_RUNNING)
            announce_ready(scheduler, buffer, &client->peer, request->request);
    }
    return true;
}
