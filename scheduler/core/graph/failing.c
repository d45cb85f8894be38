/*
 * A failure is passed on later because it may reach millions of tasks, which must not hold up a
 * turn. The journal gets only first causes: replay derives the rest as they were derived here.
 */
#include "scheduler/core/graph/failing.h"

#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/incidents.h"

#include <assert.h>

struct failing {
    struct list tasks; /* that have failed, and whose outputs are still pending */
};

struct failing *failing_create(void)
{
    struct failing *failing = NEW(struct failing);
    list_init(&failing->tasks);
    return failing;
}

void failing_destroy(struct failing *failing)
{
    assert(list_is_empty(&failing->tasks));
    free(failing);
}

static void fail_calls(struct scheduler *scheduler, struct list *calls, struct failure *failure)
{
    list_each(call, calls, struct call, entry)
        fail_task_with(scheduler, call->task, failure);
}

void fail_actor_with(struct scheduler *scheduler, struct actor *actor, struct failure *failure)
{
    if (actor->failure)
        return;
    actor->failure = failure_retain(failure);
    fail_task_with(scheduler, actor->handle, failure);
    list_each(instance, &actor->instances, struct instance, entry)
        fail_task_with(scheduler, instance->life, failure);
    fail_calls(scheduler, &actor->sent_calls, failure);
    map_each(caller, &actor->callers, struct caller)
        fail_calls(scheduler, &caller->calls, failure);
}

/* An actor dies with its handle, or with its last instance. */
static void pass_to_actor(struct scheduler *scheduler, struct task *task, struct failure *failure)
{
    struct actor *actor = task->instance ? task->instance->actor : task->actor;
    if (task->instance)
        instance_detach(task->instance);
    if (actor && (task->actor || list_is_empty(&actor->instances)))
        fail_actor_with(scheduler, actor, failure);
}

static void pass_to_group(struct scheduler *scheduler, struct group *group, struct failure *failure)
{
    if (!group->failure)
        group->failure = failure_retain(failure);
    group_leave_line(scheduler, group);
    group_review_soon(scheduler, group);
}

void fail_task_with(struct scheduler *scheduler, struct task *task, struct failure *failure)
{
    if (task->state == TASK_ENDED)
        return;
    if (task->attempt)
        attempt_revoke(scheduler, task->attempt);
    queue_remove(scheduler, task);
    task->state = TASK_ENDED;
    list_push_back(&scheduler->failing->tasks, &task->entry);
    task_each_output(output, task) {
        assert(output->state == BUFFER_PENDING);
        output->failure = failure_retain(failure);
        if (task->is_revived) /* the journal does not follow revivals, and has this as ready */
            journal_log_failure(scheduler, output);
    }
    pass_to_actor(scheduler, task, failure);
    if (task->group)
        pass_to_group(scheduler, task->group, failure);
}

void fail_task_in_detail(struct scheduler *scheduler, struct task *task,
                         const struct worker *worker, const struct error *cause, struct span detail)
{
    if (task->state == TASK_ENDED)
        return;
    if (cause->status != TREADLE_CANCELLED && cause->status != TREADLE_END)
        incidents_add_failure(scheduler, task, worker, cause->message);
    struct failure *failure = failure_create(task, worker, cause);
    failure->detail = must_copy(detail);
    fail_task_with(scheduler, task, failure);
    failure_release(failure);

    /* If the client has left, the record of its leaving accounts for the failure. */
    if (task->client && !task->client->peer.has_left)
        journal_log_failure(scheduler, task->outputs);
}

void fail_task(struct scheduler *scheduler, struct task *task, const struct worker *worker,
               treadle_status status, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cause, status, format, arguments);
    va_end(arguments);
    fail_task_in_detail(scheduler, task, worker, &cause, (struct span){0});
}

void fail_task_as_maybe_run(struct scheduler *scheduler, struct task *task,
                            const struct worker *worker)
{
    fail_task(scheduler, task, worker, TREADLE_LOST,
              "its worker was lost, so it may have run, or still be running");
}

void fail_task_if_unrecorded(struct scheduler *scheduler, struct task *task)
{
    const char *problem = scheduler->journal_log->problem;
    if (problem)
        fail_task(scheduler, task, NULL, TREADLE_SYSTEM, "it is refused: %s", problem);
}

struct task *failing_pop(struct scheduler *scheduler)
{
    return list_pop(&scheduler->failing->tasks, struct task, entry);
}

bool failing_has_tasks(const struct scheduler *scheduler)
{
    return !list_is_empty(&scheduler->failing->tasks);
}
