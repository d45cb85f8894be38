/*
 * Stands for a program that takes a lock again and again. In each round it requests the lock, holds
 * it for a while, and releases it. Some requests are only tries, and some are withdrawn before they
 * are granted. The client ends its last round by leaving or dying, without a release.
 *
 * It checks that it is never granted the lock while another client holds it, and that it gets
 * through all of its rounds.
 */
#include "tests/simulator/lock_client.h"

#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

enum {
    MAX_ROUNDS = 16
};

struct lock_client {
    struct sim_peer peer;
    uint64_t last_id; /* that the client has used */
    uint64_t request; /* the id of the present round's request, or 0 after the last round */
    size_t rounds_left;
};

/* ---- Rounds ---- */

static void on_round_end_due(void *client, struct span request);

static void schedule_round_end(struct lock_client *client)
{
    struct world *world = client->peer.world;
    uint64_t delay = world_draw_duration(world) / 8;
    world_schedule(world, delay, on_round_end_due, client, BYTES_OF(client->request));
}

static void start_round(struct lock_client *client)
{
    struct world *world = client->peer.world;
    client->request = ++client->last_id;
    bool is_try = world_draw_chance(world, 200);
    QUEUE(&client->peer, lock, .request = client->request, .name = "lock", .is_try = is_try);
    sim_peer_flush(&client->peer);

    bool has_timeout = is_try || world_draw_chance(world, 200);
    if (has_timeout)
        schedule_round_end(client);
}

/* Gives up the lock, or the wait for it. This does nothing if the request's round is over. */
static void end_round(struct lock_client *client, uint64_t request)
{
    struct world *world = client->peer.world;
    if (request != client->request)
        return;
    if (world->lock_holder == &client->peer)
        world->lock_holder = NULL;
    client->request = 0;
    client->rounds_left--;

    if (client->rounds_left > 0) {
        QUEUE(&client->peer, release, .buffers = {&request, 1});
        start_round(client);
    } else {
        bool is_graceful = world_draw_chance(world, 800);
        sim_peer_leave(&client->peer, is_graceful ? DEPARTURE_GRACEFUL : DEPARTURE_ABRUPT);
    }
}

static void on_round_end_due(void *client, struct span request)
{
    end_round(client, event_number(request));
}

/* A grant may cross the request's withdrawal, and a restarted scheduler may repeat a grant. */
static void on_granted(struct lock_client *client, uint64_t request)
{
    struct world *world = client->peer.world;
    if (request != client->request || world->lock_holder == &client->peer)
        return;
    EXPECT(world, !world->lock_holder, "peer %lu is granted a lock that another holds",
           client->peer.id);
    world->lock_holder = &client->peer;
    schedule_round_end(client);
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    struct lock_client *client = context;
    switch (message->type) {
    case MSG_ready:
        on_granted(client, message->ready.buffer);
        return true;
    case MSG_failed:
        end_round(client, message->failed.buffer);
        return true;
    case MSG_problem:
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct lock_client *client = CONTAINER_OF(peer, struct lock_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
}

/* A request for a lock survives a restart, so the client does not repeat it. */
static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    QUEUE(peer, caught_up, .incarnation = incarnation);
    sim_peer_flush(peer);
}

static void finish_client(struct sim_peer *peer)
{
    struct lock_client *client = CONTAINER_OF(peer, struct lock_client, peer);
    EXPECT(peer->world, client->rounds_left == 0, "peer %lu never gets the lock", peer->id);
    free(client);
}

void lock_client_start(struct world *world)
{
    struct lock_client *client = NEW(struct lock_client);
    *client = (struct lock_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .rounds_left = 1 + world_draw(world, MAX_ROUNDS),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "locker");
    client->last_id = id_for(client->peer.id, 0);
    start_round(client);
}
