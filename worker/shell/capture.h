/*
 * Captures a command's stdout and stderr. A stream that has an output file is written to that file.
 * Any other stream goes both to the tail, for the scheduler's log, and to the feed, for the job's
 * follower. Nothing here waits for a reader: a slow one makes the command wait instead.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/messages/streams.h"
#include "worker/shell/command_spec.h"
#include "worker/shell/feed.h"
#include "worker/shell/log_tail.h"
#include "worker/shell/output_file.h"

#include <poll.h>

struct captured_stream {
    int pipe; /* the reading end, or -1 if it is closed or the stream has no pipe of its own */
    struct output_file file;
    struct bytes unwritten; /* output for which the file, such as a FIFO, has had no room yet */
};

struct capture {
    struct captured_stream streams[STREAM_COUNT];
    struct log_tail tail;
    struct feed feed;
    struct error failure; /* the first failure of an output file; TREADLE_OK if there is none */
};

void capture_init(struct capture *capture);

/*
 * Opens the files and pipes for a command, and stores in `command_fds` the descriptor that the
 * command is to have for each stream. Even after a failure, the caller must close the descriptors
 * that have been stored, and must call capture_close().
 */
bool capture_open(struct capture *capture, const struct command_spec *spec, uint64_t launch_id,
                  int command_fds[static STREAM_COUNT], struct error *err);

/* Returns what to poll for on behalf of a stream. The descriptor is -1 if there is nothing. */
struct pollfd capture_pollfd(const struct capture *capture, enum stream stream);

/* Moves some of a stream's output along, after an event on its capture_pollfd(). */
void capture_on_ready(struct capture *capture, enum stream stream);

/* Adds a line of Treadle's own to the tail and the feed, as if it had come from stderr. */
void capture_add_notice(struct capture *capture, const char *line);

/* Reads what a command that has ended has left in its pipes, and closes the pipes. */
void capture_read_rest(struct capture *capture);

/* Whether everything that has been read has reached its file, or the follower. */
bool capture_is_delivered(const struct capture *capture);

/* Whether some output has been lost because a file has refused it. */
static inline bool capture_has_failed(const struct capture *capture)
{
    return capture->failure.status != TREADLE_OK;
}

/*
 * Closes everything, drops what has not been delivered, and leaves the capture ready for the next
 * command. Fails if a file has refused some output, or has been taken over by another attempt. It
 * does not touch `err` otherwise.
 */
bool capture_close(struct capture *capture, struct error *err);
