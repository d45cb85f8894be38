/*
 * Runs puts. The scheduler chooses a worker and tells the client, the client offers the buffer to
 * that worker, and the worker fetches it. The put succeeds when the worker reports `fetched`.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;
struct task;
struct uploads;
struct worker;

struct uploads *uploads_create(void);
void uploads_destroy(struct uploads *uploads);

/*
 * Asks for the upload of an open put, now or once a worker can take it. An inline put succeeds at
 * once, which may free its task.
 */
void uploads_place(struct scheduler *scheduler, struct task *task);

/* Places the puts that have been waiting. It runs at the end of a turn. */
void uploads_run(struct scheduler *scheduler);

/* Places a put again, or fails it, after the worker that was to take it has left. */
void uploads_on_worker_lost(struct scheduler *scheduler, struct task *task,
                            const struct worker *worker);

/* These handle the messages of the same names. A client's `fetched` says that it has given up. */
bool uploads_on_put(struct scheduler *scheduler, struct client *client,
                    const struct msg_put *message, struct error *err);
void uploads_on_fetched(struct scheduler *scheduler, struct client *client,
                        const struct msg_fetched *report);
void uploads_on_discard_copy(struct scheduler *scheduler, struct client *client,
                             const struct msg_discard_copy *message);
void uploads_on_echo(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_echo *echo);
