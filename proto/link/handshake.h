/*
 * The first step of setting up a link: each end proves that it knows the cluster's secret, and says
 * who and where it is. A handshake that succeeds starts the upgrade (upgrade.h).
 */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct link;

enum {
    HANDSHAKE_NONCE_SIZE = 16
};

/* What the two proofs cover. They are computed over these very bytes, so the layout is fixed. */
struct handshake_transcript {
    uint8_t listener_nonce[HANDSHAKE_NONCE_SIZE];
    uint8_t dialer_nonce[HANDSHAKE_NONCE_SIZE];
    uint64_t role, id, epoch, target; /* from the `hello`, in little-endian */
};

/* A link's state. A zeroed one is ready for use. */
struct handshake {
    struct handshake_transcript transcript;
    bool has_passed_relay; /* for a relayed link: the handshake with the scheduler is over */
};

/* Starts the handshake's deadline. A listener also sends its challenge. */
void handshake_begin(struct link *link);

/*
 * Handles a control message during the handshake, and may raise the link's `hello`, `welcome` or
 * `relay` event. If this fails, the caller must close the link.
 */
bool handshake_receive(struct link *link, const struct message *message, struct error *err);
