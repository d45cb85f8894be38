/* The messages that a worker may send, and the module that handles each. */
#pragma once

#include "proto/codec/message.h"

struct scheduler;
struct worker;

/* Handles one message. An error is the worker's fault. */
bool worker_messages_handle(struct scheduler *scheduler, struct worker *worker,
                            const struct message *message, struct error *err);
