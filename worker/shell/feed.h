/*
 * A command's output on its way to the job's follower, which is the client that prints it. The
 * output travels as numbered `piece` messages. The feed keeps each piece until the follower has
 * confirmed it, so a restart of the scheduler loses nothing. This module does no I/O.
 */
#pragma once

#include "proto/codec/message.h"
#include "proto/messages/streams.h"

/* A zeroed feed is closed. A closed feed ignores whatever is added to it. */
struct feed {
    bool is_open;
    uint64_t launch_id;
    uint64_t last_confirmed, last_added; /* numbers of pieces */
    struct bytes pieces;                 /* the encoded pieces that have not been confirmed */
    size_t sent_size;                    /* bytes at the front of `pieces` that have been sent */
};

/* Opens a closed feed, with a first, empty piece that announces the start of an attempt. */
void feed_open(struct feed *feed, uint64_t launch_id);

/* Closes the feed, and frees its pieces whether they have been confirmed or not. */
void feed_close(struct feed *feed);

/* While the feed is full, the caller should read no more output, so that the command waits. */
bool feed_is_full(const struct feed *feed);

/* Whether the follower has confirmed every piece. */
bool feed_is_empty(const struct feed *feed);

/* Adds a piece with a copy of `text`, even if the feed is full. */
void feed_add(struct feed *feed, enum stream stream, struct span text);

/* Adds the last piece, which says that the command has succeeded. */
void feed_finish(struct feed *feed);

/* Appends the pieces that have yet to be sent to `reports`. */
void feed_report(struct feed *feed, struct bytes *reports);

/*
 * Handles a `piece_taken`, `unfollowed` or `repeat_pieces` message. It ignores a message that is
 * about an earlier launch. `unfollowed` closes the feed.
 */
void feed_handle_message(struct feed *feed, const struct message *message);
