/* The table of attempts, and those changes to an attempt that set nothing else in motion. */
#include "scheduler/core/model/attempt.h"

#include "scheduler/core/model/family.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

/* An attempt's id has a counter in these low bits, and the scheduler's incarnation above them. */
enum {
    ATTEMPT_BITS = 48
};

struct attempt_table *attempt_table_create(void)
{
    struct attempt_table *attempts = NEW(struct attempt_table);
    list_init(&attempts->deferred);
    return attempts;
}

void attempt_table_destroy(struct attempt_table *attempts)
{
    assert(attempts->by_id.count == 0 && list_is_empty(&attempts->deferred));
    id_map_free(&attempts->by_id);
    free(attempts);
}

uint64_t attempt_next_id(struct scheduler *scheduler)
{
    scheduler->attempts->created_count++;
    return attempt_last_id(scheduler);
}

uint64_t attempt_last_id(const struct scheduler *scheduler)
{
    return scheduler->identity.incarnation << ATTEMPT_BITS | scheduler->attempts->created_count;
}

struct attempt *attempt_find(const struct scheduler *scheduler, const struct worker *worker,
                             uint64_t id, struct error *err)
{
    struct attempt *attempt = attempt_by_id(scheduler, id);
    if (!attempt || attempt->worker != worker) {
        error_set(err, TREADLE_PROTOCOL, "the attempt %lu is not this worker's", id);
        return NULL;
    }
    if (attempt->task)
        task_prefetch(attempt->task);
    return attempt;
}

/* Nothing is sent behind a CPU task to read its outputs, so later attempts may overtake it. */
static bool deferral_reserves_worker(const struct attempt *attempt)
{
    return !attempt->is_cpu_task || attempt->runs_alone;
}

void attempt_defer_send(struct scheduler *scheduler, struct attempt *attempt)
{
    assert(!attempt->deferred);
    attempt->deferred = NEW(struct deferred_send);
    attempt->deferred->attempt = attempt;
    list_push_back(&scheduler->attempts->deferred, &attempt->deferred->entry);
    if (!deferral_reserves_worker(attempt))
        return;
    assert(!attempt->worker->reserved_for);
    attempt->worker->reserved_for = attempt;
}

void attempt_end_deferral(struct scheduler *scheduler, struct attempt *attempt)
{
    list_remove(&attempt->deferred->entry);
    free(attempt->deferred);
    attempt->deferred = NULL;
    if (deferral_reserves_worker(attempt) && !attempt->gang && !attempt->runs_alone)
        attempt_release_worker(scheduler, attempt);
}

void attempt_release_worker(struct scheduler *scheduler, const struct attempt *attempt)
{
    assert(attempt->worker->reserved_for == attempt);
    attempt->worker->reserved_for = NULL;
    worker_wake(scheduler, attempt->worker);
    waiters_wake_for_gpus(scheduler, attempt->worker);
}

void attempt_fix_in_place(struct attempt *attempt)
{
    if (list_is_empty(&attempt->movable_entry))
        return;
    assert(attempt->worker->movable_count > 0);
    attempt->worker->movable_count--;
    list_remove(&attempt->movable_entry);
}

void attempt_note_start(struct attempt *attempt)
{
    if (!attempt->has_started)
        attempt->task->tries++;
    attempt->has_started = true;
    attempt_fix_in_place(attempt);
}

void attempt_revoke(struct scheduler *scheduler, struct attempt *attempt)
{
    assert(attempt->task && attempt->task->attempt == attempt);
    SEND(scheduler, &attempt->worker->peer, revoke, .attempt = attempt->id);
    attempt_fix_in_place(attempt);
    family_on_attempt_stopped(scheduler, attempt->id);
    attempt->task->attempt = NULL;
    attempt->task = NULL;
}

/* An attempt that needs the whole device cannot have started before the last one ended. */
uint64_t attempt_likely_start(const struct attempt *attempt)
{
    if (attempt->has_started || attempt->is_cpu_task || attempt->share < WHOLE_SHARE)
        return attempt->since;
    return max_u64(attempt->since, attempt->worker->last_progress);
}

uint64_t attempt_kept_share(const struct attempt *attempt)
{
    return attempt_is_life(attempt) && !attempt->is_cpu_task ? attempt->task_class->needs.share : 0;
}
