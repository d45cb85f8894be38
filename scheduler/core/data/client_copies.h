/*
 * The copies that clients keep of their puts, so that a lost put can be uploaded again. The
 * scheduler tells a client when a copy matters only to the lineage, and when it is of no more use.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct client_copies;
struct scheduler;
struct task;

struct client_copies *client_copies_create(void);
void client_copies_destroy(struct client_copies *copies);

/* Notes that the client of this put keeps a copy of it. */
void client_copies_add(struct task *task);

/*
 * Notes that a client has given up its copy of a put. Returns the put's task, or NULL if the client
 * had no such copy.
 */
struct task *client_copies_give_up(struct client *client, uint64_t id);

/* Has the client told to discard its copy. It does nothing if the task is not a put with a copy. */
void client_copies_discard(struct scheduler *scheduler, struct task *task);

/* Tells the client that only the lineage still needs its copy, if the put has been collected. */
void client_copies_demote(struct scheduler *scheduler, const struct task *task);

/* After a restart, sends again any demotion or discard of the copies that a client lists. */
void client_copies_review(struct scheduler *scheduler, struct client *client, struct numbers ids);

/* Sends the discards whose reasons the journal now has. It runs at the end of a turn. */
void client_copies_run(struct scheduler *scheduler);
