/*
 * Passes bytes between a client's socket and a worker, for a client that can reach only the
 * scheduler. The two then run their own handshake through it.
 */
#pragma once

#include "common/os/loop.h"
#include "common/transport/address.h"

/* Takes `client_socket`. The relay joins `relays`, and frees itself when either end closes. */
void relay_start(struct loop *loop, struct list *relays, int client_socket,
                 const union address *worker);

void relays_close(struct list *relays);
