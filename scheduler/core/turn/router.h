/* Decodes a peer's messages, and hands each to its handler. */
#pragma once

#include "common/base/error.h"

struct peer;
struct router;
struct scheduler;

struct router *router_create(void);
void router_destroy(struct router *router);

/*
 * Handles the messages in order, and stops at the first error, which is the peer's fault. Live
 * messages and those of the journal both come this way.
 */
bool router_deliver(struct scheduler *scheduler, struct peer *peer, struct span messages,
                    struct error *err);
