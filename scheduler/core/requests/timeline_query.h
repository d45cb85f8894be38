/* Gives the timeline to `treadle trace`, a page at a time. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

/* Handles the `read_timeline` message. */
void timeline_query_on_read_timeline(struct scheduler *scheduler, const struct client *client,
                                     const struct msg_read_timeline *request);
