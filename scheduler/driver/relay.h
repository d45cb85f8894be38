/*
 * A relay passes bytes between a client and a worker, for a client that can reach only the
 * scheduler. The two run their own handshake through it, and it interprets nothing that they send.
 */
#pragma once

#include "common/base/list.h"
#include "common/os/loop.h"
#include "common/transport/address.h"

/*
 * Takes over `client_socket`, and connects it to the worker. The relay is in the list `relays`
 * until either side closes or fails. It then closes the other side, and frees itself.
 */
void relay_start(struct loop *loop, struct list *relays, int client_socket,
                 const union address *worker);

/* Closes every relay in the list. The loop frees them afterwards. */
void relay_close_all(struct list *relays);
