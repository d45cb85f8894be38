/*
 * TLS 1.3 between two holders of one secret: an external PSK with ECDHE, and no certificates. It
 * does no I/O: the caller carries the sealed bytes both ways.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

#include <sys/types.h>

struct tls_key;
struct tls;

struct tls_key *tls_key_create(struct span secret, struct error *err);
/* Accepts NULL. Streams that were made with it may outlive it. */
void tls_key_destroy(struct tls_key *key);

struct tls *tls_create(const struct tls_key *key, bool is_dialer, struct error *err);
/* Accepts NULL. */
void tls_destroy(struct tls *tls);

/* What is written before the handshake has ended is held until then. */
bool tls_write(struct tls *tls, struct span plain, struct error *err);

/* Gives at most one record's bytes, 0 if more must be fed first, or -1. */
ssize_t tls_read(struct tls *tls, void *plain, size_t capacity, struct error *err);

/* Takes bytes from the peer. False if memory runs out. */
MUST_USE bool tls_feed(struct tls *tls, struct span sealed);

/* What has been fed and lies past the last record read. It lasts until the next call. */
struct span tls_unread(const struct tls *tls);

/* Writing and reading both make bytes for the peer. Taking gets all of them. */
size_t tls_output_size(const struct tls *tls);
void tls_take_output(struct tls *tls, void *sealed);
