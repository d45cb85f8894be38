/* Finds where encoded messages end, without decoding them or allocating memory. */
#pragma once

#include "common/base/base.h"

/* Returns the size of the msgpack value at the start of `input`, or 0 if not all of it is there. */
size_t message_extent(struct span input);

/*
 * Takes enough whole messages for one frame, about 64 KiB, off the front of `messages`, and returns
 * them. The messages must be well formed, so use this only on what this process has encoded.
 */
struct span message_take_batch(struct span *messages);
