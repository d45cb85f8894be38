/* Describes the cluster to a client, for treadle_inspect() and `treadle status`. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

/* Handles the `inspect` message, by sending the client every worker, link and name. */
void inspect_on_inspect(struct scheduler *scheduler, struct client *client,
                        const struct msg_inspect *request);
