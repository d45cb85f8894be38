/*
 * A client's usage changes with each of its tasks, and it may have a group in a lane of every
 * worker. So a group's key is allowed to lag: it has a usage that is no higher than the client's. A
 * walk that comes to a group whose key lags moves it back to its true place, and goes on.
 */
#include "scheduler/core/model/lane.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task_class.h"

/* ---- Groups ---- */

static struct listing *first_listing(const struct lane_group *group)
{
    return tree_first(&group->listings, struct listing, node);
}

static void update_key(struct lane_group *group)
{
    struct tree_key key = client_rank(group->client, group->lane->sort.processor,
                                      first_listing(group)->node.key.tiebreak);
    tree_set(&group->lane->groups, &group->node, &key);
}

static uint64_t usage_in_key(const struct lane_group *group)
{
    return group->node.key.minor;
}

/* No key has a higher usage than the client, so the group's belongs at the back of the list. */
static void raise_key(struct lane_group *group)
{
    update_key(group);
    list_move_back(&group->client->lane_groups[group->lane->sort.processor], &group->entry);
}

void lane_on_usage_lowered(struct client *client, enum processor processor)
{
    const struct list *groups = &client->lane_groups[processor];
    struct lane_group *group = list_last(groups, struct lane_group, entry);
    while (group && usage_in_key(group) > client->usage[processor]) {
        update_key(group);
        group = list_previous(groups, group, struct lane_group, entry);
    }
}

static struct lane_group *create_group(struct lane *lane, struct client *client)
{
    struct lane_group *group = NEW(struct lane_group);
    group->lane = lane;
    group->client = client;
    list_init(&group->entry);
    tree_init(&group->listings);
    must(map_put(&lane->groups_by_client, (uintptr_t)client, group));
    return group;
}

static void destroy_group(struct lane_group *group)
{
    map_remove(&group->lane->groups_by_client, (uintptr_t)group->client);
    tree_remove(&group->lane->groups, &group->node);
    list_remove(&group->entry);
    free(group);
}

/* ---- Listings ---- */

void lane_add(struct lane *lane, struct queue *queue)
{
    struct client *client = queue->task_class->client;
    struct lane_group *known = map_get(&lane->groups_by_client, (uintptr_t)client);
    struct listing *listing = NEW(struct listing);
    listing->group = known ? known : create_group(lane, client);
    listing->queue = queue;
    list_push_back(&queue->listings, &listing->entry);
    lane_reorder(listing);
    if (!known)
        raise_key(listing->group);
}

void lane_remove(struct listing *listing)
{
    struct lane_group *group = listing->group;
    tree_remove(&group->listings, &listing->node);
    list_remove(&listing->entry);
    free(listing);
    if (tree_is_empty(&group->listings))
        destroy_group(group);
}

void lane_reorder(struct listing *listing)
{
    tree_set(&listing->group->listings, &listing->node, &listing->queue->rank);
}

/* ---- Walking ---- */

/* Returns the first listing of the group that comes after `previous`, which may be NULL. */
static struct listing *enter_next_group(struct lane *lane, const struct lane_group *previous)
{
    for (;;) {
        struct lane_group *group = previous
                                       ? tree_next(&lane->groups, previous, struct lane_group, node)
                                       : tree_first(&lane->groups, struct lane_group, node);
        if (!group)
            return NULL;
        bool is_last = !tree_next(&lane->groups, group, struct lane_group, node);
        if (is_last || usage_in_key(group) == group->client->usage[lane->sort.processor])
            return first_listing(group);
        raise_key(group);
    }
}

struct listing *lane_first(struct lane *lane)
{
    return enter_next_group(lane, NULL);
}

struct listing *lane_next(const struct listing *listing)
{
    const struct lane_group *group = listing->group;
    struct listing *next = tree_next(&group->listings, listing, struct listing, node);
    return next ? next : enter_next_group(group->lane, group);
}
