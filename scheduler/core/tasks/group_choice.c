/*
 * Hosts are taken largest first, until one has room for all the ranks that are left. Of those that
 * have, the one that could start soonest is taken, and then the smallest, which leaves the large
 * ones whole. Within a host the choice grows as a gang's does.
 */
#include "scheduler/core/tasks/group_choice.h"

#include "common/base/must.h"
#include "common/device/topology.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/scheduler.h"
#include "scheduler/core/model/worker.h"

struct candidate {
    struct worker *worker;
    uint64_t wait; /* until it is expected to be idle */
};

/* The candidates of one host, which lie next to one another, the soonest first. */
struct offer {
    size_t first, count;
    size_t room; /* for how many ranks; 0 once the host has been taken */
};

struct survey {
    const struct group_search *search;
    VEC(struct candidate) candidates;
    VEC(struct offer) offers;
    size_t room; /* of all the offers */
};

/* ---- Surveying ---- */

static bool is_idle_for(const struct needs *needs, const struct worker *worker)
{
    if (worker->reserved_for || worker->recalled_for || !needs_are_met_now(needs, worker))
        return false;
    return needs_make_cpu_task(needs, worker) || worker_device_attempt_count(worker) == 0;
}

static bool is_candidate(const struct group_search *search, struct worker *worker)
{
    const struct needs *needs = search->needs;
    if (!needs_can_be_met(needs, worker))
        return false;
    if (search->scope >= GANG_SOON &&
        (worker_is_away(worker) || !needs_are_accepted(needs, worker) ||
         !needs_are_in_reach(needs, worker)))
        return false;
    if (search->scope >= GANG_NOW && !is_idle_for(needs, worker))
        return false;
    if (needs->gpus && gang_size(needs, worker, search->scope) < needs->gpus)
        return false;
    return !search->allows || search->allows(search->context, worker);
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->wait != b->wait)
        return a->wait > b->wait ? 1 : -1;
    if (a->worker->life_count != b->worker->life_count)
        return a->worker->life_count > b->worker->life_count ? 1 : -1;
    return a->worker->peer.id > b->worker->peer.id ? 1 : -1;
}

/* For how many ranks the host has the cores and the RAM, if each holds `each`. */
static size_t room_on(const struct host *host, enum gang_scope scope, struct host_amounts each)
{
    struct host_amounts spare = host->capacity;
    if (scope >= GANG_SOON)
        spare = host_amounts_beside(spare, scope == GANG_NOW ? host->held : host->kept);
    return min_u64(each.cpus ? spare.cpus / each.cpus : SIZE_MAX,
                   each.memory ? spare.memory / each.memory : SIZE_MAX);
}

static void survey_host(const struct scheduler *scheduler, struct survey *survey,
                        const struct host *host, bool wants_gpus)
{
    const struct group_search *search = survey->search;
    const struct needs *needs = search->needs;
    struct offer offer = {.first = survey->candidates.count};
    struct host_amounts each = needs->host;
    list_each(worker, &host->members, struct worker, member.entry) {
        bool has_gpu = needs_processor_on(needs, worker) == PROCESSOR_GPU;
        if (has_gpu != wants_gpus || !is_candidate(search, worker))
            continue;
        uint64_t wait = search->scope == GANG_SOON ? estimate_wait(scheduler, worker) : 0;
        must(vec_push(&survey->candidates, (struct candidate){worker, wait}));
        each.cpus = max_u64(each.cpus, needs_held_on(needs, worker).cpus);
        offer.count++;
    }
    if (offer.count == 0)
        return;
    qsort(survey->candidates.items + offer.first, offer.count, sizeof(struct candidate),
          compare_candidates);
    offer.room =
        min_u64(needs->is_one_per_host ? 1 : offer.count, room_on(host, search->scope, each));
    survey->room += offer.room;
    must(vec_push(&survey->offers, offer));
}

/* ---- Choosing within a host ---- */

/* Two workers that share a GPU are the last resort. */
static uint64_t distance_between(const struct worker *a, const struct worker *b)
{
    if (strcmp(a->device_id, b->device_id) == 0)
        return GPU_DISTANCE_UNKNOWN + 1;
    return neighbours_distance(&a->neighbours, b->device_id);
}

static void swap_candidates(struct candidate *a, struct candidate *b)
{
    struct candidate first = *a;
    *a = *b;
    *b = first;
}

/*
 * Moves the candidate `seed` to the front, and then each time the one that is nearest to those
 * before it, until `wanted` are there. Returns their cost, in which the worst link counts most.
 */
static uint64_t grow_from(struct candidate *candidates, size_t count, size_t seed, size_t wanted)
{
    uint64_t worst = 0, sum = 0;
    swap_candidates(&candidates[0], &candidates[seed]);
    for (size_t next = 1; next < wanted; next++) {
        size_t nearest = next;
        uint64_t least = UINT64_MAX;
        for (size_t i = next; i < count; i++) {
            uint64_t farthest = 0;
            for (size_t j = 0; j < next; j++)
                farthest =
                    max_u64(farthest, distance_between(candidates[i].worker, candidates[j].worker));
            if (farthest < least) {
                nearest = i;
                least = farthest;
            }
        }
        swap_candidates(&candidates[next], &candidates[nearest]);
        worst = max_u64(worst, least);
        sum += least;
    }
    return worst << 32 | sum;
}

/* Moves the best connected GPUs to the front. */
static void prefer_near_gpus(const struct needs *needs, struct candidate *candidates, size_t count,
                             size_t wanted)
{
    struct candidate *trial = must_alloc(count * sizeof *trial);
    size_t best = 0;
    uint64_t least = UINT64_MAX;
    for (size_t seed = 0; seed < count; seed++) {
        for (size_t i = 0; i < count; i++)
            trial[i] = candidates[i];
        uint64_t cost = needs->gpus ? gang_choose(needs, candidates[seed].worker).cost
                                    : grow_from(trial, count, seed, wanted);
        if (cost < least) {
            best = seed;
            least = cost;
        }
    }
    free(trial);
    grow_from(candidates, count, best, wanted);
}

/* ---- Choosing hosts ---- */

static uint64_t wait_for(const struct survey *survey, const struct offer *offer, size_t wanted)
{
    return survey->candidates.items[offer->first + min_u64(wanted, offer->room) - 1].wait;
}

static bool is_better(const struct survey *survey, const struct offer *a, const struct offer *b,
                      size_t wanted)
{
    if (min_u64(a->room, wanted) != min_u64(b->room, wanted))
        return a->room > b->room;
    if (wait_for(survey, a, wanted) != wait_for(survey, b, wanted))
        return wait_for(survey, a, wanted) < wait_for(survey, b, wanted);
    return a->count < b->count;
}

static void take_hosts(struct survey *survey, worker_list *chosen)
{
    const struct group_search *search = survey->search;
    for (size_t wanted = search->needs->ranks; wanted > 0;) {
        struct offer *best = survey->offers.items;
        vec_each(offer, &survey->offers)
            if (offer->room > 0 && is_better(survey, offer, best, wanted))
                best = offer;

        struct candidate *candidates = survey->candidates.items + best->first;
        size_t taken = min_u64(best->room, wanted);
        bool has_gpus = needs_processor_on(search->needs, candidates->worker) == PROCESSOR_GPU;
        if (search->scope == GANG_NOW && has_gpus && taken < best->count)
            prefer_near_gpus(search->needs, candidates, best->count, taken);
        for (size_t i = 0; i < taken; i++)
            must(vec_push(chosen, candidates[i].worker));
        best->room = 0;
        wanted -= taken;
    }
}

static size_t choose_of_one_kind(const struct scheduler *scheduler,
                                 const struct group_search *search, bool wants_gpus,
                                 worker_list *chosen)
{
    struct survey survey = {.search = search};
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (worker == list_first(&worker->host->members, struct worker, member.entry))
            survey_host(scheduler, &survey, worker->host, wants_gpus);
    if (chosen && survey.room >= search->needs->ranks)
        take_hosts(&survey, chosen);
    vec_free(&survey.candidates);
    vec_free(&survey.offers);
    return min_u64(survey.room, search->needs->ranks);
}

size_t group_choose(const struct scheduler *scheduler, const struct group_search *search,
                    worker_list *chosen)
{
    size_t on_gpus = choose_of_one_kind(scheduler, search, true, chosen);
    if (on_gpus == search->needs->ranks)
        return on_gpus;
    return max_u64(on_gpus, choose_of_one_kind(scheduler, search, false, chosen));
}
