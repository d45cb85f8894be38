/*
 * The scheduler's part in saving named values. The files are the command's business. Here each name
 * has a stamp that says which file is its value's, so that none can outlive a change of the name.
 */
#include "scheduler/core/saving.h"

#include <search.h>

enum {
    NAMES_PER_ANSWER = 4096
};

/* ---- Stamps ---- */

/* Names of one buffer get one stamp, and so share a file. */
static void stamp(const void *node, VISIT visit, void *salt)
{
    struct alias *alias = *(struct alias *const *)node;
    if ((visit == postorder || visit == leaf) && !alias->stamp)
        alias->stamp = *(const uint64_t *)salt + buffer_id(alias->buffer);
}

void names_stamp(struct scheduler *scheduler, struct client *client,
                 const struct msg_stamp_names *request)
{
    twalk_r(scheduler->names, stamp, &(uint64_t){request->salt});
    promise(scheduler, (struct asker){client->peer.id, request->request}, 0);
}

bool name_restore(struct scheduler *scheduler, struct client *client,
                  const struct msg_restore_name *request, struct error *err)
{
    struct buffer *copy = held_buffer(scheduler, client, request->buffer);
    if (!copy || !request->stamp)
        return fail(err, TREADLE_PROTOCOL, "a name is restored by a stamp and a client's buffer");
    struct alias *alias = name_find(scheduler, request->name);
    if (alias && alias->stamp == request->stamp) {
        struct buffer *original = alias->buffer;
        list_move_back(&copy->aliases, &alias->entry);
        alias->buffer = copy;
        buffer_collect_if_unwanted(scheduler, original);
    }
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

static void list(const void *node, VISIT visit, void *context)
{
    struct listing *listing = context;
    const struct alias *alias = *(struct alias *const *)node;
    const struct buffer *buffer = alias->buffer;
    if ((visit != postorder && visit != leaf) || listing->count == NAMES_PER_ANSWER ||
        (buffer->state == BUFFER_READY && buffer_is_inline(buffer)) ||
        strcmp(alias->name, listing->request->after) <= 0)
        return;

    struct msg_name_status status = {.name = alias->name,
                                     .stamp = alias->stamp,
                                     .buffer = buffer_id(buffer),
                                     .replicas = buffer->task->replicas,
                                     .is_remade = buffer->task->is_revived};
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        if (buffer->state != BUFFER_READY || is_away(replica->worker))
            continue;
        status.worker = replica->worker->peer.name;
        status.is_leaving |= is_among(listing->request->leaving, status.worker);
    }
    must(message_encode(&listing->out, MSG_name_status, &status));
    listing->count++;
}

void names_list(struct scheduler *scheduler, struct client *client,
                const struct msg_list_names *request)
{
    struct listing listing = {.request = request};
    if (scheduler->phase == PHASE_RUNNING)
        twalk_r(scheduler->names, list, &listing);
    must(ENCODE(&listing.out, names_listed, .is_recovering = scheduler->phase != PHASE_RUNNING,
                .has_more = listing.count == NAMES_PER_ANSWER,
                .epoch = scheduler->inheritance.epoch));
    answer(scheduler, (struct asker){client->peer.id, request->request}, bytes_span(&listing.out));
    bytes_free(&listing.out);
}

/* ---- Freezing ---- */

bool names_are_frozen(const struct scheduler *scheduler)
{
    return client_by_id(scheduler, scheduler->freezer) != NULL;
}

void names_thaw(struct scheduler *scheduler)
{
    struct client *freezer = client_by_id(scheduler, scheduler->freezer);
    if (freezer)
        freezer->peer.away_until = scheduler->now;
}
