/*
 * A gang forms in one step, of workers that are idle. So two gangs never wait for each other's
 * members.
 */
#include "scheduler/core/tasks/gang.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/model/waiters.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/gang_choice.h"

#include <assert.h>

/* ---- Reserving ---- */

static void reserve_member(struct attempt *attempt, struct worker *worker)
{
    assert(!worker->reserved_for || worker->reserved_for == attempt);
    worker->reserved_for = attempt;
    must(vec_push(&attempt->gang->members, worker->peer.id));
}

void gang_form(struct attempt *attempt)
{
    const struct needs *needs = &attempt->task_class->needs;
    struct gang_choice choice = gang_choose(needs, attempt->worker);
    assert(!attempt->gang);
    attempt->gang = NEW(struct gang);
    for (size_t i = 0; i < needs->gpus; i++)
        reserve_member(attempt, choice.members[i]);
}

/* If several workers share the GPU, the member is the leader, or else one that is idle. */
static struct worker *find_former_member(struct worker *leader, const char *device_id)
{
    if (strcmp(leader->device_id, device_id) == 0)
        return leader;
    list_each(worker, &leader->host->members, struct worker, member.entry) {
        bool has_gpu = strcmp(worker->device_id, device_id) == 0;
        if (has_gpu && !worker->reserved_for && worker_device_attempt_count(worker) == 0)
            return worker;
    }
    return NULL;
}

void gang_adopt(struct scheduler *scheduler, struct attempt *attempt, struct texts device_ids)
{
    attempt->gang = NEW(struct gang);
    for (size_t i = 0; i < device_ids.count; i++) {
        struct worker *member = find_former_member(attempt->worker, device_ids.items[i]);
        if (member && !member->reserved_for)
            reserve_member(attempt, member);
    }
    gang_vacate(scheduler, attempt);
}

void gang_disband(struct scheduler *scheduler, struct attempt *attempt)
{
    vec_each(id, &attempt->gang->members) {
        struct worker *member = worker_by_id(scheduler, *id);
        if (!member)
            continue;
        if (attempt->gang->is_vacating && member != attempt->worker)
            SEND(scheduler, &member->peer, reoccupy, );
        member->reserved_for = NULL;
        member->is_emptying_gpu = false;
        worker_wake(scheduler, member);
        waiters_wake_for_gpus(scheduler, member);
    }
    vec_free(&attempt->gang->members);
    free(attempt->gang);
    attempt->gang = NULL;
}

/* ---- Waiting for the members ---- */

bool gang_is_whole(const struct scheduler *scheduler, const struct attempt *attempt)
{
    vec_each(id, &attempt->gang->members) {
        const struct worker *member = worker_by_id(scheduler, *id);
        if (!member || !needs_are_accepted(&attempt->task_class->needs, member))
            return false;
    }
    return true;
}

void gang_vacate(struct scheduler *scheduler, const struct attempt *attempt)
{
    if (attempt->gang->is_vacating)
        return;
    attempt->gang->is_vacating = true;
    vec_each(id, &attempt->gang->members) {
        struct worker *member = worker_by_id(scheduler, *id);
        if (member == attempt->worker)
            continue;
        member->is_emptying_gpu = true;
        SEND(scheduler, &member->peer, vacate, .attempt = attempt->id);
    }
}

void gang_on_vacated(struct worker *member, const struct msg_vacate *answer)
{
    if (member->reserved_for && member->reserved_for->id == answer->attempt)
        member->is_emptying_gpu = false;
}

const struct worker *gang_awaited_member(const struct scheduler *scheduler,
                                         const struct attempt *attempt)
{
    vec_each(id, &attempt->gang->members) {
        const struct worker *member = worker_by_id(scheduler, *id);
        if (member && member->is_emptying_gpu)
            return member;
    }
    return NULL;
}
