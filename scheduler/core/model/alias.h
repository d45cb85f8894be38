/*
 * An alias keeps a buffer alive, apart from the client that made it. It is either a published name,
 * or the id that a client has for a buffer which it has looked up by name. gc_remove_alias() frees
 * one.
 */
#pragma once

#include "common/base/list.h"

struct buffer;
struct client;
struct scheduler;

struct alias {
    struct list entry; /* in buffer->aliases */
    struct buffer *buffer;

    /* Of a published name */
    const char *name; /* "" in a client's alias */
    uint64_t stamp;   /* ties the name to a saved copy of its value; or 0 */

    /* Of a client's alias */
    struct client *client; /* NULL in a published name */
    uint64_t id;
};

/* Creates an alias with a copy of `name`. The caller enters it among the names. */
struct alias *alias_create_named(struct buffer *buffer, const char *name);

/* Lets a client refer to the buffer as `id`, until the client releases that id. */
void alias_create_for_client(struct buffer *buffer, struct client *client, uint64_t id);

/*
 * Returns the buffer that a client means by `id`: an output of its own that it has not released, or
 * one that it has an alias for. Returns NULL if the id is neither.
 */
struct buffer *alias_resolve(const struct scheduler *scheduler, const struct client *client,
                             uint64_t id);
