/*
 * A gang grows from its leader, each time by the GPU that is nearest to those chosen so far. That
 * finds the best set wherever links form groups within groups, as NVLink bridges, switches and NUMA
 * nodes do, provided that each worker is tried as the leader.
 */
#include "scheduler/core/tasks/gang_choice.h"

#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* ---- Counting ---- */

bool gang_admits(const struct needs *needs, const struct worker *leader,
                 const struct worker *worker, enum gang_scope scope)
{
    if (scope >= GANG_NOW && (worker->reserved_for || worker_device_attempt_count(worker) > 0))
        return false;
    if (scope >= GANG_SOON &&
        (worker_is_away(worker) || !worker_is_available(worker) || worker->kept_share > 0))
        return false;
    bool has_named_its_gpus = needs->workers.count == needs->gpus;
    if (!has_named_its_gpus && strcmp(worker->device, leader->device) != 0)
        return false;
    return worker->host == leader->host && needs_allow_gang_member(needs, worker);
}

static bool has_gpu_of(const struct worker *const *workers, size_t count,
                       const struct worker *other)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(workers[i]->device_id, other->device_id) == 0)
            return true;
    return false;
}

size_t gang_size(const struct needs *needs, const struct worker *leader, enum gang_scope scope)
{
    const struct worker *counted[GANG_LIMIT + 1] = {leader};
    size_t count = 1;
    list_each(worker, &leader->host->members, struct worker, member.entry) {
        if (count > needs->gpus)
            break;
        if (gang_admits(needs, leader, worker, scope) && !has_gpu_of(counted, count, worker))
            counted[count++] = worker;
    }
    return count;
}

bool gang_is_possible(const struct needs *needs, const struct worker *leader)
{
    if (!needs_can_be_met(needs, leader))
        return false;
    return needs->gpus == 0 || gang_size(needs, leader, GANG_EVER) >= needs->gpus;
}

bool gang_is_in_reach(const struct needs *needs, const struct worker *leader)
{
    return needs->gpus == 0 || gang_size(needs, leader, GANG_SOON) >= needs->gpus;
}

bool gang_can_form(const struct needs *needs, const struct worker *leader)
{
    return gang_admits(needs, leader, leader, GANG_NOW) &&
           gang_size(needs, leader, GANG_NOW) >= needs->gpus;
}

/* ---- Choosing ---- */

/* Some links between GPUs. */
struct links {
    uint64_t worst, sum; /* of their distances */
};

static uint64_t cost_of(struct links links)
{
    return links.worst << 32 | links.sum;
}

/* Adds the links from `worker` to the members that have been chosen. */
static struct links add_links(struct links links, const struct gang_choice *choice, size_t count,
                              const struct worker *worker)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t distance = neighbours_distance(&worker->neighbours, choice->members[i]->device_id);
        links.worst = max_u64(links.worst, distance);
        links.sum += distance;
    }
    return links;
}

static struct worker *nearest_candidate(const struct needs *needs, const struct gang_choice *choice,
                                        size_t count)
{
    const struct worker *leader = choice->members[0];
    struct worker *nearest = NULL;
    uint64_t least = UINT64_MAX;
    list_each(worker, &leader->host->members, struct worker, member.entry) {
        if (!gang_admits(needs, leader, worker, GANG_NOW) ||
            has_gpu_of((const struct worker *const *)choice->members, count, worker))
            continue;
        uint64_t cost = cost_of(add_links((struct links){0}, choice, count, worker));
        if (cost < least) {
            nearest = worker;
            least = cost;
        }
    }
    return nearest;
}

struct gang_choice gang_choose(const struct needs *needs, struct worker *leader)
{
    struct gang_choice choice = {.members = {leader}};
    struct links links = {0};
    for (size_t count = 1; count < needs->gpus; count++) {
        struct worker *nearest = nearest_candidate(needs, &choice, count);
        assert(nearest);
        links = add_links(links, &choice, count, nearest);
        choice.members[count] = nearest;
    }
    choice.cost = cost_of(links);
    return choice;
}
