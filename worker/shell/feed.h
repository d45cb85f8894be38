/*
 * A command's output on its way to the job's follower. Each piece is kept here until the follower
 * has it, so a scheduler that restarts loses none. It does no I/O.
 */
#pragma once

#include "proto/codec/message.h"
#include "proto/messages/streams.h"

/* A zeroed one is closed, and takes nothing. */
struct feed {
    bool is_open;
    uint64_t launch;
    uint64_t last_added, last_confirmed;
    struct bytes pieces; /* encoded: those between these two */
    size_t sent;         /* bytes at their front */
};

/* Adds the first piece, which is empty. */
void feed_open(struct feed *feed, uint64_t launch);
/* Drops what it holds. */
void feed_close(struct feed *feed);

/* The command has to wait while its feed is full. What it has left at its end is added even so. */
bool feed_is_full(const struct feed *feed);
bool feed_is_empty(const struct feed *feed);
void feed_add(struct feed *feed, enum stream stream, struct span text);
/* Adds the last piece, for a command that has succeeded. */
void feed_seal(struct feed *feed);

/* Appends the pieces that are yet to be sent. */
void feed_report(struct feed *feed, struct bytes *reports);
/* Takes a `piece_taken`, `unfollowed` or `repeat_pieces`, which may be about an earlier launch. */
void feed_obey(struct feed *feed, const struct message *message);
