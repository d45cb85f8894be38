/*
 * A group is known only by a hash of what its executors were started for. So its members need not
 * all suit an attempt, and each is checked before it is used.
 */
#include "worker/core/executors/executor_index.h"

#include "common/base/hash.h"
#include "worker/core/executors/executor.h"

#include <assert.h>

struct executor_group {
    uint64_t key;
    size_t member_count;
    struct list idle; /* the one that was used last comes first */
};

void executor_index_init(struct executor_index *index)
{
    *index = (struct executor_index){0};
    for (size_t is_shell = 0; is_shell < 2; is_shell++) {
        for (size_t is_cpu_only = 0; is_cpu_only < 2; is_cpu_only++) {
            struct executor_kind *kind = &index->kinds[is_shell][is_cpu_only];
            list_init(&kind->starting);
            list_init(&kind->leaving);
            list_init(&kind->idle);
        }
    }
    list_init(&index->streaming);
    list_init(&index->recipients);
    list_init(&index->due);
}

void executor_index_free(struct executor_index *index)
{
    assert(index->by_id.count == 0 && index->groups.count == 0);
    map_free(&index->by_id);
    map_free(&index->groups);
    heap_free(&index->timers);
}

/* ---- Filing ---- */

static struct executor_kind *kind_of(const struct executor *executor)
{
    return &executor->entries.index->kinds[executor->is_shell][executor->is_cpu_only];
}

static void set_counted(struct executor *executor, bool is_counted)
{
    kind_of(executor)->count += (size_t)is_counted - executor->entries.is_counted;
    executor->entries.is_counted = is_counted;
}

static uint64_t group_key(const struct attempt *attempt)
{
    uint64_t key = hash_number(attempt->function->definition.runtime_hash, attempt->cpus);
    return hash_number(key, attempt->is_cpu_task);
}

static struct executor_group *join_group(struct executor_index *index, uint64_t key)
{
    struct executor_group *group = map_get(&index->groups, key);
    if (!group) {
        group = NEW(struct executor_group);
        group->key = key;
        list_init(&group->idle);
        must(map_put(&index->groups, key, group));
    }
    group->member_count++;
    return group;
}

void executor_index_add(struct executor_index *index, struct executor *executor,
                        const struct attempt *attempt)
{
    struct executor_entries *entries = &executor->entries;
    *entries = (struct executor_entries){
        .index = index, .group = join_group(index, group_key(attempt)), .review_at = NEVER};
    list_init(&entries->state);
    list_init(&entries->idle_in_group);
    list_init(&entries->recipient);
    list_init(&entries->due);
    must(map_put(&index->by_id, executor->id, executor));

    executor_index_update(executor);
}

void executor_index_remove(struct executor *executor)
{
    struct executor_entries *entries = &executor->entries;
    struct executor_index *index = entries->index;
    list_remove(&entries->state);
    list_remove(&entries->idle_in_group);
    list_remove(&entries->recipient);
    list_remove(&entries->due);
    heap_remove(&index->timers, &entries->timer);
    map_remove(&index->by_id, executor->id);
    set_counted(executor, false);
    if (--entries->group->member_count == 0)
        free(map_remove(&index->groups, entries->group->key));
}

void executor_index_update(struct executor *executor)
{
    struct executor_entries *entries = &executor->entries;
    list_remove(&entries->state);
    list_remove(&entries->idle_in_group);
    set_counted(executor, !executor->life && !executor->is_waiting);
    if (executor->state == EXECUTOR_STARTING) {
        list_push_back(&kind_of(executor)->starting, &entries->state);
    } else if (executor_is_leaving(executor)) {
        list_push_back(&kind_of(executor)->leaving, &entries->state);
    } else if (executor_is_idle(executor)) {
        list_push_back(&kind_of(executor)->idle, &entries->state);
        list_push_front(&entries->group->idle, &entries->idle_in_group);
    } else if (!executor->has_cpu_launch && !executor->life) {
        list_push_back(&entries->index->streaming, &entries->state);
    }
    executor_review_soon(executor);
}

struct executor *executor_index_find_idle(const struct executor_index *index,
                                          const struct attempt *attempt)
{
    const struct executor_group *group = map_get(&index->groups, group_key(attempt));
    if (!group)
        return NULL;
    list_each(executor, &group->idle, struct executor, entries.idle_in_group)
        if (executor_suits(executor, attempt))
            return executor;
    return NULL;
}

/* ---- Reviews ---- */

void executor_review_soon(struct executor *executor)
{
    struct executor_entries *entries = &executor->entries;
    if (list_is_empty(&entries->due))
        list_push_back(&entries->index->due, &entries->due);
}

void executor_review_at(struct executor *executor, uint64_t time)
{
    struct executor_entries *entries = &executor->entries;
    if (time >= entries->review_at)
        return;
    entries->review_at = time;
    must(heap_set(&entries->index->timers, &entries->timer, time, executor->id));
}

struct executor *executor_index_take_due(struct executor_index *index, uint64_t now)
{
    struct executor *executor = list_pop(&index->due, struct executor, entries.due);
    if (!executor && executor_index_deadline(index) <= now)
        executor = heap_first(&index->timers, struct executor, entries.timer);
    if (executor) {
        heap_remove(&index->timers, &executor->entries.timer);
        executor->entries.review_at = NEVER;
    }
    return executor;
}

uint64_t executor_index_deadline(const struct executor_index *index)
{
    const struct heap_entry *first = heap_top(&index->timers);
    return first ? first->key : NEVER;
}
