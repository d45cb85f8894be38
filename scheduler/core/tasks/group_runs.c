/*
 * A rank that succeeds keeps its outputs on its worker, unreported, until all the others have. So
 * no result is ever seen of a run that goes on to fail. The journal has to know of that success
 * first, or a restarted scheduler might run the group again after some results had been seen.
 */
#include "scheduler/core/tasks/group_runs.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/incidents.h"
#include "scheduler/core/tasks/attempts.h"
#include "scheduler/core/tasks/placement.h"

/* ---- Failures in doubt ---- */

static bool may_yet_show_cause(const struct scheduler *scheduler, const struct group *group)
{
    group_each_rank(rank, group) {
        const struct attempt *attempt = rank->attempt;
        if (attempt && worker_is_away(attempt->worker))
            return true;
        if (attempt && !attempt->is_settled && scheduler->now < group->doubt.until)
            return true;
    }
    return false;
}

static void end_doubt(struct group *group)
{
    failure_release(group->doubt.failure);
    group->doubt.failure = NULL;
}

static void accept_doubted_failure(struct scheduler *scheduler, struct group *group)
{
    struct failure *failure = group->doubt.failure;
    struct task *rank = group->ranks[failure->rank];
    incidents_add_failure(scheduler, rank, worker_by_name(scheduler, failure->worker),
                          failure->message);
    fail_task_with(scheduler, rank, failure);
    journal_log_failure(scheduler, rank->outputs);
    end_doubt(group);
}

void group_runs_on_worker_lost(struct group *group)
{
    end_doubt(group);
}

void group_runs_review_doubts(struct scheduler *scheduler)
{
    list_each(group, &scheduler->groups->doubting, struct group, due_entry)
        if (!may_yet_show_cause(scheduler, group))
            group_review_soon(scheduler, group);
}

uint64_t group_runs_deadline(const struct scheduler *scheduler)
{
    uint64_t deadline = NEVER;
    list_each(group, &scheduler->groups->doubting, struct group, due_entry)
        if (group->doubt.until > scheduler->now)
            deadline = min_u64(deadline, group->doubt.until);
    return deadline;
}

/* ---- Broken runs ---- */

static bool has_actor_state(const struct group *group)
{
    group_each_rank(rank, group)
        if (rank->instance && rank->instance->is_constructed)
            return true;
    return group->has_lost_state;
}

/* Returns false, having failed the group, if it may not run again although no rank is to blame. */
static bool allow_blameless_rerun(struct scheduler *scheduler, struct group *group)
{
    struct task *first = group->ranks[0];
    bool is_restart = has_actor_state(group);
    if (first->runs_once && group->run.has_started) {
        fail_task(scheduler, first, NULL, TREADLE_LOST, "another rank of its group was lost");
    } else if (is_restart && first->retries_left == 0) {
        fail_task(scheduler, first, NULL, TREADLE_LOST, "another actor of its group was lost");
    } else if (is_restart) {
        group_each_rank(rank, group) {
            rank->retries_left--;
            journal_log_progress(scheduler, rank);
        }
    }
    return !group->failure;
}

static void stop_run(struct scheduler *scheduler, struct group *group)
{
    if (!group->has_spent_retry && !allow_blameless_rerun(scheduler, group))
        return;
    group_each_rank(rank, group)
        if (rank->attempt)
            attempts_retract(scheduler, rank->attempt);
    group->is_broken = group->has_spent_retry = group->has_lost_state = false;
    group_reset_run(group);
}

/* Other ranks' results may have been seen, so a rank that has lost its attempt cannot run again. */
static void fail_stragglers(struct scheduler *scheduler, const struct group *group)
{
    group_each_rank(rank, group)
        if (!rank->attempt)
            fail_task(scheduler, rank, NULL, TREADLE_LOST,
                      "its result was lost just as its group ended");
}

/* ---- Reviews ---- */

static bool is_ready(struct scheduler *scheduler, const struct group *group)
{
    if (group->submitted_count < group->size)
        return false;
    group_each_rank(rank, group)
        if (rank->state != TASK_WAITING || rank->missing_count > 0 ||
            !placement_check_size(scheduler, rank))
            return false;
    return true;
}

static void review(struct scheduler *scheduler, struct group *group)
{
    bool is_running = scheduler->phase == PHASE_RUNNING;
    if (group->is_committed) {
        if (is_running)
            fail_stragglers(scheduler, group);
    } else if (group->failure) {
        group_each_rank(rank, group)
            fail_task_with(scheduler, rank, group->failure);
    } else if (group->doubt.failure && may_yet_show_cause(scheduler, group)) {
        list_push_back(&scheduler->groups->doubting, &group->due_entry);
    } else if (group->doubt.failure) {
        accept_doubted_failure(scheduler, group);
    } else {
        if (group->is_broken)
            stop_run(scheduler, group);
        if (is_running && is_ready(scheduler, group))
            group_join_line(scheduler, group);
    }
}

void group_runs_review(struct scheduler *scheduler, size_t budget)
{
    struct list *due = &scheduler->groups->due;
    for (; budget > 0 && !list_is_empty(due); budget--)
        review(scheduler, list_pop(due, struct group, due_entry));
}

/* ---- Committing ---- */

static void commit(struct scheduler *scheduler, struct group *group)
{
    if (!group->is_committed)
        RECORD(scheduler, committed, .group = group->id);
    group->is_committed = true;
    group->journal_entry = journal_log_hurry(scheduler);
    list_move_back(&scheduler->groups->committing, &group->commit_entry);
}

void group_runs_send_commits(struct scheduler *scheduler)
{
    list_each(group, &scheduler->groups->committing, struct group, commit_entry) {
        if (!journal_log_has_written(scheduler, group->journal_entry))
            return;
        list_remove(&group->commit_entry);
        group_each_rank(rank, group)
            if (rank->attempt)
                SEND(scheduler, &rank->attempt->worker->peer, commit, .attempt = rank->attempt->id);
    }
}

static bool is_due_to_commit(const struct group *group)
{
    return group->run.settled_count == group->size && !group->is_broken && !group->failure;
}

void group_runs_on_settled(struct scheduler *scheduler, struct attempt *attempt)
{
    struct group *group = attempt->task->group;
    attempts_stand_aside(scheduler, attempt, /* is_settled */ true);
    group->run.settled_count++;
    if (scheduler->phase == PHASE_RUNNING && is_due_to_commit(group))
        commit(scheduler, group);
}

/* ---- Restarts ---- */

/* A meeting cannot be taken up again, since some ranks may have had its answer and others not. */
static void resume_run(struct group *group)
{
    const struct task *first = group->ranks[0];
    uint64_t run = first && first->attempt ? first->attempt->id : 0;
    size_t running_count = 0, sound_count = 0;
    group_each_rank(rank, group) {
        const struct attempt *attempt = rank->attempt;
        if (!attempt)
            continue;
        running_count++;
        if (attempt->is_meeting)
            continue;
        group->run.has_started = true;
        sound_count += attempt->id == run + rank->rank;
    }
    if (running_count > 0 && sound_count < group->size)
        group->is_broken = true;
}

void group_runs_resume(struct scheduler *scheduler)
{
    map_each(group, &scheduler->groups->by_id, struct group) {
        resume_run(group);
        if (group->is_committed || is_due_to_commit(group))
            commit(scheduler, group);
        group_review_soon(scheduler, group);
    }
}

bool group_runs_are_whole(const struct scheduler *scheduler)
{
    map_each(group, &scheduler->groups->by_id, struct group)
        if (group->is_committed || group->open_count < group->size)
            return false;
    return true;
}
