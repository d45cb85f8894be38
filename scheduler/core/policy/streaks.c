/*
 * Only a success that comes after a failure is evidence, since work that used to succeed may have
 * begun to fail everywhere. Successes are counted only for work that is in some streak, so they
 * cost next to nothing while all is well.
 */
#include "scheduler/core/policy/streaks.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>
#include <ctype.h>

/* A streak remembers this many different works. */
enum {
    WORK_LIMIT = 16
};

struct work {
    uint64_t id;
    size_t references; /* one for each streak that it is in */
    uint64_t success_count;
    uint64_t succeeded_on; /* the id of the worker that had the latest success */
};

/* The failures of one work on one worker, with no success of that work anywhere since the first. */
struct tally {
    struct work *work;
    uint64_t success_count; /* of the work, at the time of the first */
    uint64_t failure_count;
    uint64_t witness; /* that worker's id, while the work is withheld; otherwise 0 */
    bool is_excused;  /* they are many, and there was no witness to do better */
};

struct streak {
    uint64_t blame;                   /* the failures whose work has since succeeded elsewhere */
    struct tally tallies[WORK_LIMIT]; /* the other failures, with the latest last */
    size_t tally_count;
};

/* ---- Work ---- */

/* This is FNV-1a, over all but the digits of the command's words. */
static uint64_t hash_command(struct span args)
{
    uint64_t hash = 0xcbf29ce484222325;
    struct decoder decoder = {0};
    struct message first;
    struct error ignored;
    if (message_decode(&decoder, &args, &first, &ignored) && first.type == MSG_command)
        for (size_t i = 0; i < first.command.argv.count; i++)
            for (const char *c = first.command.argv.items[i]; *c; c++)
                if (!isdigit((unsigned char)*c))
                    hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    decoder_free(&decoder);
    return hash;
}

static uint64_t work_id_of(const struct task *task)
{
    const struct function *function = task->function;
    return function->is_command ? hash_command(task->args) : function->definition.message.id;
}

static struct work *retain_work(struct streaks *streaks, uint64_t id)
{
    struct work *work = map_get(&streaks->works, id);
    if (!work) {
        work = NEW(struct work);
        work->id = id;
        must(map_put(&streaks->works, id, work));
    }
    work->references++;
    return work;
}

static void release_work(struct streaks *streaks, struct work *work)
{
    if (--work->references == 0)
        free(map_remove(&streaks->works, work->id));
}

void streaks_free(struct streaks *streaks)
{
    assert(streaks->works.count == 0);
    map_free(&streaks->works);
}

/* ---- Counting ---- */

static struct tally *find_tally(struct streak *streak, uint64_t work_id)
{
    for (size_t i = 0; i < streak->tally_count; i++)
        if (streak->tallies[i].work->id == work_id)
            return &streak->tallies[i];
    return NULL;
}

/* The caller gets the tally's reference to its work. */
static struct tally take_tally(struct streak *streak, struct tally *tally)
{
    struct tally taken = *tally;
    const struct tally *last = &streak->tallies[--streak->tally_count];
    memmove(tally, tally + 1, (size_t)(last - tally) * sizeof *tally);
    return taken;
}

static void drop_tally(struct streaks *streaks, struct streak *streak, struct tally *tally)
{
    release_work(streaks, take_tally(streak, tally).work);
}

void streaks_end(struct streaks *streaks, struct worker *worker)
{
    struct streak *streak = worker->availability.streak;
    for (size_t i = 0; streak && i < streak->tally_count; i++)
        release_work(streaks, streak->tallies[i].work);
    free(streak);
    worker->availability.streak = NULL;
    worker->availability.failure_streak = 0;
}

void streaks_on_success(struct streaks *streaks, struct worker *worker, const struct task *task)
{
    struct work *work =
        streaks->works.count > 0 ? map_get(&streaks->works, work_id_of(task)) : NULL;
    if (work) {
        work->success_count++;
        work->succeeded_on = worker->peer.id;
    }
    struct streak *streak = worker->availability.streak;
    if (!streak)
        return;

    /* A CPU task clears a GPU worker only of the same work, since it says nothing of the GPU. */
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, worker);
    if (!is_cpu_task || (work && find_tally(streak, work->id)))
        streaks_end(streaks, worker);
}

void streaks_on_failure(struct streaks *streaks, struct worker *worker, const struct task *task)
{
    if (!worker->availability.streak)
        worker->availability.streak = NEW(struct streak);
    struct streak *streak = worker->availability.streak;
    uint64_t work_id = work_id_of(task);
    struct tally *earlier = find_tally(streak, work_id);
    struct tally tally = {0};
    if (earlier) {
        tally = take_tally(streak, earlier);
    } else {
        tally.work = retain_work(streaks, work_id);
        tally.success_count = tally.work->success_count;
    }
    tally.failure_count++;

    if (streak->tally_count == WORK_LIMIT)
        drop_tally(streaks, streak, &streak->tallies[0]);
    streak->tallies[streak->tally_count++] = tally;
    worker->availability.failure_streak++;
}

/* ---- Blaming ---- */

/* If excused work succeeds after all, it is likelier to have been mended than to prove anything. */
uint64_t streaks_find_proof(struct streaks *streaks, struct worker *worker)
{
    struct streak *streak = worker->availability.streak;
    if (!streak)
        return 0;
    uint64_t succeeded_on = 0;
    for (size_t i = streak->tally_count; i-- > 0;) {
        struct tally *tally = &streak->tallies[i];
        if (tally->work->success_count == tally->success_count)
            continue;
        if (!tally->is_excused) {
            streak->blame += tally->failure_count;
            succeeded_on = tally->work->succeeded_on;
        }
        drop_tally(streaks, streak, tally);
    }
    return streak->blame >= STREAK_LIMIT ? succeeded_on : 0;
}

/* ---- Withholding ---- */

static bool has_failed_often(const struct worker *worker, uint64_t work_id)
{
    struct streak *streak = worker->availability.streak;
    if (!streak)
        return false;
    const struct tally *tally = find_tally(streak, work_id);
    return streak->blame + (tally ? tally->failure_count : 0) >= STREAK_LIMIT;
}

static bool is_witness(const struct worker *worker, uint64_t work_id)
{
    if (!worker_is_available(worker) || worker_is_away(worker) || has_failed_often(worker, work_id))
        return false;
    list_each(attempt, &worker->attempts, struct attempt, entry)
        if (attempt->task && attempt->can_start && work_id_of(attempt->task) == work_id)
            return true;
    return false;
}

/* Keeps the tally's witness if that still is one, and otherwise looks for another. */
static void update_witness(const struct scheduler *scheduler, struct tally *tally)
{
    const struct worker *present = worker_by_id(scheduler, tally->witness);
    if (present && is_witness(present, tally->work->id))
        return;
    tally->witness = 0;
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        if (is_witness(worker, tally->work->id)) {
            tally->witness = worker->peer.id;
            break;
        }
    }
    tally->is_excused = !tally->witness && tally->failure_count >= STREAK_LIMIT;
}

bool streaks_withhold_latest(const struct scheduler *scheduler, struct worker *worker)
{
    struct streak *streak = worker->availability.streak;
    struct tally *latest = &streak->tallies[streak->tally_count - 1];
    if (latest->witness || !has_failed_often(worker, latest->work->id))
        return false;
    update_witness(scheduler, latest);
    return latest->witness != 0;
}

bool streaks_review_witnesses(const struct scheduler *scheduler, struct worker *worker)
{
    struct streak *streak = worker->availability.streak;
    bool has_released = false;
    for (size_t i = 0; streak && i < streak->tally_count; i++) {
        struct tally *tally = &streak->tallies[i];
        if (!tally->witness)
            continue;
        update_witness(scheduler, tally);
        has_released |= !tally->witness;
    }
    return has_released;
}

void streaks_release_all(struct worker *worker)
{
    struct streak *streak = worker->availability.streak;
    for (size_t i = 0; streak && i < streak->tally_count; i++)
        streak->tallies[i].witness = 0;
}

bool streaks_withholds_any(const struct worker *worker)
{
    const struct streak *streak = worker->availability.streak;
    for (size_t i = 0; streak && i < streak->tally_count; i++)
        if (streak->tallies[i].witness)
            return true;
    return false;
}

bool streaks_withholds(const struct worker *worker, const struct task *task)
{
    if (!streaks_withholds_any(worker) || needs_are_bound(&task->task_class->needs))
        return false;
    const struct tally *tally = find_tally(worker->availability.streak, work_id_of(task));
    return tally && tally->witness;
}
