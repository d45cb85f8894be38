/* The table of peers, and their outboxes. */
#include "scheduler/core/model/peer.h"

#include <assert.h>

struct peer_table *peer_table_create(void)
{
    struct peer_table *peers = NEW(struct peer_table);
    list_init(&peers->senders);
    list_init(&peers->away);
    return peers;
}

void peer_table_destroy(struct peer_table *peers)
{
    assert(peers->by_id.count == 0);
    map_free(&peers->by_id);
    free(peers);
}

void peer_init(struct scheduler *scheduler, struct peer *peer, uint64_t id, enum program role,
               const char *name)
{
    *peer = (struct peer){
        .id = id, .role = role, .name = must_copy_text(name), .has_session = id < SESSION_ID_LIMIT};
    list_init(&peer->outbox_entry);
    list_init(&peer->away_entry);
    list_init(&peer->unrecorded_entry);
    must(map_put(&scheduler->peers->by_id, id, peer));
}

void peer_drop_session(struct peer *peer)
{
    list_remove(&peer->outbox_entry);
    list_remove(&peer->unrecorded_entry);
    peer->has_session = false;
}

void peer_unlist(struct scheduler *scheduler, struct peer *peer)
{
    assert(!peer->has_left);
    map_remove(&scheduler->peers->by_id, peer->id);
    list_remove(&peer->outbox_entry);
    list_remove(&peer->unrecorded_entry);
    peer->has_left = true;
}

void peer_free(struct peer *peer)
{
    assert(peer->has_left);
    list_remove(&peer->away_entry);
    bytes_free(&peer->outbox);
    free(peer->name);
}

void peer_disconnect(struct scheduler *scheduler, struct peer *peer)
{
    if (peer_is_away(peer))
        return;
    const struct scheduler_options *options = &scheduler->options;
    uint64_t grace = peer->role == PROGRAM_CLIENT ? options->client_grace : options->worker_grace;
    peer->away_since = scheduler->now;
    peer->away_until = time_after(scheduler->now, grace);
    list_push_back(&scheduler->peers->away, &peer->away_entry);
}

struct bytes *peer_outbox(struct scheduler *scheduler, struct peer *peer)
{
    if (peer->has_left || !peer->has_session || scheduler->phase == PHASE_REPLAYING)
        peer->outbox.size = 0;
    else if (list_is_empty(&peer->outbox_entry))
        list_push_back(&scheduler->peers->senders, &peer->outbox_entry);
    return &peer->outbox;
}
