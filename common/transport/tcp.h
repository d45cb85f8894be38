/* Wires over libuv TCP sockets. They carry host memory only. */
#pragma once

#include "common/os/loop.h"
#include "common/transport/address.h"
#include "common/transport/tls.h"
#include "common/transport/wire.h"

/* Until it is trusted, a peer may send only frames this small, and no chunks. */
#define STRANGER_FRAME_LIMIT (4 * KIB)
/* And only this much in all, which is enough for two handshakes with TLS. */
#define STRANGER_TOTAL_LIMIT (16 * KIB)

/* Listens on `address`, and updates it with the port that was chosen. */
bool tcp_listen(struct loop *loop, uv_tcp_t *server, union address *address,
                uv_connection_cb on_connection, struct error *err);

/* Both give NULL only if memory runs out. Other failures come as `broken`, maybe at once. */
struct wire *tcp_accept(struct loop *loop, uv_stream_t *server, const struct wire_events *events,
                        void *owner);
struct wire *tcp_dial(struct loop *loop, const union address *address,
                      const struct wire_events *events, void *owner);

void tcp_trust(struct wire *wire);

/*
 * These put TLS around all that follows, and take it off again. What has come in the old way after
 * the current frame is thrown away.
 */
bool tcp_start_tls(struct wire *wire, const struct tls_key *key, bool is_dialer, struct error *err);
void tcp_stop_tls(struct wire *wire);
bool tcp_is_encrypted(const struct wire *wire);

/* Has this host give signs of life at about that interval, even while the process is
 * suspended. */
void tcp_keep_probing(struct wire *wire, uint64_t interval);

/* Whether the peer's host has given one since the last call. The peer itself need not have. */
bool tcp_host_has_spoken(struct wire *wire);

/* Whether some of what was sent has yet to reach the kernel. */
bool tcp_has_backlog(const struct wire *wire);

/* Tells the peer that nothing more will come, but goes on reading. */
void tcp_shut_down(struct wire *wire);

/* Whether the peer has shut its end, or the connection is dead. */
bool tcp_has_ended(const struct wire *wire);

union address tcp_local_address(const struct wire *wire);
union address tcp_peer_address(const struct wire *wire);

/* Stops reading, and returns a descriptor of the socket that outlives the wire, or -1. */
int tcp_detach(struct wire *wire);
