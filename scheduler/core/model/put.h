/*
 * A put is a client's upload of a buffer. In the graph it is the source of that buffer, so it has a
 * task, with one output, no inputs and no function. This record holds what only a put has.
 */
#pragma once

#include "common/base/base.h"

struct put {
    char *worker_name;     /* of the worker that must take the first upload; or NULL for any */
    uint8_t replica_count; /* how many workers are to hold the buffer; 0 means one */

    /* A put can be uploaded again after a loss while either of these holds. */
    bool is_in_call; /* the client is still in treadle_put(), and any worker will do */
    bool has_copy;   /* the client keeps a copy of the data */

    bool lacks_copy; /* the client wanted to keep a copy, but had no room for it */
};
