/* Shared by link.c, which owns a link's life, handshake.c, upgrade.c and heartbeat.c. */
#pragma once

#include "proto/link/link.h"

/* ---- link.c ---- */

/* The events of a link's UCX wire. */
extern const struct wire_events link_ucx_events;

/* The one that carries the owner's frames and chunks. */
static inline struct wire *link_main_wire(const struct link *link)
{
    return link->is_ucx ? link->ucx : link->tcp;
}

static inline bool link_shares_host(const struct link *link)
{
    return strcmp(link->node->place.host, link->peer_place.host) == 0;
}

/* Whether UCX may use shared memory. */
static inline bool link_is_local(const struct link *link)
{
    return link_shares_host(link) && link->node->place.network == link->peer_place.network;
}

/* Sends one of the link's own messages. Running out of memory closes the link. */
void link_say(struct link *link, struct wire *wire, enum message_type type, const void *body);
#define SAY(link, wire, name, ...) \
    link_say(link, wire, MSG_##name, &(struct msg_##name){__VA_ARGS__})

/* Calls `on_expiry` unless the link's next step comes in time. */
void link_set_deadline(struct link *link, uint64_t duration, uv_timer_cb on_expiry);
void link_on_silence(uv_timer_t *timer);

/* The peer has proved that it knows the secret. */
void link_trust(struct link *link);

void link_come_up(struct link *link);

/* The peer lives, but nothing comes from it over UCX. */
void link_on_ucx_stalled(struct link *link, const struct error *cause);

/* Closes every UCX link and starts UCX afresh, if that may be what this link needs. */
bool link_renew_ucx(struct link *link);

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

/* ---- heartbeat.c: noticing silence ---- */

/* Call it when a link has been authenticated. */
void heartbeat_start(struct node *node);
void heartbeat_set_timeout(struct node *node, uint64_t timeout);
/* Has the kernel give signs of life on a held link, since it is never suspended. */
void heartbeat_enlist_kernel(struct link *link);
void heartbeat_receive(struct link *link, const struct msg_heartbeat *heartbeat);
