/* Shared by link.c, which owns a link's life, handshake.c and upgrade.c. */
#pragma once

#include "proto/link.h"

/* ---- link.c ---- */

/* The events of a link's UCX wire. */
extern const struct wire_events link_ucx_events;

/* Sends one of the link's own messages. Running out of memory closes the link. */
void link_say(struct link *link, struct wire *wire, enum message_type type, const void *body);
#define SAY(link, wire, name, ...) \
    link_say(link, wire, MSG_##name, &(struct msg_##name){__VA_ARGS__})

/* Calls `on_expiry` unless the link's next step comes in time. */
void link_set_deadline(struct link *link, uint64_t duration, uv_timer_cb on_expiry);
void link_on_silence(uv_timer_t *timer);

void link_come_up(struct link *link);

/* Ends the link without a word, since its socket has passed to a relay. */
void link_abandon(struct link *link);

/* Gives up on the peer's half of closing. */
void link_stop_waiting(struct link *link);

/* ---- handshake.c: both ends prove that they know the secret ---- */

void handshake_begin(struct link *link);
bool handshake_receive(struct link *link, const struct message *message, struct error *err);

/* ---- upgrade.c: the ends agree on UCX or TCP ---- */

void upgrade_begin(struct link *link);
bool upgrade_receive(struct link *link, const struct message *message, struct error *err);
void upgrade_ucx_failed(struct link *link, const struct error *cause);

/* Takes UCX as agreed. Traffic over UCX may bring the verdict before the socket does. */
void upgrade_finish_on_ucx(struct link *link);
