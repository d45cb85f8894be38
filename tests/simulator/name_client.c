/*
 * Stands for a program that publishes values, and for `treadle down` and `treadle up`, which save
 * and restore them. It works in rounds of four kinds, with one request at a time:
 *
 *   publish   put a new value, publish it under a name, and look the name up
 *   delete    publish nothing under a name, and look the name up
 *   save      stamp the names, list them, and remember each stamp with its value
 *   restore   put a value that was saved at any time, restore its name, and look the name up
 *
 * It checks that a lookup gives only the name's latest value, however stale the restored one is,
 * and that a stamp lasts exactly as long as its value. Simulated buffers have no bytes, so every
 * value has a size of its own to tell it by. The last rounds delete the names, to leave nothing.
 */
#include "tests/simulator/name_client.h"

#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

enum {
    NAME_COUNT = 3
};

/* Each name is the digit of its index. */
static const char *const names[NAME_COUNT] = {"0", "1", "2"};

struct named_value {
    size_t name_index;
    uint64_t size;
    uint64_t stamp; /* 0 unless the value has been saved */
};

struct name_client {
    struct sim_peer peer;
    uint64_t last_id, last_size; /* that the client has used */
    size_t rounds_left;
    uint64_t published_sizes[NAME_COUNT]; /* of each name's latest value, or 0 if it has none */
    VEC(struct named_value) saved_values;

    /* The round that is under way. */
    struct named_value value;
    uint64_t put;                   /* the id of the put that holds the value, or 0 */
    uint64_t request;               /* the id of the latest request, or 0 between rounds */
    enum message_type request_type; /* MSG_unknown between rounds */
};

/* ---- Requests ---- */

static void queue_release(struct name_client *client, uint64_t id)
{
    QUEUE(&client->peer, release, .buffers = {&id, 1});
}

static void release_put(struct name_client *client)
{
    if (client->put)
        queue_release(client, client->put);
    client->put = 0;
}

static void queue_request(struct name_client *client, enum message_type type)
{
    struct sim_peer *peer = &client->peer;
    const char *name = names[client->value.name_index];
    uint64_t request = ++client->last_id;
    client->request = request;
    client->request_type = type;
    switch (type) {
    case MSG_put:
        client->put = request;
        QUEUE(peer, put, .buffer = client->put, .size = client->value.size);
        break;
    case MSG_publish: /* With no put, this deletes the name. */
        QUEUE(peer, publish, .request = request, .buffer = client->put, .name = name);
        break;
    case MSG_stamp_names: /* The salts lie far apart, so that no stamp is ever made twice. */
        QUEUE(peer, stamp_names, .request = request, .salt = request << 16);
        break;
    case MSG_list_names:
        QUEUE(peer, list_names, .request = request);
        break;
    case MSG_lookup:
        QUEUE(peer, lookup, .request = request, .name = name);
        break;
    default:
        world_fail(peer->world, "a client of names has no request of type %d", type);
    }
}

/* ---- Rounds ---- */

/* Out of eight rounds, one deletes, two save, three restore if they can, and the rest publish. */
static void start_random_round(struct name_client *client)
{
    struct world *world = client->peer.world;
    uint64_t choice = world_draw(world, 8);
    client->value = (struct named_value){.name_index = world_draw(world, NAME_COUNT)};
    if (choice == 0) {
        queue_request(client, MSG_publish);
    } else if (choice <= 2) {
        queue_request(client, MSG_stamp_names);
    } else if (choice <= 5 && client->saved_values.count > 0) {
        client->value = client->saved_values.items[world_draw(world, client->saved_values.count)];
        queue_request(client, MSG_put);
    } else {
        client->value.size = ++client->last_size;
        queue_request(client, MSG_put);
    }
}

static void on_round_due(void *subject, struct span data)
{
    (void)data;
    struct name_client *client = subject;
    client->rounds_left--;
    if (client->rounds_left >= NAME_COUNT) {
        start_random_round(client);
    } else { /* Each of the last rounds deletes one name. */
        client->value = (struct named_value){.name_index = client->rounds_left};
        queue_request(client, MSG_publish);
    }
    sim_peer_flush(&client->peer);
}

static void end_round(struct name_client *client)
{
    struct world *world = client->peer.world;
    release_put(client);
    client->request = 0;
    client->request_type = MSG_unknown;
    if (client->rounds_left > 0)
        world_schedule(world, world_draw_duration(world) / 16, on_round_due, client, NO_BYTES);
}

/* ---- Replies ---- */

static void after_put(struct name_client *client)
{
    const struct named_value *value = &client->value;
    if (value->stamp) {
        QUEUE(&client->peer, restore_name, .name = names[value->name_index], .stamp = value->stamp,
              .buffer = client->put);
        queue_request(client, MSG_lookup);
    } else {
        queue_request(client, MSG_publish);
    }
}

static void after_publish(struct name_client *client)
{
    client->published_sizes[client->value.name_index] = client->put ? client->value.size : 0;
    queue_request(client, MSG_lookup);
}

static void save_value(struct name_client *client, const struct msg_name_status *status)
{
    size_t name_index = status->name[0] - '0';
    struct named_value value = {.name_index = name_index,
                                .size = client->published_sizes[name_index],
                                .stamp = status->stamp};
    vec_each(earlier, &client->saved_values) {
        bool is_same_value = earlier->size == value.size;
        bool has_same_stamp = earlier->stamp == value.stamp;
        EXPECT(client->peer.world, has_same_stamp == is_same_value,
               "the stamp of '%s' has not lasted just as long as its value", status->name);
    }
    must(vec_push(&client->saved_values, value));
}

static bool handle_listing_part(void *client, const struct message *message, struct error *err)
{
    (void)err;
    if (message->type == MSG_name_status)
        save_value(client, &message->name_status);
    return true;
}

static void save_listed_values(struct name_client *client, struct span listing)
{
    world_each_inner_message(client->peer.world, listing, handle_listing_part, client);
}

static void check_found_value(const struct name_client *client, const struct msg_ready *ready)
{
    const struct world *world = client->peer.world;
    size_t name_index = client->value.name_index;
    uint64_t latest_size = client->published_sizes[name_index];
    EXPECT(world, ready->size == latest_size, "the name '%s' does not give its latest value",
           names[name_index]);
    if (client->put && client->value.size == latest_size)
        EXPECT(world, ready->stored_as == client->put,
               "the name '%s' does not give the put that it was just given", names[name_index]);
}

static void check_failed_lookup(const struct name_client *client, const struct msg_failed *failed)
{
    const struct world *world = client->peer.world;
    size_t name_index = client->value.name_index;
    if (client->published_sizes[name_index] > 0)
        EXPECT(world, failed->status == TREADLE_LOST && world->may_lose_data,
               "the name '%s' has lost its value: %s", names[name_index], failed->message);
    else
        EXPECT(world, failed->status == TREADLE_NOT_FOUND,
               "the name '%s' should be unknown, but: %s", names[name_index], failed->message);
}

static void on_reply(struct name_client *client, const struct msg_ready *ready)
{
    switch (client->request_type) {
    case MSG_put:
        after_put(client);
        break;
    case MSG_publish:
        after_publish(client);
        break;
    case MSG_stamp_names:
        queue_request(client, MSG_list_names);
        break;
    case MSG_list_names:
        save_listed_values(client, ready->value);
        end_round(client);
        break;
    case MSG_lookup:
        check_found_value(client, ready);
        queue_release(client, client->request);
        end_round(client);
        break;
    default:
        world_fail(client->peer.world, "peer %lu has a reply to no request", client->peer.id);
    }
}

static void on_refusal(struct name_client *client, const struct msg_failed *failed)
{
    switch (client->request_type) {
    case MSG_put:
    case MSG_stamp_names:
        end_round(client);
        break;
    case MSG_publish:
        if (client->put) {
            /* The name may have got the value all the same. Deleting it removes the doubt. */
            release_put(client);
            queue_request(client, MSG_publish);
        } else {
            after_publish(client);
        }
        break;
    case MSG_lookup:
        check_failed_lookup(client, failed);
        queue_release(client, client->request);
        end_round(client);
        break;
    default:
        world_fail(client->peer.world, "a request about names has failed: %s", failed->message);
    }
}

/* ---- Uploads ---- */

/* An offer of a put, on its way to a worker. The worker then fetches the buffer. */
struct pending_offer {
    uint64_t buffer, worker_id;
};

static void on_offer_arrived(void *subject, struct span data)
{
    struct name_client *client = subject;
    const struct pending_offer *pending = data.data;
    struct sim_peer *worker = world_peer(client->peer.world, pending->worker_id);
    if (worker->is_gone || pending->buffer != client->put)
        return;
    struct msg_offer offer = {.buffer = pending->buffer, .size = client->value.size};
    struct worker_event event = {.kind = CLIENT_OFFERED, .id = client->peer.id, .offer = &offer};
    machine_notify(worker->machine, event);
}

/* The client keeps no copies, so it can upload a put only until that put has been answered. */
static void on_upload(struct name_client *client, const struct msg_upload *upload)
{
    struct world *world = client->peer.world;
    if (upload->buffer != client->request) {
        QUEUE(&client->peer, fetched, .buffer = upload->buffer, .status = TREADLE_LOST,
              .message = "gone");
    } else if (upload->holder) {
        struct pending_offer offer = {.buffer = upload->buffer, .worker_id = upload->holder};
        uint64_t delay = world_draw_link_delay(world);
        world_schedule(world, delay, on_offer_arrived, client, BYTES_OF(offer));
    }
}

/* ---- The session ---- */

static bool handle_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct name_client *client = context;
    if (message->type == MSG_upload)
        on_upload(client, &message->upload);
    else if (message->type == MSG_ready && message->ready.buffer == client->request)
        on_reply(client, &message->ready);
    else if (message->type == MSG_failed && message->failed.buffer == client->request)
        on_refusal(client, &message->failed);
    return true;
}

static void on_messages(struct sim_peer *peer, struct span messages)
{
    struct name_client *client = CONTAINER_OF(peer, struct name_client, peer);
    world_each_message(peer->world, messages, handle_message, client);
    sim_peer_flush(peer);
}

/* A new scheduler carries on with a put by itself. The reply to any other request may be lost. */
static void on_scheduler_restart(struct sim_peer *peer, uint64_t incarnation)
{
    struct name_client *client = CONTAINER_OF(peer, struct name_client, peer);
    QUEUE(peer, caught_up, .incarnation = incarnation);
    if (client->request_type != MSG_unknown && client->request_type != MSG_put) {
        queue_release(client, client->request);
        queue_request(client, client->request_type);
    }
    sim_peer_flush(peer);
}

static void finish_client(struct sim_peer *peer)
{
    struct name_client *client = CONTAINER_OF(peer, struct name_client, peer);
    EXPECT(peer->world, client->rounds_left == 0 && !client->request,
           "peer %lu is never answered about a name", peer->id);
    vec_free(&client->saved_values);
    free(client);
}

void name_client_start(struct world *world)
{
    struct name_client *client = NEW(struct name_client);
    *client = (struct name_client){
        .peer = {.on_messages = on_messages,
                 .on_scheduler_restart = on_scheduler_restart,
                 .finish = finish_client},
        .last_size = INLINE_LIMIT, /* so that every value lives on a worker, and needs saving */
        .rounds_left = NAME_COUNT + world_draw(world, 32),
    };
    sim_peer_join(world, &client->peer, PROGRAM_CLIENT, "namer");
    client->last_id = id_for(client->peer.id, 0);
    on_round_due(client, NO_BYTES);
}
