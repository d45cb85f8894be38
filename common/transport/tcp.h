/*
 * Wires over libuv's TCP sockets, with or without TLS. They carry only host memory. Every `wire`
 * parameter here must have come from tcp_dial() or tcp_accept(), and the rules of wire.h apply.
 */
#pragma once

#include "common/os/loop.h"
#include "common/transport/address.h"
#include "common/transport/tls.h"
#include "common/transport/wire.h"

/*
 * Until tcp_trust(), a peer may send no chunks, only small frames, and few bytes in all. The total
 * is enough for two handshakes with TLS, which a relayed link needs.
 */
#define UNTRUSTED_FRAME_LIMIT (4 * KIB)
#define UNTRUSTED_TOTAL_LIMIT (16 * KIB)

/* ---- Connecting ---- */

/*
 * Listens on `address`, and updates it with the port that was chosen. `server` is initialised even
 * if this fails, so the caller must close it in either case.
 */
bool tcp_listen(struct loop *loop, uv_tcp_t *server, union address *address,
                uv_connection_cb on_connection, struct error *err);

/*
 * These return NULL only if memory runs out. Any other failure raises `broken`, perhaps before the
 * call returns. `events` must outlive the wire.
 */
struct wire *tcp_accept(struct loop *loop, uv_stream_t *server, const struct wire_events *events,
                        void *owner);
struct wire *tcp_dial(struct loop *loop, const union address *address,
                      const struct wire_events *events, void *owner);

/* Lifts the limits on an untrusted peer. Call it once the peer has authenticated. */
void tcp_trust(struct wire *wire);

union address tcp_local_address(const struct wire *wire);
union address tcp_peer_address(const struct wire *wire);

/* ---- Encryption ---- */

/*
 * Puts TLS around all that follows, in both directions. If this is called from the `frame` event,
 * any plaintext that was read after that frame is discarded.
 */
bool tcp_start_tls(struct wire *wire, const struct tls_key *key, enum tls_role role,
                   struct error *err);

/*
 * Goes back to plaintext, if the wire uses TLS. Call it from the `frame` event. Anything that has
 * been decrypted after that frame is discarded.
 */
void tcp_stop_tls(struct wire *wire);

bool tcp_is_encrypted(const struct wire *wire);

/* ---- Watching the peer ---- */

/* Makes this host send a probe about every `interval`, even while this process is suspended. */
void tcp_enable_keepalive(struct wire *wire, uint64_t interval);

/*
 * Counts the segments that the peer's host has sent. Its kernel sends probes and acknowledgements
 * by itself, so the count may rise while the peer is suspended.
 */
uint32_t tcp_segments_received(const struct wire *wire);

/* Whether some of what was sent has yet to reach the kernel. */
bool tcp_has_backlog(const struct wire *wire);

/* Whether the peer has shut down its end, or the connection is dead. */
bool tcp_has_ended(const struct wire *wire);

/* ---- Ending ---- */

/* Shuts down the sending side, and goes on reading. `broken` comes when the peer closes too. */
void tcp_shut_down(struct wire *wire);

/*
 * Stops reading, and returns a duplicate of the socket's descriptor, which the caller owns, or -1.
 * The wire must still be closed.
 */
int tcp_detach(struct wire *wire);
