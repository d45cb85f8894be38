/*
 * Passes a job's output on to its *follower*: the client that started the job, if it wants all that
 * the commands print. Only a job's first run is followed.
 */
#pragma once

#include "proto/codec/message.h"
#include "proto/messages/streams.h"

struct client;
struct job;
struct scheduler;
struct step;
struct worker;

/* How the job's commands are to send their output: FOLLOW_NOTHING if the follower has gone. */
enum following followers_mode(const struct scheduler *scheduler, const struct job *job);

/*
 * Adds a piece of a step's output to what the follower has yet to read. Returns false if the job
 * has no follower, or has just lost it for being too slow.
 */
bool followers_pass_on(struct scheduler *scheduler, const struct step *step,
                       struct msg_piece piece);

/* Drops what the follower has yet to read, and lets the commands run on without it. */
void followers_detach(struct scheduler *scheduler, struct job *job);

void followers_on_client_removed(struct scheduler *scheduler, const struct client *client);

/* These handle the messages of the same names. */
bool followers_on_piece(struct scheduler *scheduler, struct worker *worker,
                        const struct msg_piece *piece, struct error *err);
void followers_on_read_pieces(struct scheduler *scheduler, const struct client *client,
                              const struct msg_read_pieces *request);
void followers_on_await_pieces(struct scheduler *scheduler, const struct client *client,
                               const struct msg_await_pieces *request);
