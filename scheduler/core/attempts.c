#include "scheduler/core/jobs.h"

/*
 * Above these bits an attempt's id holds the scheduler's incarnation, so that a restart never
 * reuses one.
 */
enum {
    ATTEMPT_BITS = 48
};

/* How far a client that has been idle may fall behind the others, and then have them to itself. */
#define FAIRNESS_CREDIT (50 * MILLISECOND)

/* An output's first few consumers pull their other inputs along. */
enum {
    PULLING_CONSUMERS = 4
};

/* ---- Starting ---- */

/* Only one worker is noted for each attempt: that of the first input that it frees. */
static void note_draining(struct attempt *attempt, const struct buffer *last_used)
{
    struct worker *holder = last_used->origin ? last_used->origin->worker : NULL;
    if (!holder || buffer_is_inline(last_used) ||
        (attempt->drains && attempt->drains != holder->peer.id))
        return;
    attempt->drains = holder->peer.id;
    attempt->drained_bytes += last_used->size;
    holder->draining += last_used->size;
    holder->draining_client = attempt->task->client->peer.id;
}

/* A command's arguments end with what only the scheduler knows. */
static void complete_command(const struct scheduler *scheduler, const struct attempt *attempt,
                             struct bytes *args)
{
    const char *devices[GANG_LIMIT];
    size_t count = attempt->gang ? attempt->gang->members.count : 0;
    for (size_t i = 0; i < count; i++)
        devices[i] = worker_by_id(scheduler, attempt->gang->members.items[i])->device_id;
    must(bytes_append(args, attempt->task->args.data, attempt->task->args.size) &&
         ENCODE(args, command, .try = attempt->task->tries + 1, .devices = {devices, count}));
}

void attempt_send(struct scheduler *scheduler, struct attempt *attempt)
{
    const struct task *task = attempt->task;
    struct bytes command = {0};
    if (runs_command(task))
        complete_command(scheduler, attempt, &command);
    if (attempt->worker->drops.count > 0 && task->was_placed)
        worker_send_news(attempt->worker); /* the drop of its earlier outputs must come first */

    must(vec_reserve(&scheduler->scratch, 2 * (size_t)task->input_count + 1));
    uint64_t *inputs = scheduler->scratch.items;
    uint64_t *last_uses = inputs + task->input_count;
    size_t last_use_count = 0;
    for (uint32_t i = 0; i < task->input_count; i++) {
        struct buffer *buffer = task->inputs[i].buffer;
        inputs[i] = buffer_id(buffer);
        if (is_last_use(&task->inputs[i]))
            last_uses[last_use_count++] = i;
        if (buffer->state == BUFFER_READY)
            replica_provide(scheduler, buffer, attempt->worker);
    }
    function_ship(scheduler, task->function, attempt->worker);
    SEND(scheduler, &attempt->worker->peer, assign, .attempt = attempt->id, .task = task->id,
         .function = task->function->definition.message.id, .inputs = {inputs, task->input_count},
         .output_count = task->output_count,
         .args = command.size ? bytes_span(&command) : task->args,
         .last_uses = {last_uses, last_use_count}, .memory = task->memory,
         .share = attempt->share % WHOLE_SHARE, .time_limit = task->time_limit,
         .is_suspect = task->is_suspect);
    bytes_free(&command);
}

static void charge(struct scheduler *scheduler, struct client *client, uint64_t time)
{
    if (client->usage + FAIRNESS_CREDIT < scheduler->fair_usage)
        client->usage = scheduler->fair_usage - FAIRNESS_CREDIT;
    scheduler->fair_usage = max_u64(scheduler->fair_usage, client->usage);
    client->usage += max_u64(time, MICROSECOND);
}

/* Its client pays for the time that it really took, as far as another wanted that time too. */
static void recharge(struct scheduler *scheduler, const struct attempt *attempt, uint64_t duration)
{
    uint64_t contested =
        scheduler->busy_clients > 1 ? scheduler->now - scheduler->contested_since : 0;
    if (attempt->kind && attempt->kind->client)
        attempt->kind->client->usage +=
            part_of(min_u64(duration, contested), attempt->share) - attempt->expected_time;
}

/* They pull in reverse, so that what the first needs ends up in front. */
static void tell_consumers(struct scheduler *scheduler, struct buffer *output,
                           struct worker *worker)
{
    struct task *first[PULLING_CONSUMERS];
    size_t count = 0;
    list_each(edge, &output->consumers, struct edge, entry) {
        edge->consumer->unplaced -= edge->is_unplaced;
        edge->is_unplaced = false;
        if (edge->consumer->unplaced == 0)
            placement_consider(scheduler, edge->consumer, count == 0 ? FRONT : BACK);
        if (count < COUNT_OF(first))
            first[count] = edge->consumer;
        if (++count == scheduler->options.slice) /* the rest would not fit a worker's queue */
            break;
    }
    count = min_u64(count, COUNT_OF(first));
    if (count > 0 && (expected_size(output) > 0 || !output->task->function->mean_duration))
        worker_forecast(scheduler, worker, output);
    while (count-- > 0)
        placement_pull(scheduler, first[count], worker);
}

struct attempt *attempt_create(struct scheduler *scheduler, uint64_t id, struct task *task,
                               struct worker *worker)
{
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){.id = id, .task = task, .worker = worker, .share = WHOLE_SHARE};
    list_init(&attempt->movable_entry);
    must(id_map_put(&scheduler->attempts, id, attempt));
    list_push_back(&worker->attempts, &attempt->entry);
    if (worker->attempt_count++ == 0)
        worker->last_progress = scheduler->now;
    worker_wake(scheduler, worker);
    if (!task)
        return attempt;

    int64_t growth = expected_growth(task);
    attempt->kind = task->kind;
    attempt->share = share_on(task->kind, worker);
    attempt->expected_time = part_of(expected_duration(task->function), attempt->share);
    attempt->expected_growth = growth > 0 ? growth : 0;
    attempt->first_output = task->id;
    attempt->output_count = task->output_count;
    task->kind->references++;
    resources_take(task->kind, worker, 1);
    charge(scheduler, task->client, attempt->expected_time);
    worker->queued_time += attempt->expected_time;
    worker->promised_bytes += attempt->expected_growth;

    dequeue(scheduler, task);
    task->state = TASK_ASSIGNED;
    task->attempt = attempt;
    if (task->missing == 0)
        attempt_enable(scheduler, attempt);
    return attempt;
}

void attempt_announce(struct scheduler *scheduler, const struct attempt *attempt)
{
    for (uint32_t i = attempt->output_count; i-- > 0;)
        tell_consumers(scheduler, &attempt->task->outputs[i], attempt->worker);
}

void attempt_start(struct scheduler *scheduler, struct task *task, struct worker *worker)
{
    uint64_t id = scheduler->inheritance.incarnation << ATTEMPT_BITS | ++scheduler->attempt_count;
    struct attempt *attempt = attempt_create(scheduler, id, task, worker);
    if (task->kind->gpus || task->runs_once)
        gang_form(scheduler, attempt);
    else
        attempt_send(scheduler, attempt);
    attempt_announce(scheduler, attempt);
}

void attempt_enable(struct scheduler *scheduler, struct attempt *attempt)
{
    struct worker *worker = attempt->worker;
    attempt->can_start = true;
    attempt->since = scheduler->now;
    worker->busy_share += attempt->share;

    /* No sooner: until now it could be waiting for one of the sources that this holds back. */
    for (uint32_t i = 0; i < attempt->task->input_count; i++)
        if (is_last_use(&attempt->task->inputs[i]))
            note_draining(attempt, attempt->task->inputs[i].buffer);

    if (!runs_command(attempt->task)) /* only a command's start is reported */
        step_on_started(scheduler, attempt);
    if (is_pinned(attempt->kind) || attempt->kind->gpus || attempt->task->recalls == RECALL_LIMIT)
        return;
    list_push_back(&worker->movable, &attempt->movable_entry);
    worker->movable_count++;
    victim_add(scheduler, worker);
}

void attempt_note_start(struct attempt *attempt)
{
    attempt->task->tries += !attempt->has_started;
    attempt->has_started = true;
    attempt_settle(attempt);
}

void attempt_settle(struct attempt *attempt)
{
    attempt->worker->movable_count -= !list_is_empty(&attempt->movable_entry);
    list_remove(&attempt->movable_entry);
}

/* ---- Ending ---- */

/* Those that had run ahead would hold on to their place, which the producer may need. */
void consumers_hold_back(struct scheduler *scheduler, struct buffer *buffer)
{
    list_each(edge, &buffer->consumers, struct edge, entry) {
        struct task *consumer = edge->consumer;
        consumer->missing += !edge->is_missing;
        consumer->unplaced += !edge->is_unplaced;
        edge->is_missing = edge->is_unplaced = true;
        if (consumer->queue)
            dequeue(scheduler, consumer);
        if (consumer->attempt)
            attempt_retract(scheduler, consumer->attempt);
    }
}

static void take_back(struct scheduler *scheduler, struct task *task)
{
    task->was_placed = true;
    task->sent_to = 0;
    if (task->tries > 0 || task->runs_once)
        record_progress(scheduler, task);
    step_on_taken_back(scheduler, task);
    for (uint32_t i = 0; i < task->output_count; i++) {
        output_describe(scheduler, &task->outputs[i], 0, (struct span){0}, (struct span){0});
        consumers_hold_back(scheduler, &task->outputs[i]);
    }
}

/* The record stays, and counts as load, until the worker says that the attempt has stopped. */
void attempt_revoke(struct scheduler *scheduler, struct attempt *attempt)
{
    SEND(scheduler, &attempt->worker->peer, revoke, .attempt = attempt->id);
    attempt_settle(attempt);
    attempt->task->attempt = NULL;
    attempt->task = NULL;
}

void attempt_retract(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt->task;
    attempt_revoke(scheduler, attempt);
    attempt->is_retracted = true;
    task->state = TASK_RETRACTED;
    take_back(scheduler, task);
}

struct task *attempt_remove(struct scheduler *scheduler, struct attempt *attempt, uint64_t duration)
{
    struct worker *worker = attempt->worker;
    worker->attempt_count--;
    worker->queued_time -= attempt->expected_time;
    worker->promised_bytes -= attempt->expected_growth;
    worker->busy_share -= attempt->can_start ? attempt->share : 0;
    if (attempt->kind)
        resources_take(attempt->kind, worker, -1);
    worker_wake(scheduler, worker);

    struct worker *drained = worker_by_id(scheduler, attempt->drains);
    if (drained) {
        drained->draining -= attempt->drained_bytes;
        if (drained->has_refused)
            worker_wake(scheduler, drained);
    }
    recharge(scheduler, attempt, duration);

    struct task *task = attempt->task;
    if (task)
        task->attempt = NULL;
    if (attempt->gang)
        gang_disband(scheduler, attempt->gang);
    kind_release(attempt->kind);
    attempt_settle(attempt);
    id_map_remove(&scheduler->attempts, attempt->id);
    list_remove(&attempt->entry);
    free(attempt);
    return task;
}

struct attempt *attempt_of(const struct scheduler *scheduler, const struct worker *worker,
                           uint64_t id, struct error *err)
{
    struct attempt *attempt = id_map_get(&scheduler->attempts, id);
    if (attempt && attempt->worker == worker) {
        if (attempt->task)
            prefetch_task(attempt->task);
        return attempt;
    }
    error_set(err, TREADLE_PROTOCOL, "the attempt %lu is not this worker's", id);
    return NULL;
}

struct task *attempt_withdraw(struct scheduler *scheduler, struct attempt *attempt)
{
    const struct buffer *output =
        attempt->is_retracted ? id_map_get(&scheduler->buffers, attempt->first_output) : NULL;
    struct task *task = attempt_remove(scheduler, attempt, 0);
    if (task)
        take_back(scheduler, task);
    else if (output && output->task->state == TASK_RETRACTED)
        task = output->task;
    if (task)
        task->state = TASK_WAITING;
    return task;
}

void attempt_requeue(struct scheduler *scheduler, struct attempt *attempt)
{
    struct task *task = attempt_withdraw(scheduler, attempt);
    if (task)
        placement_consider(scheduler, task, FRONT);
}
