/* Creates aliases, and resolves the ids by which clients refer to buffers. */
#include "scheduler/core/model/alias.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task.h"

#include <assert.h>

struct alias *alias_create_named(struct buffer *buffer, const char *name)
{
    assert(buffer->state != BUFFER_COLLECTED);
    size_t size = strlen(name) + 1;
    struct alias *alias = must_alloc(sizeof *alias + size);
    alias->name = memcpy(alias + 1, name, size);
    alias->buffer = buffer;
    list_push_back(&buffer->aliases, &alias->entry);
    return alias;
}

void alias_create_for_client(struct buffer *buffer, struct client *client, uint64_t id)
{
    struct alias *alias = alias_create_named(buffer, "");
    alias->client = client;
    alias->id = id;
    must(map_put(&client->aliases, id, alias));
}

struct buffer *alias_resolve(const struct scheduler *scheduler, const struct client *client,
                             uint64_t id)
{
    struct buffer *buffer = buffer_by_id(scheduler, id);
    if (buffer)
        return buffer->is_held && buffer->task->client == client ? buffer : NULL;
    const struct alias *alias = map_get(&client->aliases, id);
    return alias ? alias->buffer : NULL;
}
