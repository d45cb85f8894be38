/*
 * A pull searches depth first, upstream of the consumer. Each task has a cursor into its inputs, so
 * an edge is followed only once, however many pulls there are. The cost for each task therefore
 * does not grow with the graph.
 */
#include "scheduler/core/tasks/pull.h"

#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/tasks/placement.h"

/* The most edges that one pull follows, and tasks that it finds. The next goes on from there. */
enum {
    EDGE_LIMIT = 48,
    FIND_LIMIT = 8
};

/* The inputs of a task that has more than this are not worth gathering on one worker. */
enum {
    GATHER_LIMIT = 8
};

struct search {
    size_t edges_left, count;
    struct find {
        struct task *task;
        bool may_move; /* to the pulling worker */
    } finds[FIND_LIMIT];
};

static bool can_go_on(const struct search *search)
{
    return search->edges_left > 0 && search->count < FIND_LIMIT;
}

static void find_queued_ancestors(struct search *search, struct task *task, bool may_move)
{
    if (task->unplaced_count == 0)
        return;
    if (task->input_count > GATHER_LIMIT)
        may_move = false;
    while (task->pull_cursor < task->input_count && can_go_on(search)) {
        struct task *producer = task->inputs[task->pull_cursor++].buffer->task;
        search->edges_left--;
        if (producer->queue && producer->missing_count == 0)
            search->finds[search->count++] = (struct find){producer, may_move};
        else if (producer->state == TASK_WAITING)
            find_queued_ancestors(search, producer, may_move);
    }
}

static bool can_move_to(const struct task *task, const struct worker *worker)
{
    const struct queue *queue = task->queue;
    if (queue->is_bound || queue->worker == worker || task->task_class->needs.gpus)
        return false;
    if (queue->locality == LOCALITY_WEAK) /* it is wanted where it is, perhaps by an earlier pull */
        return false;
    return placement_can_wait_at(task, worker) && !placement_should_avoid(task, worker);
}

/* Whether fetching the task's inputs to `worker` costs no more than fetching its output later. */
static bool is_worth_moving(const struct scheduler *scheduler, const struct task *task,
                            const struct worker *worker)
{
    const struct worker *present = task->queue->worker;
    uint64_t output_size = estimate_size(task->outputs);
    if (!present) {
        bool is_size_unknown = task->function->mean_duration == 0;
        return output_size > 0 || is_size_unknown;
    }
    uint64_t time_if_left = estimate_fetch_time(scheduler, task, present);
    if (output_size > 0)
        time_if_left += estimate_transfer_time(scheduler, present, worker, output_size);
    return estimate_fetch_time(scheduler, task, worker) <= time_if_left;
}

void pull_producers(struct scheduler *scheduler, struct task *consumer, struct worker *worker)
{
    if (consumer->state != TASK_WAITING)
        return;
    struct search search = {.edges_left = EDGE_LIMIT};
    find_queued_ancestors(&search, consumer, true);

    /* They are moved in reverse, so that the first to be found ends up in front. */
    for (size_t i = search.count; i-- > 0;) {
        struct task *task = search.finds[i].task;
        if (search.finds[i].may_move && can_move_to(task, worker) &&
            is_worth_moving(scheduler, task, worker))
            queue_add(scheduler, task, worker, LOCALITY_WEAK, QUEUE_FRONT);
        else
            queue_add(scheduler, task, task->queue->worker, task->queue->locality, QUEUE_FRONT);
    }
}
