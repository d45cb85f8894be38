/* Handles the `publish` and `lookup` messages, by which clients set, delete and look up names. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

bool name_requests_on_publish(struct scheduler *scheduler, struct client *client,
                              const struct msg_publish *request, struct error *err);
bool name_requests_on_lookup(struct scheduler *scheduler, struct client *client,
                             const struct msg_lookup *request, struct error *err);
