/* The monitor's roster has the descriptions. This file turns them into JSON. */
#include "scheduler/views/actors_view.h"

#include "scheduler/core/monitor/roster.h"
#include "scheduler/views/json_values.h"

static void add_actor(const struct msg_actor_info *actor, void *array)
{
    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(actor->name));
    json_object_set_new(object, "published_as", json_text(actor->published_as));
    json_object_set_new(object, "state", json_text(actor->state));
    json_object_set_new(object, "cause", json_text(actor->cause));
    json_object_set_new(object, "worker", json_text(actor->worker));
    json_object_set_new(object, "calls", json_count(actor->call_count));
    json_object_set_new(object, "restarts_left", json_count(actor->restarts_left));
    json_object_set_new(object, "is_generator", json_boolean(actor->is_generator));
    json_array_append_new(array, object);
}

static void add_group(const struct msg_group_info *group, void *array)
{
    json_t *workers = json_array();
    for (size_t i = 0; i < group->workers.count; i++)
        json_array_append_new(workers, json_text(group->workers.items[i]));

    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(group->name));
    json_object_set_new(object, "state", json_text(group->state));
    json_object_set_new(object, "ranks", json_count(group->ranks));
    json_object_set_new(object, "workers", workers);
    json_array_append_new(array, object);
}

void actors_view_add(json_t *overview, const struct viewer *viewer)
{
    json_t *actors = json_array(), *groups = json_array();
    roster_each_actor(viewer->scheduler, add_actor, actors);
    roster_each_group(viewer->scheduler, add_group, groups);
    json_object_set_new(overview, "actors", actors);
    json_object_set_new(overview, "groups", groups);
}
