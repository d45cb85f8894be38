/* Every turn goes through the workers that are unavailable, and those that have work withheld. */
#include "scheduler/core/policy/availability.h"

#include "common/text/units.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/evacuation.h"
#include "scheduler/core/policy/steal.h"
#include "scheduler/core/policy/streaks.h"
#include "scheduler/core/tasks/placement.h"

#include <assert.h>

/*
 * Each time that a suspension ends, a task is spent on finding out that the worker is still broken.
 * So each suspension is four times as long as the last, up to a limit. Work is withheld from a
 * worker for no longer than it would be suspended.
 */
#define FIRST_SUSPENSION (60 * SECOND)
enum {
    SUSPENSION_GROWTH_BITS = 2,
    SUSPENSION_GROWTH_LIMIT = 5
};

struct availability {
    struct list unavailable; /* workers */
    struct list doubted;     /* workers from which some work may be withheld */
    struct streaks streaks;
};

struct availability *availability_create(void)
{
    struct availability *availability = NEW(struct availability);
    list_init(&availability->unavailable);
    list_init(&availability->doubted);
    return availability;
}

void availability_destroy(struct availability *availability)
{
    assert(list_is_empty(&availability->unavailable) && list_is_empty(&availability->doubted));
    streaks_free(&availability->streaks);
    free(availability);
}

/* Acts on a change in any of the reasons for a worker to be unavailable. */
static void update_worker(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_availability *state = &worker->availability;
    bool is_unavailable = state->pause_reason || state->suspended_for || state->is_draining;
    list_remove(&state->entry);
    worker_wake(scheduler, worker);
    state->must_recall = is_unavailable;
    if (!is_unavailable) {
        waiters_wake_for_gpus(scheduler, worker);
        return;
    }

    list_push_back(&scheduler->availability->unavailable, &state->entry);
    struct list tasks;
    list_init(&tasks);
    placement_empty_queues(scheduler, worker, &tasks);
    placement_consider_all(scheduler, &tasks);
}

void availability_set_pause(struct scheduler *scheduler, struct worker *worker, const char *reason)
{
    free(worker->availability.pause_reason);
    worker->availability.pause_reason = *reason ? must_copy_text(reason) : NULL;
    update_worker(scheduler, worker);
}

void availability_drain(struct scheduler *scheduler, struct worker *worker)
{
    worker->availability.is_draining = true;
    update_worker(scheduler, worker);
}

void availability_on_worker_left(struct scheduler *scheduler, struct worker *worker)
{
    streaks_end(&scheduler->availability->streaks, worker);
    list_remove(&worker->availability.doubted_entry);
    list_remove(&worker->availability.entry);
    free(worker->availability.pause_reason);
    worker->availability.pause_reason = NULL;
}

/* ---- Suspending ---- */

static bool is_healthy(const struct worker *worker)
{
    return worker_is_available(worker) && !worker_is_away(worker) &&
           worker->availability.failure_streak < STREAK_LIMIT;
}

/* A suspension is of use only while other workers can do the work. */
static bool has_healthy_worker(const struct scheduler *scheduler)
{
    list_each(worker, &scheduler->workers->joined, struct worker, entry)
        if (is_healthy(worker))
            return true;
    return false;
}

static uint64_t next_suspension(const struct worker *worker)
{
    uint64_t growth = min_u64(worker->availability.suspension_count, SUSPENSION_GROWTH_LIMIT);
    return FIRST_SUSPENSION << (growth * SUSPENSION_GROWTH_BITS);
}

static void suspend_if_proven(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_availability *state = &worker->availability;
    uint64_t witness = streaks_find_proof(&scheduler->availability->streaks, worker);
    if (!witness)
        return;
    streaks_release_all(worker);
    state->witness = witness;
    state->suspended_for = next_suspension(worker);
    state->suspended_at = scheduler->now;
    update_worker(scheduler, worker);
}

void availability_on_success(struct scheduler *scheduler, struct worker *worker,
                             const struct task *task)
{
    streaks_on_success(&scheduler->availability->streaks, worker, task);
    if (worker->availability.failure_streak == 0)
        worker->availability.suspension_count = 0;
}

void availability_on_failure(struct scheduler *scheduler, struct worker *worker,
                             const struct task *task)
{
    struct availability *availability = scheduler->availability;
    struct worker_availability *state = &worker->availability;
    if (!state->suspended_for)
        suspend_if_proven(scheduler, worker);
    if (state->suspended_for)
        return;
    streaks_on_failure(&availability->streaks, worker, task);
    if (streaks_withhold_latest(scheduler, worker)) {
        list_move_back(&availability->doubted, &state->doubted_entry);
        state->doubted_until = scheduler->now + next_suspension(worker);
        state->must_recall = true;
    }
}

static void review_doubt(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_availability *state = &worker->availability;
    suspend_if_proven(scheduler, worker);
    if (streaks_review_witnesses(scheduler, worker))
        worker_wake(scheduler, worker);
    if (scheduler->now >= state->doubted_until) {
        streaks_release_all(worker);
        state->suspension_count++;
    }
    if (!streaks_withholds_any(worker)) {
        list_remove(&state->doubted_entry);
        worker_wake(scheduler, worker);
    }
}

/* Work that has begun to fail on the witness too is no longer evidence. */
static bool is_suspension_founded(const struct scheduler *scheduler, const struct worker *worker)
{
    const struct worker *witness = worker_by_id(scheduler, worker->availability.witness);
    if (witness && witness->availability.failure_streak >= STREAK_LIMIT)
        return false;
    return worker->availability.failure_streak > 0 && has_healthy_worker(scheduler);
}

static void review_suspension(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_availability *state = &worker->availability;
    if (scheduler->tasks->open_count == 0) { /* the next work may not meet the fault */
        streaks_end(&scheduler->availability->streaks, worker);
        state->suspension_count = 0;
    } else if (scheduler->now >= state->suspended_at + state->suspended_for) {
        state->suspension_count++;
    } else if (is_suspension_founded(scheduler, worker)) {
        return;
    }
    state->suspended_for = 0;
    update_worker(scheduler, worker);
}

/* ---- Turns ---- */

static void recall_if_due(struct scheduler *scheduler, struct worker *worker)
{
    if (!worker->availability.must_recall || worker->recalled_for)
        return;
    worker->availability.must_recall = false;
    if (worker->attempt_count > 0)
        steal_recall_all(scheduler, worker);
}

void availability_run(struct scheduler *scheduler)
{
    list_each(worker, &scheduler->availability->doubted, struct worker,
              availability.doubted_entry) {
        recall_if_due(scheduler, worker);
        review_doubt(scheduler, worker);
    }
    list_each(worker, &scheduler->availability->unavailable, struct worker, availability.entry) {
        struct worker_availability *state = &worker->availability;
        recall_if_due(scheduler, worker);
        if (state->is_draining && scheduler->now >= worker->evacuation.next_at)
            evacuation_run(scheduler, worker);
        if (state->suspended_for)
            review_suspension(scheduler, worker);
    }
}

uint64_t availability_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = NEVER;
    list_each(worker, &scheduler->availability->doubted, struct worker, availability.doubted_entry)
        deadline = min_u64(deadline, worker->availability.doubted_until);
    list_each(worker, &scheduler->availability->unavailable, struct worker, availability.entry) {
        const struct worker_availability *state = &worker->availability;
        if (state->is_draining)
            deadline = min_u64(deadline, worker->evacuation.next_at);
        if (state->suspended_for)
            deadline = min_u64(deadline, state->suspended_at + state->suspended_for);
    }
    return deadline;
}

void availability_explain(FILE *out, const struct worker *worker)
{
    const struct worker_availability *state = &worker->availability;
    if (state->is_draining && worker->attempt_count + worker->waiter_count > 0)
        fprintf(out, "it is finishing its tasks");
    else if (state->is_draining && worker->aside_count > 0)
        fprintf(out, "it is waiting for its actors to end");
    else if (state->is_draining)
        fprintf(out, "it has %s that other workers must take first",
                format_size(worker->stored_bytes).text);
    else if (state->pause_reason)
        fprintf(out, "%s", state->pause_reason);
    else if (state->suspended_for)
        fprintf(out,
                "its last %u tasks have failed, and the same work succeeds elsewhere, so it sits "
                "out %s",
                state->failure_streak, format_duration(state->suspended_for).text);
}
