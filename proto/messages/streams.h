/* What the messages about a command's output mean. These numbers are sent and stored. */
#pragma once

#include "common/base/base.h"

enum stream {
    STREAM_STDOUT = 0,
    STREAM_STDERR = 1,
    STREAM_COUNT
};

/* How a job's follower wants the output that goes to no file. */
enum following {
    FOLLOW_NOTHING = 0,
    FOLLOW_APART = 1,
    FOLLOW_TOGETHER = 2, /* in the order in which it was written, on either stream */
};

#define PIECE_LIMIT (64 * KIB)

/* How far a command may get ahead of the follower. */
#define OUTPUT_WINDOW (512 * KIB)
