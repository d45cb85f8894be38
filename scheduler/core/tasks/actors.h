/* Handles clients' messages about actors. proto/messages/actors.def describes them. */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct actor;
struct client;
struct scheduler;
struct task;

/* These handle the messages of the same names. */
bool actors_on_start_actor(struct scheduler *scheduler, struct client *client,
                           const struct msg_start_actor *message, struct error *err);
bool actors_on_attach(struct scheduler *scheduler, struct client *client,
                      const struct msg_attach *request, struct error *err);
void actors_on_keep_actor(struct scheduler *scheduler, struct client *client,
                          const struct msg_keep_actor *message);

/* Creates an actor from a valid message. `client` is NULL for an orphan that is being restored. */
void actors_add(struct scheduler *scheduler, struct client *client,
                const struct msg_start_actor *message);

/*
 * Makes a new task a life or a call of the actor whose handle is made by `handle`, or fails it if
 * that cannot be. `handle` is NULL for a life that stays only for the sake of its group.
 */
void actors_add_task(struct scheduler *scheduler, struct task *task, const struct task *handle,
                     const struct msg_submit *submit);

/* Kills an actor at a client's request. */
void actors_cancel(struct scheduler *scheduler, struct actor *actor);

/* Stops keeping actors for a client whose session has ended. */
void actors_forget_keeper(struct scheduler *scheduler, const struct client *client);
