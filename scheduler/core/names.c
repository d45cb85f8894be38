/* A name keeps a buffer as a future would. A client that looks one up gets an id of its own. */
#include "scheduler/core/saving.h"

#include <search.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct alias *)left)->name, ((const struct alias *)right)->name);
}

struct alias *name_find(const struct scheduler *scheduler, const char *name)
{
    struct alias **found = tfind(&(struct alias){.name = name}, &scheduler->names, compare_names);
    return found ? *found : NULL;
}

static struct alias *alias_create(struct buffer *buffer, const char *name)
{
    struct alias *alias = must_alloc(sizeof *alias + strlen(name) + 1);
    alias->name = memcpy(alias + 1, name, strlen(name));
    alias->buffer = buffer;
    list_push_back(&buffer->aliases, &alias->entry);
    return alias;
}

void alias_remove(struct scheduler *scheduler, struct alias *alias)
{
    list_remove(&alias->entry);
    buffer_collect_if_unwanted(scheduler, alias->buffer);
    free(alias);
}

static void refuse_unknown(struct scheduler *scheduler, struct client *client, uint64_t request,
                           const char *name)
{
    refuse(scheduler, (struct asker){client->peer.id, request}, TREADLE_NOT_FOUND,
           "no buffer is named '%s'", name);
}

bool name_publish(struct scheduler *scheduler, struct client *client,
                  const struct msg_publish *publish, struct error *err)
{
    struct buffer *buffer = held_buffer(scheduler, client, publish->buffer);
    if (strlen(publish->name) > LABEL_LIMIT || (publish->buffer && !buffer))
        return fail(err, TREADLE_PROTOCOL,
                    "only a buffer of the client's can be named, and briefly");

    struct alias *old = name_find(scheduler, publish->name);
    if (buffer && buffer->failure) {
        failure_send(scheduler, client, publish->request, buffer->failure);
    } else if (buffer && names_are_frozen(scheduler)) {
        refuse(scheduler, (struct asker){client->peer.id, publish->request}, TREADLE_UNREACHABLE,
               "cannot name a buffer '%s': the cluster is being stopped", publish->name);
    } else if (!buffer && !old) {
        refuse_unknown(scheduler, client, publish->request, publish->name);
    } else {
        if (old) {
            tdelete(old, &scheduler->names, compare_names);
            alias_remove(scheduler, old);
        }
        if (buffer)
            must(tsearch(alias_create(buffer, publish->name), &scheduler->names, compare_names));
        promise(scheduler, (struct asker){client->peer.id, publish->request}, 0);
    }
    return true;
}

static void lend(struct buffer *buffer, struct client *client, uint64_t id)
{
    struct alias *alias = alias_create(buffer, "");
    alias->client = client;
    alias->id = id;
    must(map_put(&client->aliases, id, alias));
}

bool name_lookup(struct scheduler *scheduler, struct client *client,
                 const struct msg_lookup *lookup, struct error *err)
{
    if (!client_claim_ids(client, lookup->request, 1, err))
        return false;
    const struct alias *named = name_find(scheduler, lookup->name);
    if (!named) {
        refuse_unknown(scheduler, client, lookup->request, lookup->name);
    } else if (named->buffer->failure && named->stamp) {
        refuse(scheduler, (struct asker){client->peer.id, lookup->request}, TREADLE_LOST,
               "%s; if 'treadle down' has saved it, 'treadle up' on that machine restores it",
               named->buffer->failure->message);
    } else if (named->buffer->failure) {
        failure_send(scheduler, client, lookup->request, named->buffer->failure);
    } else {
        lend(named->buffer, client, lookup->request);
        if (named->buffer->state == BUFFER_READY && scheduler->phase == PHASE_RUNNING)
            buffer_announce(scheduler, named->buffer, &client->peer, lookup->request);
    }
    return true;
}

void alias_restore(struct scheduler *scheduler, struct buffer *buffer,
                   const struct msg_kept_alias *record)
{
    struct client *client = client_by_id(scheduler, owner_of_id(record->id));
    if (client) {
        lend(buffer, client, record->id);
    } else if (!name_find(scheduler, record->name)) {
        struct alias *alias = alias_create(buffer, record->name);
        alias->stamp = record->stamp;
        must(tsearch(alias, &scheduler->names, compare_names));
    }
}

static void describe(const void *node, VISIT visit, void *outbox)
{
    const struct alias *alias = *(struct alias *const *)node;
    if (visit == postorder || visit == leaf)
        must(ENCODE(outbox, name_info, .name = alias->name, .size = alias->buffer->size));
}

void names_describe(struct scheduler *scheduler, struct client *client)
{
    twalk_r(scheduler->names, describe, outbox_of(scheduler, &client->peer));
}

void names_remove(struct scheduler *scheduler)
{
    while (scheduler->names) {
        struct alias *root = *(struct alias **)scheduler->names;
        tdelete(root, &scheduler->names, compare_names);
        alias_remove(scheduler, root);
    }
}
