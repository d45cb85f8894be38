/* Creates and frees the records of clients, and checks the ids that they choose. */
#include "scheduler/core/model/client.h"

#include "proto/messages/ids.h"

#include <assert.h>

struct client *client_create(struct scheduler *scheduler, uint64_t id, const char *name)
{
    struct client *client = NEW(struct client);
    peer_init(scheduler, &client->peer, id, PROGRAM_CLIENT, name);
    list_init(&client->tasks);
    list_init(&client->leaving_entry);
    family_init(client);
    list_init(&client->functions);
    for (size_t i = 0; i < PROCESSOR_COUNT; i++)
        list_init(&client->lane_groups[i]);
    return client;
}

void client_destroy(struct client *client)
{
    assert(list_is_empty(&client->tasks));
    map_free(&client->aliases);
    map_free(&client->copies);
    bytes_free(&client->job_spec);
    peer_free(&client->peer);
    free(client);
}

bool client_use_ids(struct client *client, uint64_t first, uint64_t count, struct error *err)
{
    uint64_t last = first + count - 1;
    bool is_own = owner_of_id(first) == client->peer.id && owner_of_id(last) == client->peer.id;
    if (!is_own || first <= client->last_id)
        return fail(err, TREADLE_PROTOCOL, "the id %lu is not the client's to use", first);
    client->last_id = last;
    return true;
}
