/*
 * The first group of each line is tried, the best first. It starts on any workers that are idle,
 * unless a better group has claimed them or a better task waits for them. Otherwise it claims the
 * workers that promise to be idle soonest.
 *
 * Estimates may be wrong, so a claim is made anew whenever it has become half as old again. The
 * workers that have come free by then are the soonest, and so stay in it.
 */
#include "scheduler/core/policy/group_starts.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/lane.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/policy/claims.h"
#include "scheduler/core/tasks/assign.h"
#include "scheduler/core/tasks/group_choice.h"
#include "scheduler/core/tasks/placement.h"

/* A look costs a pass over all the workers, so busy ones cause no more than one in this time. */
#define LOOK_INTERVAL MILLISECOND

#define SHORTEST_REVIEW_INTERVAL (20 * MILLISECOND)

struct trial {
    struct scheduler *scheduler;
    struct group *group;
    bool has_given_way; /* to a task, which may yet go to another worker */
};

static const struct needs *needs_of(const struct group *group)
{
    return &group->ranks[0]->task_class->needs;
}

static bool group_goes_before(const struct group *a, const struct group *b,
                              const struct worker *worker)
{
    return claims_goes_before(a->ranks[0], b->ranks[0], needs_processor_on(needs_of(a), worker));
}

/* ---- Which workers a group may have ---- */

static bool may_claim(void *context, struct worker *worker)
{
    const struct group *group = ((struct trial *)context)->group;
    const struct group *rival = worker->claimed_by;
    if (rival && rival != group && !group_goes_before(group, rival, worker))
        return false;
    group_each_rank(rank, group)
        if (!placement_fits(rank, worker))
            return false;
    return admission_is_suited(group->ranks[0], worker);
}

static bool has_better_task(struct scheduler *scheduler, const struct group *group,
                            const struct worker *worker)
{
    enum processor processor = needs_processor_on(needs_of(group), worker);
    list_each(member, &worker->lanes, struct lane_member, worker_entry) {
        if (member->lane->sort.processor != processor || lane_is_empty(member->lane))
            continue;
        const struct task *task = queue_first(lane_first(member->lane)->queue);
        if (claims_goes_before(task, group->ranks[0], processor) &&
            (admission_allows(scheduler, task, worker) ||
             (reservation_of(scheduler, task) && admission_is_suited(task, worker))))
            return true;
    }
    return false;
}

static bool may_start_on(void *context, struct worker *worker)
{
    struct trial *trial = context;
    if (!may_claim(context, worker))
        return false;
    bool gives_way = has_better_task(trial->scheduler, trial->group, worker);
    trial->has_given_way |= gives_way;
    return !gives_way;
}

/* ---- Starting ---- */

static bool try_to_start(struct trial *trial)
{
    struct scheduler *scheduler = trial->scheduler;
    struct group *group = trial->group;
    struct group_search search = {needs_of(group), GANG_NOW, may_start_on, trial};
    worker_list workers = {0};
    if (group_choose(scheduler, &search, &workers) < group->size)
        return false;
    group_leave_line(scheduler, group);
    group_each_rank(rank, group)
        assign_task(scheduler, rank, workers.items[rank->rank]);
    vec_free(&workers);
    return true;
}

/* ---- Claiming ---- */

static bool is_claim_sound(const struct scheduler *scheduler, const struct group *group)
{
    const struct needs *needs = needs_of(group);
    vec_each(worker, &group->claim.workers)
        if (worker_is_away(*worker) || !needs_are_accepted(needs, *worker) ||
            (!needs->gpus && !needs_are_in_reach(needs, *worker)))
            return false;
    return group->claim.workers.count > 0 && scheduler->now < group->claim.review_at;
}

static void claim_worker(struct scheduler *scheduler, struct group *group, struct worker *worker)
{
    if (worker->claimed_by == group)
        return;
    if (worker->claimed_by)
        group_release_claim(scheduler, worker->claimed_by);
    group_claim_worker(group, worker);
}

/* Which of a host's GPUs a gang will take is not known yet, so all that it could are claimed. */
static void claim_gang(struct trial *trial, const struct worker *leader)
{
    list_each(member, &leader->host->members, struct worker, member.entry)
        if (gang_admits(needs_of(trial->group), leader, member, GANG_SOON) &&
            (!member->claimed_by || group_goes_before(trial->group, member->claimed_by, member)))
            claim_worker(trial->scheduler, trial->group, member);
}

/* How long the claimed workers are known to stay busy. A guess counts for nothing. */
static uint64_t known_wait(const struct scheduler *scheduler, const struct group *group)
{
    uint64_t wait = 0;
    vec_each(worker, &group->claim.workers) {
        const struct attempt *attempt = list_first(&(*worker)->attempts, struct attempt, entry);
        if (attempt && !attempt->is_cpu_task && estimate_is_known(attempt, scheduler->now))
            wait = max_u64(wait, estimate_time_left(attempt, scheduler->now));
    }
    return wait;
}

static void renew_claim(struct trial *trial)
{
    struct scheduler *scheduler = trial->scheduler;
    struct group *group = trial->group;
    struct group_claim *claim = &group->claim;
    group_release_claim(scheduler, group);

    struct group_search search = {needs_of(group), GANG_SOON, may_claim, trial};
    worker_list workers = {0};
    if (group_choose(scheduler, &search, &workers) < group->size)
        return;
    vec_each(worker, &workers) {
        claim_worker(scheduler, group, *worker);
        if (search.needs->gpus)
            claim_gang(trial, *worker);
    }
    vec_free(&workers);

    if (claim->made_at == 0) {
        claim->made_at = scheduler->now;
        claim->start_by = scheduler->now + known_wait(scheduler, group);
    }
    claim->review_at =
        scheduler->now + max_u64((scheduler->now - claim->made_at) / 2, SHORTEST_REVIEW_INTERVAL);
}

/* ---- Looking ---- */

static struct group *first_in(const struct group_line *line)
{
    return list_first(&line->groups, struct group, line_entry);
}

/* Takes the line with the best group out of `untried`, and puts it back among the lines. */
static struct group *take_best(struct scheduler *scheduler, struct list *untried)
{
    const struct worker *sample = list_first(&scheduler->workers->joined, struct worker, entry);
    struct group_line *best = list_first(untried, struct group_line, entry);
    list_each(line, untried, struct group_line, entry)
        if (group_goes_before(first_in(line), first_in(best), sample))
            best = line;
    list_move_back(&scheduler->groups->lines, &best->entry);
    return first_in(best);
}

static void look(struct scheduler *scheduler)
{
    struct group_table *groups = scheduler->groups;
    struct list untried;
    list_init(&untried);
    list_append_all(&untried, &groups->lines);
    groups->have_lines_changed = false;
    groups->look_at = NEVER;

    while (!list_is_empty(&untried)) {
        struct trial trial = {.scheduler = scheduler, .group = take_best(scheduler, &untried)};
        if (try_to_start(&trial))
            continue;
        if (!is_claim_sound(scheduler, trial.group))
            renew_claim(&trial);
        if (trial.group->claim.workers.count > 0)
            groups->look_at = min_u64(groups->look_at, trial.group->claim.review_at);
        if (trial.has_given_way)
            groups->look_at = min_u64(groups->look_at, scheduler->now + SHORTEST_REVIEW_INTERVAL);
    }
}

void group_starts_run(struct scheduler *scheduler)
{
    struct group_table *groups = scheduler->groups;
    if (list_is_empty(&groups->lines) || scheduler->workers->count == 0) {
        groups->have_lines_changed = false;
        groups->look_at = NEVER;
        return;
    }
    if (!list_is_empty(&scheduler->workers->woken))
        groups->look_at = min_u64(groups->look_at, max_u64(groups->may_look_at, scheduler->now));
    if (!groups->have_lines_changed && scheduler->now < groups->look_at)
        return;
    do
        look(scheduler);
    while (groups->have_lines_changed); /* a group has started, so another heads its line */
    groups->may_look_at = scheduler->now + LOOK_INTERVAL;
}

uint64_t group_starts_deadline(const struct scheduler *scheduler)
{
    return scheduler->groups->have_lines_changed ? scheduler->now : scheduler->groups->look_at;
}
