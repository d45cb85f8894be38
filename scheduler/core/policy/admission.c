/*
 * A worker is sent enough work to cover a round trip, and no more, so that decisions are made late.
 * Tasks that add to its memory are held back once it is nearly full, so that it consumes results
 * before it makes more.
 *
 * A worker starts a CPU task as soon as it has it, so those are sent only when cores are free.
 */
#include "scheduler/core/policy/admission.h"

#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_class.h"
#include "scheduler/core/policy/backfill.h"
#include "scheduler/core/policy/claims.h"
#include "scheduler/core/policy/crowding.h"
#include "scheduler/core/policy/streaks.h"
#include "scheduler/core/tasks/gang_choice.h"
#include "scheduler/core/tasks/losses.h"
#include "scheduler/core/tasks/placement.h"

/* How many of a worker's queues are searched for tasks that will read its results. */
enum {
    QUEUE_SAMPLE = 8
};

/* ---- Memory ---- */

/* One of a worker's two memories. */
struct memory_load {
    uint64_t committed, limit;
};

/* Returns the memory that the task's outputs are likely to go to: the pool, or host memory. */
static struct memory_load load_for_outputs(const struct task *task, const struct worker *worker)
{
    uint64_t on_host = worker->host_object_bytes + worker->cpu_promised_bytes;
    if (needs_make_cpu_task(&task->task_class->needs, worker))
        return (struct memory_load){on_host, worker->host_limit};
    if (task->function->makes_host_objects && worker->host_object_limit > 0)
        return (struct memory_load){on_host + worker->promised_bytes, worker->host_object_limit};
    uint64_t in_host_memory = min_u64(worker->host_object_bytes, worker->host_object_limit);
    return (struct memory_load){worker_committed_bytes(worker) - in_host_memory,
                                worker->memory_limit};
}

/*
 * Returns what the task would add to the worker's memory, if that takes the worker past three
 * quarters of its limit. Otherwise it returns 0.
 */
static uint64_t excess_growth(const struct task *task, const struct worker *worker)
{
    int64_t growth = estimate_growth(task);
    if (growth <= 0)
        return 0;
    struct memory_load load = load_for_outputs(task, worker);
    return load.committed + growth > load.limit / 4 * 3 ? growth : 0;
}

/* Whether tasks of the client wait for the worker's device, with their inputs in its memory. */
static bool has_unread_results(const struct worker *worker, const struct client *client)
{
    size_t count = 0;
    list_each(queue, &worker->queues, struct queue, entry) {
        if (queue->locality == LOCALITY_STRONG && queue->task_class->client == client &&
            !needs_make_cpu_task(&queue->task_class->needs, worker))
            return true;
        if (++count == QUEUE_SAMPLE)
            break;
    }
    return false;
}

/*
 * Cores that outrun the GPU would only make results to be spilled. One CPU task may still run,
 * since whatever keeps the GPU busy may be waiting for it.
 */
static bool would_outrun_gpu(const struct task *task, const struct worker *worker)
{
    return worker->cpu_attempt_count > 0 && excess_growth(task, worker) > 0 &&
           has_unread_results(worker, task->task_class->client);
}

/*
 * A task that would overfill the worker waits for its own client's running tasks, if those are
 * about to free at least an eighth of what it adds.
 */
static bool memory_allows(const struct task *task, const struct worker *worker)
{
    bool is_cpu_task = needs_make_cpu_task(&task->task_class->needs, worker);
    if (is_cpu_task && would_outrun_gpu(task, worker))
        return false;
    if (!is_cpu_task && worker_is_stuck(worker))
        return estimate_growth(task) <= 0;
    if (worker->freeing_bytes == 0 || worker->freeing_client != task->task_class->client->peer.id)
        return true;
    uint64_t growth = excess_growth(task, worker);
    return growth == 0 || worker->freeing_bytes < growth / 8;
}

bool admission_has_enough_growth(const struct task *task, const struct worker *worker)
{
    /* A task with inputs may wait behind one attempt, so that its inputs are fetched meanwhile. */
    size_t always_allowed = task->input_count > 0 ? 1 : 0;
    if (worker_device_attempt_count(worker) <= always_allowed)
        return false;
    uint64_t growth = excess_growth(task, worker);
    return growth > 0 &&
           worker->promised_bytes + growth > load_for_outputs(task, worker).limit / 64;
}

/* ---- Needs ---- */

static bool is_welcome(const struct task *task, const struct worker *worker)
{
    if (task->client->peer.has_left || !needs_are_accepted(&task->task_class->needs, worker))
        return false;
    return !worker->availability.streak || !streaks_withholds(worker, task);
}

bool admission_is_suited(const struct task *task, const struct worker *worker)
{
    return is_welcome(task, worker) && placement_can_run(task, worker) &&
           needs_are_in_reach(&task->task_class->needs, worker);
}

/* CPU tasks run beside an attempt that has the GPU to itself, unless either must be alone. */
static bool is_kept_for_another(const struct scheduler *scheduler, const struct task *task,
                                const struct worker *worker)
{
    if (!worker->reserved_for)
        return false;
    return !needs_make_cpu_task(&task->task_class->needs, worker) ||
           worker->reserved_for->runs_alone || losses_require_isolation(scheduler, task);
}

bool admission_allows(const struct scheduler *scheduler, const struct task *task,
                      const struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    if (is_kept_for_another(scheduler, task, worker) || !is_welcome(task, worker) ||
        !needs_are_met_now(needs, worker))
        return false;
    if (!placement_fits(task, worker) || !memory_allows(task, worker))
        return false;
    if (needs->gpus && !gang_can_form(needs, worker))
        return false;
    return backfill_allows(scheduler, task, worker) && claims_allow(scheduler, task, worker) &&
           crowding_allows(scheduler, task, worker);
}

/* ---- Time ---- */

/*
 * A task holds its cores and RAM even while it waits on a worker. So only one such task waits
 * there, and only if that leaves as much for each of the host's other workers.
 */
static bool may_wait_with_holdings(const struct needs *needs, const struct worker *worker)
{
    if (worker_device_attempt_count(worker) * needs_share_on(needs, worker) > WHOLE_SHARE)
        return false;
    const struct host *host = worker->host;
    struct host_amounts unheld = host_amounts_beside(host->capacity, host->held);
    return needs->host.cpus <= unheld.cpus / host->worker_count &&
           needs->host.memory <= unheld.memory / host->worker_count;
}

bool admission_could_start(const struct task *task, const struct worker *worker)
{
    uint64_t share = needs_share_on(&task->task_class->needs, worker);
    return task->missing_count == 0 && worker->busy_share + share <= WHOLE_SHARE;
}

static bool may_be_sent_ahead(const struct task *task, const struct worker *worker)
{
    if (task_is_tracked(task)) /* if the worker were lost, the task would fail without having run */
        return false;
    if (worker->rank_count > 0) /* it could overtake a rank that waits for its peers */
        return false;
    /* It would take the turn that a waiting task gives up, ahead of that task's own subtasks. */
    return task->depth == 0 && !task->function->has_waited;
}

bool admission_has_room(const struct scheduler *scheduler, const struct task *task,
                        const struct worker *worker)
{
    const struct needs *needs = &task->task_class->needs;
    size_t attempt_count = worker_device_attempt_count(worker);
    if (attempt_count == 0 || worker_is_stuck(worker) || needs_make_cpu_task(needs, worker))
        return true;
    if (admission_has_enough_growth(task, worker))
        return false;

    if (admission_could_start(task, worker))
        return true;
    if (!may_be_sent_ahead(task, worker))
        return false;
    if (!host_amounts_are_zero(needs->host) && !may_wait_with_holdings(needs, worker))
        return false;

    /* One more task may always wait there while its inputs are made, fetched or read back. */
    bool has_inputs_to_await = task->missing_count > 0 || task->footprint > task->memory;
    if (has_inputs_to_await && attempt_count * needs_share_on(needs, worker) <= WHOLE_SHARE)
        return true;
    if (!admission_has_short_queue(worker))
        return false;

    /* If the worker is overdue, a task that could run elsewhere had better not wait there. */
    bool is_overdue = estimate_wait(scheduler, worker) > 4 * QUEUE_TIME;
    bool is_bound = task->queue && task->queue->is_bound;
    return is_bound || !is_overdue;
}
