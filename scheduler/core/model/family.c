/* Few attempts have more than one client, so those of each are a chain. */
#include "scheduler/core/model/family.h"

#include "common/base/must.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/scheduler.h"

#include <assert.h>

struct families *families_create(void)
{
    struct families *families = NEW(struct families);
    list_init(&families->due);
    return families;
}

void families_destroy(struct families *families)
{
    assert(families->by_parent.count == 0 && list_is_empty(&families->due));
    map_free(&families->by_parent);
    free(families);
}

/* ---- Members ---- */

void family_init(struct client *client)
{
    client->family.root = client;
    list_init(&client->family.entry);
    list_init(&client->family.due_entry);
    list_init(&client->family.members);
    list_init(&client->family.unswept);
}

void family_join(struct client *client, struct client *root)
{
    assert(client_is_root(client) && client_is_root(root) && client != root);
    client->family.root = root;
    list_push_back(&root->family.members, &client->family.entry);
    root->family.has_had_members = true;
}

void family_leave(struct scheduler *scheduler, struct client *client)
{
    assert(list_is_empty(&client->family.members));
    family_set_parent(scheduler, client, 0);
    list_remove(&client->family.entry);
    list_remove(&client->family.due_entry);
}

void family_review_soon(struct scheduler *scheduler, struct client *client)
{
    if (!client->peer.has_left)
        list_move_back(&scheduler->families->due, &client->family.due_entry);
}

/* ---- Parents ---- */

static void leave_parent(struct map *by_parent, struct client *client)
{
    struct client *first = map_remove(by_parent, client->family.parent);
    struct client **link = &first;
    while (*link != client)
        link = &(*link)->family.next_sibling;
    *link = client->family.next_sibling;
    if (first)
        must(map_put(by_parent, client->family.parent, first));
}

void family_set_parent(struct scheduler *scheduler, struct client *client, uint64_t attempt)
{
    struct map *by_parent = &scheduler->families->by_parent;
    struct family_member *member = &client->family;
    if (member->parent)
        leave_parent(by_parent, client);
    member->parent = attempt;
    member->last_id_before = client->last_id;
    member->has_parent_stopped = false;
    if (attempt) {
        member->next_sibling = map_remove(by_parent, attempt);
        must(map_put(by_parent, attempt, client));
    }
}

void family_on_attempt_stopped(struct scheduler *scheduler, uint64_t attempt)
{
    const struct map *by_parent = &scheduler->families->by_parent;
    if (by_parent->count == 0)
        return;
    for (struct client *client = map_get(by_parent, attempt); client;
         client = client->family.next_sibling) {
        client->family.has_parent_stopped = true;
        family_review_soon(scheduler, client);
    }
}
