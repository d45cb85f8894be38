/*
 * What the workers offer cuts each amount into ranges. Two tasks of one sort whose amounts lie in
 * the same ranges could run on exactly the same workers, and so share a lane. How many lanes a
 * worker has therefore depends on how the workers differ, and not on how the tasks do.
 *
 * Making a shared lane takes a look at every worker, so an empty lane is kept for a while.
 */
#include "scheduler/core/model/lane_table.h"

#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>
#include <search.h>

#define EMPTY_LANE_LIFETIME SECOND

/* ---- Sorts ---- */

static int compare_sorts(const struct task_class *a, const struct task_class *b)
{
    if (a == b)
        return 0;
    if (a->key.is_large != b->key.is_large)
        return a->key.is_large ? 1 : -1;
    if (needs_are_bound(&a->needs) != needs_are_bound(&b->needs)) /* a paused worker takes these */
        return needs_are_bound(&a->needs) ? 1 : -1;
    return amounts_compare_sorts(&a->needs, &b->needs);
}

/* The tree holds the lanes' `sort` fields, which keeps the key of a search small. */
static int compare_lane_sorts(const void *left, const void *right)
{
    const struct lane_sort *a = left, *b = right;
    if (a->processor != b->processor)
        return a->processor > b->processor ? 1 : -1;
    return compare_sorts(a->sample, b->sample);
}

/* ---- Ranges ---- */

/* Returns the range around one of the amounts, within which no worker's offer ends. */
static struct amount_range find_range(const struct scheduler *scheduler, const struct needs *needs,
                                      size_t index)
{
    uint64_t asked = amounts_asked(needs, index);
    if (asked == 0)
        return (struct amount_range){0, 0};
    struct amount_range range = {1, UINT64_MAX};
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        uint64_t offered = amounts_offered(needs, index, worker);
        if (offered < asked)
            range.least = max_u64(range.least, offered + 1);
        else
            range.most = min_u64(range.most, offered);
    }
    return range;
}

static bool is_in_ranges(const struct lane *lane, const struct needs *needs)
{
    for (size_t i = 0; i < amounts_count(needs); i++) {
        uint64_t asked = amounts_asked(needs, i);
        if (asked < lane->ranges[i].least || asked > lane->ranges[i].most)
            return false;
    }
    return true;
}

/* Whether the worker offers enough for a part of one of the lane's ranges, but not for the rest. */
static bool is_split_by(const struct lane *lane, const struct worker *worker)
{
    const struct needs *needs = &lane->sort.sample->needs;
    for (size_t i = 0; i < amounts_count(needs); i++) {
        uint64_t offered = amounts_offered(needs, i, worker);
        if (offered >= lane->ranges[i].least && offered < lane->ranges[i].most)
            return true;
    }
    return false;
}

/* ---- Members ---- */

/* The worker is woken, since it was not a member when it came to rest. */
static void add_member(struct scheduler *scheduler, struct lane *lane, struct worker *worker)
{
    struct lane_member *member = NEW(struct lane_member);
    member->lane = lane;
    member->worker = worker;
    list_init(&member->refuser_entry);
    list_push_back(&lane->members, &member->lane_entry);
    list_push_back(&worker->lanes, &member->worker_entry);
    worker_wake(scheduler, worker);
}

static void remove_member(struct lane_member *member)
{
    list_remove(&member->lane_entry);
    list_remove(&member->worker_entry);
    list_remove(&member->refuser_entry);
    free(member);
}

static bool could_serve(const struct lane *lane, const struct worker *worker)
{
    const struct needs *needs = &lane->sort.sample->needs;
    return needs_processor_on(needs, worker) == lane->sort.processor &&
           needs_can_be_met(needs, worker);
}

static bool is_member(const struct lane *lane, const struct worker *worker)
{
    list_each(member, &worker->lanes, struct lane_member, worker_entry)
        if (member->lane == lane)
            return true;
    return false;
}

/* ---- Creating and freeing lanes ---- */

static struct lane *create_lane(struct lane_sort sort, size_t range_count)
{
    struct lane *lane = must_alloc(sizeof *lane + range_count * sizeof *lane->ranges);
    lane->sort = sort;
    sort.sample->references++;
    tree_init(&lane->groups);
    list_init(&lane->members);
    list_init(&lane->entry);
    list_init(&lane->siblings);
    list_init(&lane->empty_entry);
    list_init(&lane->changed_entry);
    list_init(&lane->refusers);
    list_init(&lane->offer_entry);
    list_init(&lane->delay_entry);
    return lane;
}

static struct lane *create_shared_lane(struct scheduler *scheduler, struct lane_sort sort)
{
    const struct needs *needs = &sort.sample->needs;
    struct lane *lane = create_lane(sort, amounts_count(needs));
    for (size_t i = 0; i < amounts_count(needs); i++)
        lane->ranges[i] = find_range(scheduler, needs, i);
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (could_serve(lane, worker))
            add_member(scheduler, lane, worker);

    list_push_back(&scheduler->lanes->shared, &lane->entry);
    struct lane_sort **found = tsearch(&lane->sort, &scheduler->lanes->by_sort, compare_lane_sorts);
    must(found != NULL);
    if (*found != &lane->sort)
        list_push_back(&CONTAINER_OF(*found, struct lane, sort)->siblings, &lane->siblings);
    return lane;
}

/* Sees to it that no more queues are listed in the lane, if it is a shared one. */
static void close_lane(struct lane_table *lanes, struct lane *lane)
{
    if (list_is_empty(&lane->entry))
        return;
    list_remove(&lane->entry);
    struct lane *sibling = list_first(&lane->siblings, struct lane, siblings);
    list_remove(&lane->siblings);
    if (sibling)
        *(struct lane_sort **)tfind(&lane->sort, &lanes->by_sort, compare_lane_sorts) =
            &sibling->sort;
    else
        tdelete(&lane->sort, &lanes->by_sort, compare_lane_sorts);
}

static void destroy_lane(struct lane_table *lanes, struct lane *lane)
{
    assert(lane_is_empty(lane));
    close_lane(lanes, lane);
    list_each(member, &lane->members, struct lane_member, lane_entry)
        remove_member(member);
    list_remove(&lane->empty_entry);
    list_remove(&lane->changed_entry);
    list_remove(&lane->offer_entry);
    list_remove(&lane->delay_entry);
    heap_free(&lane->waiting);
    map_free(&lane->groups_by_client);
    task_class_release(lane->sort.sample);
    free(lane);
}

/* The refusers of a lane that goes may have been keeping their room for one of its tasks. */
static void retire_lane(struct scheduler *scheduler, struct lane *lane)
{
    list_each(member, &lane->refusers, struct lane_member, refuser_entry)
        worker_wake(scheduler, member->worker);
    destroy_lane(scheduler->lanes, lane);
}

void lane_table_trim(struct scheduler *scheduler)
{
    list_each(lane, &scheduler->lanes->empty, struct lane, empty_entry) {
        if (scheduler->now < lane->empty_since + EMPTY_LANE_LIFETIME)
            break;
        retire_lane(scheduler, lane);
    }
}

struct lane_table *lane_table_create(void)
{
    struct lane_table *lanes = NEW(struct lane_table);
    list_init(&lanes->shared);
    list_init(&lanes->empty);
    list_init(&lanes->naming);
    list_init(&lanes->changed);
    return lanes;
}

void lane_table_destroy(struct lane_table *lanes)
{
    list_each(lane, &lanes->empty, struct lane, empty_entry)
        destroy_lane(lanes, lane);
    assert(list_is_empty(&lanes->shared) && list_is_empty(&lanes->naming));
    free(lanes);
}

/* ---- Finding the lanes of a class ---- */

static struct lane *shared_lane_for(struct scheduler *scheduler, struct task_class *task_class,
                                    enum processor processor)
{
    struct lane_sort sort = {processor, task_class};
    struct lane_sort **found = tfind(&sort, &scheduler->lanes->by_sort, compare_lane_sorts);
    if (found) {
        struct lane *lane = CONTAINER_OF(*found, struct lane, sort);
        if (is_in_ranges(lane, &task_class->needs))
            return lane;
        list_each(sibling, &lane->siblings, struct lane, siblings)
            if (is_in_ranges(sibling, &task_class->needs))
                return sibling;
    }
    return create_shared_lane(scheduler, sort);
}

static struct lane *own_lane_for(struct scheduler *scheduler, struct task_class *task_class,
                                 struct worker *worker)
{
    list_each(member, &worker->lanes, struct lane_member, worker_entry)
        if (member->lane->worker && compare_sorts(member->lane->sort.sample, task_class) == 0)
            return member->lane;

    struct lane_sort sort = {needs_processor_on(&task_class->needs, worker), task_class};
    struct lane *lane = create_lane(sort, 0);
    lane->worker = worker;
    add_member(scheduler, lane, worker);
    return lane;
}

/* ---- Queues ---- */

static void note_change(struct scheduler *scheduler, struct lane *lane, bool has_new_task)
{
    if (lane->worker) {
        worker_wake(scheduler, lane->worker);
        return;
    }
    lane->has_new_task |= has_new_task;
    list_move_back(&scheduler->lanes->changed, &lane->changed_entry);
}

static void list_in(struct scheduler *scheduler, struct lane *lane, struct queue *queue)
{
    list_remove(&lane->empty_entry);
    lane_add(lane, queue);
    note_change(scheduler, lane, true);
}

static void unlist(struct scheduler *scheduler, struct listing *listing)
{
    struct lane *lane = listing->group->lane;
    lane_remove(listing);
    note_change(scheduler, lane, false);
    if (lane_is_empty(lane)) {
        lane->empty_since = scheduler->now;
        list_push_back(&scheduler->lanes->empty, &lane->empty_entry);
    }
}

static void list_at_named_workers(struct scheduler *scheduler, struct queue *queue)
{
    struct task_class *task_class = queue->task_class;
    vec_each(name, &task_class->needs.workers) {
        struct worker *worker = worker_by_name(scheduler, *name);
        if (worker && needs_can_be_met(&task_class->needs, worker))
            list_in(scheduler, own_lane_for(scheduler, task_class, worker), queue);
    }
    list_push_back(&scheduler->lanes->naming, &task_class->naming_entry);
}

void lane_table_add_queue(struct scheduler *scheduler, struct queue *queue)
{
    struct task_class *task_class = queue->task_class;
    if (queue->worker) {
        list_in(scheduler, own_lane_for(scheduler, task_class, queue->worker), queue);
    } else if (task_class->needs.workers.count > 0) {
        list_at_named_workers(scheduler, queue);
    } else {
        if (task_class->needs.device != TREADLE_CPU_WORKER)
            list_in(scheduler, shared_lane_for(scheduler, task_class, PROCESSOR_GPU), queue);
        if (task_class->needs.device != TREADLE_GPU_WORKER)
            list_in(scheduler, shared_lane_for(scheduler, task_class, PROCESSOR_CPU), queue);
    }
}

void lane_table_remove_queue(struct scheduler *scheduler, struct queue *queue)
{
    list_each(listing, &queue->listings, struct listing, entry)
        unlist(scheduler, listing);
    if (!queue->worker)
        list_remove(&queue->task_class->naming_entry);
}

void lane_table_offer_again(struct scheduler *scheduler, const struct queue *queue)
{
    list_each(listing, &queue->listings, struct listing, entry)
        note_change(scheduler, listing->group->lane, true);
}

/* ---- Workers ---- */

/* Deals a shared lane's queues out to lanes with narrower ranges, and frees it. */
static void split_lane(struct scheduler *scheduler, struct lane *lane)
{
    close_lane(scheduler->lanes, lane);
    for (struct listing *listing = lane_first(lane); listing; listing = lane_first(lane)) {
        struct queue *queue = listing->queue;
        lane_remove(listing);
        list_in(scheduler, shared_lane_for(scheduler, queue->task_class, lane->sort.processor),
                queue);
    }
    retire_lane(scheduler, lane);
}

void lane_table_add_worker(struct scheduler *scheduler, struct worker *worker)
{
    list_each(lane, &scheduler->lanes->shared, struct lane, entry)
        if (is_split_by(lane, worker))
            split_lane(scheduler, lane);
    list_each(lane, &scheduler->lanes->shared, struct lane, entry)
        if (could_serve(lane, worker) && !is_member(lane, worker))
            add_member(scheduler, lane, worker);
    list_each(task_class, &scheduler->lanes->naming, struct task_class, naming_entry)
        if (needs_can_be_met(&task_class->needs, worker))
            list_in(scheduler, own_lane_for(scheduler, task_class, worker), &task_class->shared);
}

void lane_table_remove_worker(struct scheduler *scheduler, struct worker *worker)
{
    list_each(member, &worker->lanes, struct lane_member, worker_entry) {
        struct lane *lane = member->lane;
        if (!lane->worker) {
            remove_member(member);
            continue;
        }
        while (!lane_is_empty(lane))
            lane_remove(lane_first(lane));
        destroy_lane(scheduler->lanes, lane);
    }
}
