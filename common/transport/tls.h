/*
 * TLS 1.3 between two processes that share a secret. It uses an external pre-shared key with ECDHE,
 * and no certificates.
 *
 * A stream does no I/O. The caller passes in the peer's ciphertext with tls_feed(), and after each
 * other call it sends the peer whatever tls_take_output() gives.
 */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct tls_key;
struct tls;

enum tls_role {
    TLS_DIALER,
    TLS_LISTENER,
};

/* Derives a key from the secret, which need not outlive the call. */
struct tls_key *tls_key_create(struct span secret, struct error *err);

/* Accepts NULL. Streams that were created with the key may outlive it. */
void tls_key_destroy(struct tls_key *key);

/* Creates a stream and starts its handshake, so a dialer has output at once. */
struct tls *tls_create(const struct tls_key *key, enum tls_role role, struct error *err);

/* Accepts NULL. */
void tls_destroy(struct tls *tls);

/* Encrypts `plaintext` into the output. Until the handshake has ended, it is queued instead. */
bool tls_write(struct tls *tls, struct span plaintext, struct error *err);

/* Copies bytes that have come from the peer into the stream. Returns false if memory runs out. */
MUST_USE bool tls_feed(struct tls *tls, struct span ciphertext);

/*
 * Decrypts at most one TLS record of what has been fed, and returns the number of bytes that it put
 * in `plaintext`. Returns 0 if more must be fed first, and -1 on an error. The error's status is
 * TREADLE_DENIED if the peer has another secret.
 */
ssize_t tls_read(struct tls *tls, void *plaintext, size_t capacity, struct error *err);

/* The bytes that were fed after the last record read. They last until the stream's next use. */
struct span tls_unread(const struct tls *tls);

/* The number of bytes that wait to be sent to the peer. Reading adds to them, as writing does. */
size_t tls_output_size(const struct tls *tls);

/* Moves all of the output to `ciphertext`, which must have room for tls_output_size() bytes. */
void tls_take_output(struct tls *tls, void *ciphertext);
