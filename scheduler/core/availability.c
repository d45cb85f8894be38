/*
 * A worker gets no tasks while it has paused itself, while it is benched for failing where others
 * do not, and once it is draining. What it has not started goes to the others.
 */
#include "common/text/units.h"
#include "scheduler/core/internal.h"

enum {
    BENCHING_STREAK = 5
};

/* Each benching costs a task, to find out that nothing has changed, so they grow quickly. */
#define FIRST_BENCHING (60 * SECOND)
enum {
    BENCHING_GROWTH_BITS = 2,
    BENCHING_GROWTH_LIMIT = 5
};

#define EVACUATION_INTERVAL (5 * MILLISECOND)
#define HOPELESS_INTERVAL (250 * MILLISECOND)

/* Call it after any of the reasons has changed. */
static void refile(struct scheduler *scheduler, struct worker *worker)
{
    struct availability *state = &worker->availability;
    list_remove(&state->entry);
    worker_wake(scheduler, worker);
    state->must_recall = state->pause || state->benched_for || state->is_draining;
    if (!state->must_recall)
        return;

    list_push_back(&scheduler->unavailable, &state->entry);
    struct list tasks;
    list_init(&tasks);
    placement_empty_queues(scheduler, worker, &tasks);
    placement_consider_all(scheduler, &tasks);
}

void worker_pause(struct scheduler *scheduler, struct worker *worker, const char *reason)
{
    free(worker->availability.pause);
    worker->availability.pause = *reason ? must_copy_text(reason) : NULL;
    refile(scheduler, worker);
}

/* ---- Benching ---- */

/* If tasks fail everywhere, the fault is theirs. `task` may be NULL, for any. */
static bool has_healthy_worker(const struct scheduler *scheduler, const struct task *task)
{
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (is_available(worker) && !is_away(worker) && worker->availability.failure_streak == 0 &&
            (!task || can_run(task, worker)))
            return true;
    return false;
}

void worker_judge(struct scheduler *scheduler, struct worker *worker, const struct task *task,
                  bool succeeded)
{
    struct availability *state = &worker->availability;
    if (succeeded) {
        state->failure_streak = state->benchings = 0;
    } else if (++state->failure_streak >= BENCHING_STREAK && !state->benched_for &&
               has_healthy_worker(scheduler, task)) {
        uint64_t growth = min_u64(state->benchings++, BENCHING_GROWTH_LIMIT);
        state->benched_for = FIRST_BENCHING << growth * BENCHING_GROWTH_BITS;
        state->benched_at = scheduler->now;
        refile(scheduler, worker);
    }
}

static void review_benching(struct scheduler *scheduler, struct worker *worker)
{
    struct availability *state = &worker->availability;
    if (scheduler->unfinished_count == 0) /* the next work may be free of the fault */
        state->failure_streak = state->benchings = 0;
    if (state->failure_streak == 0 || scheduler->now >= state->benched_at + state->benched_for ||
        !has_healthy_worker(scheduler, NULL)) {
        state->benched_for = 0;
        refile(scheduler, worker);
    }
}

/* ---- Draining ---- */

void worker_drain(struct scheduler *scheduler, struct worker *worker, const struct asker *asker)
{
    struct availability *state = &worker->availability;
    if (asker)
        must(vec_push(&state->askers, *asker));
    state->is_stopping |= !asker;
    state->is_draining = true;
    refile(scheduler, worker);
}

/* Has it copied if need be, and then drops it. False if no worker could take it. */
static bool evacuate_one(struct scheduler *scheduler, struct replica *replica)
{
    struct buffer *buffer = replica->buffer;
    if (!replica->is_present)
        return true;
    if (!buffer_is_inline(buffer)) {
        size_t lasting = replicas_lasting(buffer);
        if (lasting < max_u64(buffer->task->replicas, 1) && !replica_add_spare(scheduler, buffer) &&
            lasting == 0)
            return false;
    }
    if (replica->worker->attempt_count == 0 && !buffer->spread)
        replica_drop(scheduler, replica);
    return true;
}

static void evacuate(struct scheduler *scheduler, struct worker *worker)
{
    struct availability *state = &worker->availability;
    size_t count = min_u64(worker->replica_count, scheduler->options.slice);
    size_t stranded = 0;
    for (size_t i = 0; i < count; i++) {
        struct replica *replica = list_first(&worker->replicas, struct replica, worker_entry);
        list_move_back(&worker->replicas, &replica->worker_entry);
        stranded += !evacuate_one(scheduler, replica);
    }

    bool is_hopeless = stranded > 0 && stranded == min_u64(worker->replica_count, count);
    state->evacuate_at =
        scheduler->now +
        (is_hopeless || worker->attempt_count > 0 ? HOPELESS_INTERVAL : EVACUATION_INTERVAL);
    if (worker->attempt_count == 0 && !worker->gang &&
        (worker->replica_count == 0 || (is_hopeless && state->is_stopping))) {
        SEND(scheduler, &worker->peer, dismiss, );
        state->is_dismissed = true;
        state->evacuate_at = NEVER;
    }
}

void evacuation_back_off(struct scheduler *scheduler, const struct buffer *buffer)
{
    list_each(replica, &buffer->replicas, struct replica, buffer_entry) {
        struct availability *state = &replica->worker->availability;
        if (state->is_draining)
            state->evacuate_at = max_u64(state->evacuate_at, scheduler->now + HOPELESS_INTERVAL);
    }
}

void availability_end(struct scheduler *scheduler, struct worker *worker)
{
    struct availability *state = &worker->availability;
    vec_each(asker, &state->askers) {
        if (state->is_dismissed && worker->replica_count == 0)
            answer(scheduler, *asker, (struct span){0});
        else
            refuse(scheduler, *asker, TREADLE_LOST, "%s has left before it was drained",
                   worker->peer.name);
    }
    vec_free(&state->askers);
    list_remove(&state->entry);
    free(state->pause);
}

/* ---- Turns ---- */

void availability_run(struct scheduler *scheduler)
{
    list_each(worker, &scheduler->unavailable, struct worker, availability.entry) {
        struct availability *state = &worker->availability;
        if (state->must_recall && !worker->recalled_for) {
            state->must_recall = false;
            if (worker->attempt_count > 0)
                recall_all(scheduler, worker);
        }
        if (state->is_draining && scheduler->now >= state->evacuate_at)
            evacuate(scheduler, worker);
        if (state->benched_for)
            review_benching(scheduler, worker);
    }
}

uint64_t availability_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = NEVER;
    list_each(state, &scheduler->unavailable, struct availability, entry) {
        if (state->is_draining)
            deadline = min_u64(deadline, state->evacuate_at);
        if (state->benched_for)
            deadline = min_u64(deadline, state->benched_at + state->benched_for);
    }
    return deadline;
}

void availability_explain(FILE *out, const struct worker *worker)
{
    const struct availability *state = &worker->availability;
    if (state->is_draining && worker->attempt_count > 0)
        fprintf(out, "it is finishing its tasks");
    else if (state->is_draining)
        fprintf(out, "it has %s that other workers must take first",
                format_size(worker->stored_bytes).text);
    else if (state->pause)
        fprintf(out, "%s", state->pause);
    else if (state->benched_for)
        fprintf(out, "its last %u tasks have failed, so it sits out %s", state->failure_streak,
                format_duration(state->benched_for).text);
}
