/* Only the workers of one host are compared, and those are few. */
#include "scheduler/core/policy/balance.h"

#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/policy/admission.h"
#include "scheduler/core/tasks/gang_choice.h"

/* No more of a host's workers are compared than this, which is as many GPUs as hosts have. */
enum {
    WORKER_SAMPLE = 16
};

/* Whether `a` would hold a smaller part of its near cores than `b`, if each took `cpus` more. */
static bool is_less_loaded(const struct host_member *a, const struct host_member *b, uint64_t cpus)
{
    return (a->held.cpus + cpus) * b->near_cpus < (b->held.cpus + cpus) * a->near_cpus;
}

/* The host's first worker follows its last. */
static struct worker *next_on_host(const struct worker *worker)
{
    const struct list *members = &worker->host->members;
    struct worker *next = list_next(members, worker, struct worker, member.entry);
    return next ? next : list_first(members, struct worker, member.entry);
}

/* Each worker gets CPU tasks in proportion to the cores that are near its GPU. */
static struct worker *least_loaded(const struct scheduler *scheduler, const struct task *task,
                                   struct worker *worker)
{
    uint64_t cpus = needs_held_on(&task->task_class->needs, worker).cpus;
    struct worker *best = worker, *other = next_on_host(worker);
    for (size_t count = 1; count < WORKER_SAMPLE && other != worker; count++) {
        if (admission_is_open_to_cpu_tasks(other) &&
            is_less_loaded(&other->member, &best->member, cpus) &&
            admission_allows(scheduler, task, other))
            best = other;
        other = next_on_host(other);
    }
    return best;
}

static struct worker *best_leader(const struct scheduler *scheduler, const struct task *task,
                                  struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    struct worker *best = worker;
    uint64_t least_cost = gang_choose(needs, worker).cost;
    for (struct worker *other = next_on_host(worker); other != worker;
         other = next_on_host(other)) {
        if (!admission_is_open(other) || !admission_allows(scheduler, task, other))
            continue;
        uint64_t cost = gang_choose(needs, other).cost;
        if (cost < least_cost) {
            best = other;
            least_cost = cost;
        }
    }
    return best;
}

struct worker *balance_choose_worker(const struct scheduler *scheduler, const struct task *task,
                                     struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    if (needs->gpus)
        return best_leader(scheduler, task, worker);
    if (needs_make_cpu_task(needs, worker) && !task->queue->worker)
        return least_loaded(scheduler, task, worker);
    return worker;
}
