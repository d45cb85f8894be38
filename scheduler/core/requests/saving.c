/*
 * The `treadle` command writes and reads the files. Here each name has a *stamp*, which says which
 * file holds its value. A name loses its stamp when it is deleted or given another value, so a
 * stale file is never restored.
 */
#include "scheduler/core/requests/saving.h"

#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/requests/pending_replies.h"

enum {
    NAMES_PER_REPLY = 4096
};

/* ---- Stamps ---- */

/* Names of one buffer get the same stamp, and so share a file. */
static void stamp_name(struct alias *alias, void *context)
{
    const uint64_t *salt = context;
    if (!alias->stamp)
        alias->stamp = *salt + buffer_id(alias->buffer);
}

void saving_on_stamp_names(struct scheduler *scheduler, const struct client *client,
                           const struct msg_stamp_names *request)
{
    uint64_t salt = request->salt;
    names_each(scheduler, stamp_name, &salt);
    pending_replies_add(scheduler, reply_to(client, request->request));
}

bool saving_on_restore_name(struct scheduler *scheduler, const struct client *client,
                            const struct msg_restore_name *request, struct error *err)
{
    struct buffer *copy = alias_resolve(scheduler, client, request->buffer);
    if (!copy || !request->stamp)
        return fail(err, TREADLE_PROTOCOL, "a name is restored by a stamp and a client's buffer");
    struct alias *alias = names_find(scheduler, request->name);
    if (!alias || alias->stamp != request->stamp)
        return true;

    struct buffer *original = alias->buffer;
    list_move_back(&copy->aliases, &alias->entry);
    alias->buffer = copy;
    gc_check_buffer(scheduler, original);
    return true;
}

/* ---- Listing ---- */

struct listing {
    const struct msg_list_names *request;
    struct bytes out;
    size_t count;
};

static bool is_among(struct texts names, const char *name)
{
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

static void find_holders(struct msg_name_status *status, const struct buffer *buffer,
                         struct texts leaving)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        if (worker_is_away(replica->worker))
            continue;
        status->worker = replica->worker->peer.name;
        if (is_among(leaving, status->worker))
            status->is_leaving = true;
    }
}

static void list_name(struct alias *alias, void *context)
{
    struct listing *listing = context;
    const struct buffer *buffer = alias->buffer;
    if (listing->count == NAMES_PER_REPLY || strcmp(alias->name, listing->request->after) <= 0)
        return;
    if (buffer->state == BUFFER_READY && buffer_is_inline(buffer)) /* the journal has its value */
        return;

    struct msg_name_status status = {
        .name = alias->name,
        .stamp = alias->stamp,
        .buffer = buffer_id(buffer),
        .replicas = buffer_wanted_replicas(buffer),
        .is_remade = buffer->task->is_revived,
    };
    if (buffer->state == BUFFER_READY)
        find_holders(&status, buffer, listing->request->leaving);
    must(message_encode(&listing->out, MSG_name_status, &status));
    listing->count++;
}

void saving_on_list_names(struct scheduler *scheduler, const struct client *client,
                          const struct msg_list_names *request)
{
    struct listing listing = {.request = request};
    bool is_recovering = scheduler->phase != PHASE_RUNNING;
    if (!is_recovering)
        names_each(scheduler, list_name, &listing);
    must(ENCODE(&listing.out, names_listed, .is_recovering = is_recovering,
                .has_more = listing.count == NAMES_PER_REPLY, .epoch = scheduler->identity.epoch));
    reply_messages(scheduler, reply_to(client, request->request), &listing.out);
}
