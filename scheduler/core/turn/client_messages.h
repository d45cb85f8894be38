/* The messages that a client may send, and the module that handles each. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

/* Handles one message. An error is the client's fault. */
bool client_messages_handle(struct scheduler *scheduler, struct client *client,
                            const struct message *message, struct error *err);

/* Whether messages of this type are handled again when the journal is replayed. */
bool client_messages_are_replayed(enum message_type type);
