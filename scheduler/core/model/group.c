/* A group and the array of its ranks are one allocation. */
#include "scheduler/core/model/group.h"

#include "common/base/must.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/scheduler.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct group_table *group_table_create(void)
{
    struct group_table *groups = NEW(struct group_table);
    list_init(&groups->due);
    list_init(&groups->doubting);
    list_init(&groups->committing);
    list_init(&groups->lines);
    groups->look_at = NEVER;
    return groups;
}

void group_table_destroy(struct group_table *groups)
{
    assert(groups->by_id.count == 0 && list_is_empty(&groups->lines));
    map_free(&groups->by_id);
    map_free(&groups->lines_by_class);
    free(groups);
}

/* ---- Ranks ---- */

static struct group *create_group(struct group_table *groups, uint64_t id, size_t size)
{
    struct group *group = must_alloc(sizeof *group + size * sizeof(struct task *));
    group->id = id;
    group->size = size;
    list_init(&group->due_entry);
    list_init(&group->commit_entry);
    must(map_put(&groups->by_id, id, group));
    return group;
}

static void destroy_group(struct group_table *groups, struct group *group)
{
    map_remove(&groups->by_id, group->id);
    list_remove(&group->due_entry);
    list_remove(&group->commit_entry);
    group_reset_run(group);
    failure_release(group->failure);
    failure_release(group->doubt.failure);
    free(group);
}

static bool is_next_rank(const struct group *group, const struct task *task, size_t rank)
{
    const struct task *first = group->ranks[0];
    return rank == group->submitted_count && rank < group->size && first &&
           first->client == task->client && first->task_class == task->task_class;
}

bool group_add_rank(struct scheduler *scheduler, struct task *task, uint64_t id, size_t rank)
{
    struct group *group = map_get(&scheduler->groups->by_id, id);
    if (id == task->id && rank == 0)
        group = create_group(scheduler->groups, id, task->task_class->needs.ranks);
    else if (!group || !is_next_rank(group, task, rank))
        return false;

    task->group = group;
    task->rank = rank;
    group->ranks[group->submitted_count++] = task;
    group->open_count++;
    group_review_soon(scheduler, group);
    return true;
}

void group_remove_rank(struct scheduler *scheduler, struct task *task)
{
    struct group *group = task->group;
    group_leave_line(scheduler, group);
    group->ranks[task->rank] = NULL;
    task->group = NULL;
    if (--group->open_count == 0)
        destroy_group(scheduler->groups, group);
}

void group_review_soon(struct scheduler *scheduler, struct group *group)
{
    list_move_back(&scheduler->groups->due, &group->due_entry);
}

void group_reset_run(struct group *group)
{
    span_free(group->run.value);
    group->run = (struct group_run){0};
}

/* ---- Lines ---- */

static bool goes_before_in_line(const struct group *a, const struct group *b)
{
    const struct task *first = a->ranks[0], *second = b->ranks[0];
    if (first->priority != second->priority)
        return first->priority > second->priority;
    return first->sequence < second->sequence;
}

static struct group_line *find_or_create_line(struct group_table *groups, uint64_t key)
{
    struct group_line *line = map_get(&groups->lines_by_class, key);
    if (line)
        return line;
    line = NEW(struct group_line);
    line->key = key;
    list_init(&line->groups);
    list_push_back(&groups->lines, &line->entry);
    must(map_put(&groups->lines_by_class, key, line));
    return line;
}

void group_join_line(struct scheduler *scheduler, struct group *group)
{
    if (group->line)
        return;
    group->line = find_or_create_line(scheduler->groups, (uintptr_t)group->ranks[0]->task_class);
    struct list *line = &group->line->groups;
    struct group *ahead = list_last(line, struct group, line_entry);
    while (ahead && goes_before_in_line(group, ahead))
        ahead = list_previous(line, ahead, struct group, line_entry);
    list_push_front(ahead ? &ahead->line_entry : line, &group->line_entry);
    if (ahead)
        return;

    struct group *displaced = list_next(line, group, struct group, line_entry);
    if (displaced)
        group_release_claim(scheduler, displaced);
    scheduler->groups->have_lines_changed = true;
}

void group_leave_line(struct scheduler *scheduler, struct group *group)
{
    struct group_line *line = group->line;
    if (!line)
        return;
    group_release_claim(scheduler, group);
    group->claim.made_at = 0;
    list_remove(&group->line_entry);
    group->line = NULL;
    scheduler->groups->have_lines_changed = true;
    if (list_is_empty(&line->groups)) {
        list_remove(&line->entry);
        free(map_remove(&scheduler->groups->lines_by_class, line->key));
    }
}

/* ---- Claims ---- */

void group_claim_worker(struct group *group, struct worker *worker)
{
    assert(!worker->claimed_by);
    worker->claimed_by = group;
    worker->host->claimed_count++;
    must(vec_push(&group->claim.workers, worker));
}

void group_release_claim(struct scheduler *scheduler, struct group *group)
{
    vec_each(claimed, &group->claim.workers) {
        struct worker *worker = *claimed;
        worker->claimed_by = NULL;
        worker->host->claimed_count--;
        worker_wake(scheduler, worker);
        waiters_notify(scheduler, worker->host);
        waiters_wake_for_gpus(scheduler, worker);
    }
    vec_free(&group->claim.workers);
}
