/*
 * The names under which buffers are published. A name keeps its buffer as a future would, but
 * belongs to no client. requests/name_requests.h handles the messages about names.
 */
#pragma once

#include "common/base/base.h"

struct alias;
struct buffer;
struct client;
struct names;
struct scheduler;

struct names *names_create(void);

/* Every name must have been removed. */
void names_destroy(struct names *names);

/* Returns NULL if there is no such name. */
struct alias *names_find(const struct scheduler *scheduler, const char *name);

/* Publishes a buffer under a name that is not in use. */
struct alias *names_add(struct scheduler *scheduler, const char *name, struct buffer *buffer);

/* Deletes a name, which may free its buffer. */
void names_remove(struct scheduler *scheduler, struct alias *alias);
void names_remove_all(struct scheduler *scheduler);

/* Calls `visit` for each name in alphabetical order. It must not add or remove any. */
void names_each(const struct scheduler *scheduler,
                void (*visit)(struct alias *alias, void *context), void *context);

/* Keeps names from being given values for as long as this client stays, since it is saving them. */
void names_freeze(struct scheduler *scheduler, const struct client *client);

/* Returns the client that keeps the names frozen, or NULL if they are not. */
struct client *names_frozen_by(const struct scheduler *scheduler);
