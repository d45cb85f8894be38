/*
 * The constants in the messages about a command's output (jobs.def). The enums' numbers are sent
 * and stored, so they must not change.
 */
#pragma once

#include "common/base/base.h"

enum stream {
    STREAM_STDOUT = 0,
    STREAM_STDERR = 1,
    STREAM_COUNT
};

/* How a job's follower wants the output that is not redirected to a file. */
enum following {
    FOLLOW_NOTHING = 0,  /* the job has no follower */
    FOLLOW_APART = 1,    /* as two separate streams */
    FOLLOW_TOGETHER = 2, /* as one stream, in the order in which it was written */
};

/* The most text in one `piece` message. */
#define PIECE_LIMIT (64 * KIB)

/* How many bytes a command may print beyond what the follower has taken, before it has to wait. */
#define OUTPUT_WINDOW (512 * KIB)
