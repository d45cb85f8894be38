/* Tells peers that a buffer is ready and where to fetch it, or that it has failed. */
#pragma once

#include "common/base/base.h"

struct buffer;
struct peer;
struct scheduler;

/* Sends `ready` to a peer that knows the buffer as `id`. It has the value, or the best source. */
void announce_ready(struct scheduler *scheduler, const struct buffer *buffer, struct peer *peer,
                    uint64_t id);

/*
 * Sends a buffer's outcome to its client, and to every client that has looked it up. It does
 * nothing for a pending buffer. During a restart nothing is sent, since recovery announces every
 * buffer when it ends.
 */
void announce_outcome(struct scheduler *scheduler, const struct buffer *buffer);
