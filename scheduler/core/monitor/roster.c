/* Nothing is kept here. Each description is worked out from the records when it is asked for. */
#include "scheduler/core/monitor/roster.h"

#include "common/base/must.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

/* A sweep may have very many groups that wait. */
enum {
    GROUP_LIMIT = 1000
};

/* ---- Actors ---- */

static const char *first_name_of(const struct buffer *handle)
{
    list_each(alias, &handle->aliases, struct alias, entry)
        if (!alias->client)
            return alias->name;
    return "";
}

static const char *state_of_instance(const struct instance *instance)
{
    if (!instance->life->attempt)
        return "waiting";
    if (!instance->life->attempt->is_settled)
        return "starting";
    return instance->call_count > 0 ? "busy" : "idle";
}

static void describe_instance(struct msg_actor_info *info, const struct instance *instance)
{
    const struct task *life = instance->life;
    info->state = state_of_instance(instance);
    info->worker = life->attempt ? life->attempt->worker->peer.name : "";
    const struct actor *actor = instance->actor;
    bool is_alone = actor->instances.next == actor->instances.previous;
    info->call_count = is_alone ? actor->call_count : instance->call_count;
    info->restarts_left = life->retries_left;
    info->if_drained = life->retries_left > 0
                           ? "will be restarted on another worker, and will lose its state"
                           : "has no restarts left, so the worker stays until it has ended";
}

void roster_each_actor(const struct scheduler *scheduler, roster_actor_visitor *visit,
                       void *context)
{
    list_each(actor, &scheduler->actors->all, struct actor, entry) {
        struct msg_actor_info info = {.actor = actor->handle->id,
                                      .name = actor->name,
                                      .state = "dead",
                                      .published_as = first_name_of(actor->handle->outputs),
                                      .is_generator = actor->is_generator,
                                      .worker = "",
                                      .cause = actor->failure ? actor->failure->message : ""};
        if (actor->failure) {
            visit(&info, context);
            continue;
        }
        list_each(instance, &actor->instances, struct instance, entry) {
            describe_instance(&info, instance);
            visit(&info, context);
        }
    }
}

/* ---- Groups ---- */

static const struct task *any_rank(const struct group *group)
{
    group_each_rank(rank, group)
        return rank;
    return NULL;
}

static bool has_workers(const struct group *group)
{
    return any_rank(group)->attempt != NULL;
}

static const char *state_of_group(const struct group *group)
{
    if (group->failure || group->doubt.failure || any_rank(group)->state == TASK_RETRACTED)
        return "stopping";
    if (has_workers(group))
        return group->run.has_started ? "running" : "starting";
    return "waiting";
}

static void visit_group(const struct group *group, roster_group_visitor *visit, void *context)
{
    VEC(const char *) workers = {0};
    group_each_rank(rank, group)
        if (rank->attempt)
            must(vec_push(&workers, rank->attempt->worker->peer.name));
    const struct function *function = any_rank(group)->function;
    visit(&(struct msg_group_info){.group = group->id,
                                   .name = function ? function->definition.message.name : "",
                                   .ranks = group->size,
                                   .state = state_of_group(group),
                                   .workers = {workers.items, workers.count}},
          context);
    vec_free(&workers);
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(const struct group *const *)left;
    const struct group *b = *(const struct group *const *)right;
    if (has_workers(a) != has_workers(b))
        return has_workers(a) ? -1 : 1;
    return a->id > b->id ? 1 : -1;
}

void roster_each_group(const struct scheduler *scheduler, roster_group_visitor *visit,
                       void *context)
{
    VEC(const struct group *) groups = {0};
    map_each(group, &scheduler->groups->by_id, struct group)
        must(vec_push(&groups, group));
    if (groups.count > 1)
        qsort(groups.items, groups.count, sizeof(struct group *), compare_groups);
    for (size_t i = 0; i < min_u64(groups.count, GROUP_LIMIT); i++)
        visit_group(groups.items[i], visit, context);
    vec_free(&groups);
}

/* ---- Counts ---- */

static size_t count_living_actors(const struct worker *worker)
{
    size_t count = 0;
    list_each(attempt, &worker->aside, struct attempt, entry)
        count += attempt->task && attempt_is_life(attempt) && attempt->is_settled;
    return count;
}

size_t roster_task_count_on(const struct worker *worker)
{
    return worker->attempt_count + worker->aside_count - count_living_actors(worker);
}

size_t roster_task_count(const struct scheduler *scheduler)
{
    size_t count = scheduler->tasks->open_count;
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        count -= count_living_actors(worker);
    return count;
}
