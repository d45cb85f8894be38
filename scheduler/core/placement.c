/*
 * A task waits where its inputs are, and leaves only if another worker would finish it sooner
 * (stealing.c). It may also run ahead: if all its missing inputs are being made on one worker, it
 * is sent there at once, and follows them in stream order without waiting for a round trip.
 *
 * The order is depth first. A task that a result has enabled goes to the front of its queue, and
 * starting one input of a task pulls the producers of its other inputs to the front too.
 */
#include "common/text/units.h"
#include "scheduler/core/internal.h"

/* A buffer with more holders than this is about as near to one worker as to another. */
enum {
    HOLDER_SAMPLE = 4
};

/* One pull follows this many edges, and finds this many tasks, at most. The next goes on there. */
enum {
    PULL_EDGES = 48,
    PULL_TASKS = 8
};

/* The inputs of a task that has more than this are not worth gathering on one worker. */
enum {
    NARROW = 8
};

enum {
    PUT_SAMPLE = 16
};

/* ---- Choosing a worker ---- */

struct candidates {
    struct worker *heaviest, *runner_up, *heaviest_idle, *sampled;
};

static void weigh(struct scheduler *scheduler, struct candidates *best, struct worker *worker,
                  uint64_t bytes)
{
    worker->weight = bytes + (worker->weighed == scheduler->weighing ? worker->weight : 0);
    worker->weighed = scheduler->weighing;
    if (!best->heaviest || worker->weight > best->heaviest->weight) {
        best->runner_up = best->heaviest;
        best->heaviest = worker;
    } else if (worker != best->heaviest &&
               (!best->runner_up || worker->weight > best->runner_up->weight)) {
        best->runner_up = worker;
    }
    if (worker->attempt_count + worker->backlog == 0 &&
        (!best->heaviest_idle || worker->weight > best->heaviest_idle->weight))
        best->heaviest_idle = worker;
}

static void weigh_holders(struct scheduler *scheduler, struct candidates *best,
                          const struct task *task, const struct buffer *input)
{
    struct worker *holders[HOLDER_SAMPLE + 1];
    size_t count = 0;
    list_each(replica, &input->replicas, struct replica, buffer_entry) {
        holders[count++] = replica->worker;
        if (count == COUNT_OF(holders))
            break;
    }
    for (size_t i = 0; i < count; i++) {
        if (!can_wait_at(task, holders[i]) || is_away(holders[i]))
            continue;
        if (count <= HOLDER_SAMPLE)
            weigh(scheduler, best, holders[i], input->size);
        else if (!best->sampled || holders[i]->backlog < best->sampled->backlog)
            best->sampled = holders[i];
    }
}

static uint64_t wait_in_queue(const struct scheduler *scheduler, const struct task *task,
                              const struct worker *worker)
{
    return expected_wait(scheduler, worker) + worker->backlog * expected_duration(task->function);
}

/* Where a task's inputs take least time to gather, or NULL if none of them takes up memory. */
static struct worker *nearest_worker(struct scheduler *scheduler, const struct task *task,
                                     struct worker *favourite, struct worker **idle)
{
    struct candidates best = {0};
    scheduler->weighing++;
    for (uint32_t i = 0; i < task->input_count; i++)
        if (!buffer_is_inline(task->inputs[i].buffer))
            weigh_holders(scheduler, &best, task, task->inputs[i].buffer);
    *idle = best.heaviest_idle;

    struct worker *nearest = favourite;
    struct worker *others[] = {best.heaviest, best.runner_up, best.sampled};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (others[i] && others[i] != nearest &&
            (!nearest ||
             move_time(scheduler, task, others[i]) < move_time(scheduler, task, nearest)))
            nearest = others[i];
    return nearest;
}

static struct worker *soonest_holder(struct scheduler *scheduler, const struct task *task)
{
    struct worker *idle;
    struct worker *nearest = nearest_worker(scheduler, task, NULL, &idle);
    if (idle && idle != nearest &&
        move_time(scheduler, task, idle) <
            move_time(scheduler, task, nearest) + wait_in_queue(scheduler, task, nearest))
        return idle;
    return nearest;
}

/*
 * The worker that is making all of a task's missing inputs, if it should run there. Only an input's
 * first consumer follows it, unless it has no choice: the others might run sooner elsewhere.
 */
static struct worker *worker_to_follow(struct scheduler *scheduler, const struct task *task)
{
    struct worker *worker = NULL;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct buffer *buffer = task->inputs[i].buffer;
        if (buffer->state != BUFFER_PENDING)
            continue;
        const struct attempt *attempt = buffer->task->attempt;
        bool is_first = list_first(&buffer->consumers, struct edge, entry)->consumer == task;
        if (!attempt || (worker && attempt->worker != worker) ||
            !(is_first || is_pinned(task->kind)))
            return NULL;
        worker = attempt->worker;
    }
    if (!worker || !can_wait_at(task, worker) || task->kind->gpus)
        return NULL;
    struct worker *idle;
    bool has_choice = !is_pinned(task->kind) && task->missing < task->input_count;
    return !has_choice || nearest_worker(scheduler, task, worker, &idle) == worker ? worker : NULL;
}

/* NULL while no worker has the name. */
static struct worker *only_worker(const struct scheduler *scheduler, struct kind *kind)
{
    struct worker *worker = worker_by_id(scheduler, kind->only_worker);
    if (!worker)
        worker = worker_by_name(scheduler, kind->workers.items[0]);
    kind->only_worker = worker ? worker->peer.id : 0;
    return worker;
}

/* The least busy of the others, or NULL. */
static struct worker *worker_for_retry(const struct scheduler *scheduler, const struct task *task)
{
    struct worker *best = NULL;
    list_each(worker, &scheduler->workers, struct worker, entry)
        if (worker->peer.id != task->avoided && can_wait_at(task, worker) && !is_away(worker) &&
            (!best ||
             wait_in_queue(scheduler, task, worker) < wait_in_queue(scheduler, task, best)))
            best = worker;
    return best;
}

/* ---- Choosing a queue ---- */

/* A task's edges to one buffer are neighbours among its consumers, and count once. */
static uint64_t footprint_of(const struct task *task)
{
    uint64_t bytes = task->memory;
    for (uint32_t i = 0; i < task->input_count; i++) {
        const struct edge *edge = &task->inputs[i];
        const struct edge *before =
            list_previous(&edge->buffer->consumers, edge, struct edge, entry);
        if (!buffer_is_inline(edge->buffer) && !(before && before->consumer == task))
            bytes = saturating_add(bytes, edge->buffer->size);
    }
    return bytes;
}

bool placement_check_size(struct scheduler *scheduler, struct task *task)
{
    if (task->footprint <= scheduler->smallest_limit || scheduler->phase != PHASE_RUNNING)
        return true;
    const struct worker *largest = NULL;
    list_each(worker, &scheduler->workers, struct worker, entry) {
        if (can_run(task, worker))
            return true;
        if (obstacle_to(task->kind, worker, NULL) >= RESOURCE_IN_USE &&
            (!largest || worker->memory_limit > largest->memory_limit))
            largest = worker;
    }
    if (largest)
        task_fail(
            scheduler, task, NULL, TREADLE_NO_MEMORY,
            "it needs %s of memory, but the largest worker that could run it has a limit of %s",
            format_size(task->footprint).text, format_size(largest->memory_limit).text);
    return !largest;
}

void placement_consider(struct scheduler *scheduler, struct task *task, enum end end)
{
    if (task->state > TASK_QUEUED || task->unplaced > 0 || scheduler->phase != PHASE_RUNNING)
        return;
    task->footprint = max_u64(task->footprint, footprint_of(task));
    struct worker *worker;
    if (task->missing > 0) {
        if ((worker = worker_to_follow(scheduler, task)))
            enqueue(scheduler, task, worker, TIER_NEAR, end);
        return;
    }

    if (!placement_check_size(scheduler, task))
        return;
    bool reads_memory = task->footprint > task->memory;
    dequeue(scheduler, task);
    worker = task->kind->gpus        ? NULL
             : is_pinned(task->kind) ? only_worker(scheduler, task->kind)
             : task->avoided         ? worker_for_retry(scheduler, task)
             : reads_memory          ? soonest_holder(scheduler, task)
                                     : NULL;
    enqueue(scheduler, task, worker && can_wait_at(task, worker) ? worker : NULL,
            reads_memory ? TIER_NEAR : TIER_CLAIMED, end);
}

void placement_empty_queues(struct scheduler *scheduler, struct worker *worker, struct list *tasks)
{
    while (!list_is_empty(&worker->queues)) {
        struct task *task = queue_first(list_first(&worker->queues, struct queue, entry));
        dequeue(scheduler, task);
        list_push_front(tasks, &task->queue_entry);
    }
}

void placement_consider_all(struct scheduler *scheduler, struct list *tasks)
{
    for (struct task *task; (task = list_pop(tasks, struct task, queue_entry));)
        placement_consider(scheduler, task, FRONT);
}

/* ---- Pulling ---- */

struct pull {
    size_t edges_left, count;
    struct {
        struct task *task;
        bool may_move;
    } found[PULL_TASKS];
};

/* Each edge is followed only once, ever, so the cost for each task does not grow with the graph. */
static void find_queued_ancestors(struct pull *pull, struct task *task, bool may_move)
{
    may_move &= task->input_count <= NARROW;
    while (task->unplaced > 0 && task->pulled < task->input_count && pull->edges_left > 0 &&
           pull->count < PULL_TASKS) {
        struct task *producer = task->inputs[task->pulled++].buffer->task;
        pull->edges_left--;
        if (producer->queue && producer->missing == 0) {
            pull->found[pull->count].task = producer;
            pull->found[pull->count++].may_move = may_move;
        } else if (producer->state == TASK_WAITING) {
            find_queued_ancestors(pull, producer, may_move);
        }
    }
}

/* Whether bringing its inputs to `worker` costs no more than bringing its output there later. */
static bool is_worth_claiming(const struct scheduler *scheduler, const struct task *task,
                              const struct worker *worker)
{
    const struct queue *queue = task->queue;
    uint64_t output = expected_size(task->outputs);
    if (queue->is_pinned || task->kind->gpus || queue->tier == TIER_CLAIMED ||
        queue->worker == worker || !can_wait_at(task, worker) || shuns(task, worker))
        return false;
    if (!queue->worker)
        return output > 0 || task->function->mean_duration == 0;
    return move_time(scheduler, task, worker) <=
           move_time(scheduler, task, queue->worker) +
               (output ? transfer_time(scheduler, queue->worker, worker, output) : 0);
}

void placement_pull(struct scheduler *scheduler, struct task *consumer, struct worker *worker)
{
    if (consumer->state != TASK_WAITING)
        return;
    struct pull pull = {.edges_left = PULL_EDGES};
    find_queued_ancestors(&pull, consumer, true);
    while (pull.count-- > 0) {
        struct task *task = pull.found[pull.count].task;
        if (pull.found[pull.count].may_move && is_worth_claiming(scheduler, task, worker))
            enqueue(scheduler, task, worker, TIER_CLAIMED, FRONT);
        else
            enqueue(scheduler, task, task->queue->worker, task->queue->tier, FRONT);
    }
}

/* ---- Puts ---- */

static double fullness(const struct worker *worker, uint64_t extra)
{
    double used =
        (double)(committed_bytes(worker) + extra) / (double)max_u64(worker->memory_limit, 1);
    return used + !is_available(worker); /* one that is paused counts as full */
}

/* The emptiest of a few, which take turns; of more, if none of those is large enough. */
struct worker *placement_keeper(struct scheduler *scheduler, const struct buffer *buffer)
{
    uint64_t size = buffer->size;
    struct worker *best = NULL;
    for (size_t seen = 0; seen < scheduler->worker_count; seen++) {
        bool best_fits = best && size <= best->memory_limit;
        if (best_fits && seen >= PUT_SAMPLE)
            break;
        struct worker *worker = list_first(&scheduler->put_turns, struct worker, put_entry);
        list_move_back(&scheduler->put_turns, &worker->put_entry);
        if (is_away(worker) || worker->availability.is_draining || replica_on(buffer, worker))
            continue;
        if (!best_fits ||
            (size <= worker->memory_limit && fullness(worker, size) < fullness(best, size)))
            best = worker;
    }
    return best;
}
