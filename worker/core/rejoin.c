/* A list can have millions of entries, so each goes out as several messages of a bounded size. */
#include "worker/core/rejoin.h"

#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/commands.h"

#include <assert.h>

/* This is even, so that no pair is split between two messages. */
enum {
    BATCH_SIZE = 4096
};

/* The numbers for the next message of a list. */
struct batch {
    uint64_t items[BATCH_SIZE];
    size_t count;
};

static void batch_add(struct batch *batch, uint64_t number)
{
    assert(batch->count < BATCH_SIZE);
    batch->items[batch->count++] = number;
}

/* Empties the batch, and returns its numbers, which last until the next is added. */
static struct numbers batch_take(struct batch *batch)
{
    struct numbers numbers = {batch->items, batch->count};
    batch->count = 0;
    return numbers;
}

static void list_replicas(struct worker_context *context, const struct replicas *replicas)
{
    struct batch held = {0}, awaited = {0};
    id_map_each(replica, &replicas->by_id, struct replica) {
        if (!replica->is_registered)
            continue;
        if (replica_has_bytes(replica)) {
            batch_add(&held, replica->id);
            batch_add(&held, replica_is_inline(replica) ? 0 : replica->size);
        } else {
            batch_add(&awaited, replica->id);
        }
        if (held.count == BATCH_SIZE)
            SEND_TO_SCHEDULER(context, held_buffers, .pairs = batch_take(&held));
        if (awaited.count == BATCH_SIZE)
            SEND_TO_SCHEDULER(context, awaited_buffers, .buffers = batch_take(&awaited));
    }
    SEND_TO_SCHEDULER(context, held_buffers, .pairs = batch_take(&held));
    SEND_TO_SCHEDULER(context, awaited_buffers, .buffers = batch_take(&awaited));
}

static void list_functions(struct worker_context *context, const struct definitions *definitions)
{
    struct batch ids = {0};
    map_each(function, &definitions->functions, struct task_function) {
        batch_add(&ids, function->definition.message.id);
        if (ids.count == BATCH_SIZE)
            SEND_TO_SCHEDULER(context, known_functions, .functions = batch_take(&ids));
    }
    SEND_TO_SCHEDULER(context, known_functions, .functions = batch_take(&ids));
}

static void list_attempts(struct worker_context *context, const struct attempt_table *attempts)
{
    id_map_each(attempt, &attempts->by_id, struct attempt) {
        struct span args = attempt->is_command ? attempt->args : (struct span){0};
        SEND_TO_SCHEDULER(
            context, running_attempt, .attempt = attempt->id, .task = attempt->task,
            .output_count = attempt->output_count, .is_revoked = attempt->is_revoked,
            .has_started = attempt->has_started, .args = args, .is_cpu_task = attempt->is_cpu_task,
            .cpus = attempt->cpus, .host_memory = attempt->host_memory, .life = attempt->life,
            .is_settled = attempt->is_settled, .is_waiting = attempt->is_waiting,
            .is_meeting = attempt->is_rank && (!attempt->rank.has_met || attempt->rank.is_meeting));
    }
}

void rejoin_scheduler(struct pipeline *pipeline, uint64_t incarnation, struct span introduction)
{
    struct worker_context *context = pipeline->context;
    const struct memory *memory = pipeline->memory;

    /* The old scheduler will not finish any definition that it had begun. */
    definitions_remove_unused_code(pipeline->definitions);

    SEND_TO_SCHEDULER(context, rejoin, .incarnation = incarnation);
    must(bytes_append(&context->outbox, introduction.data, introduction.size));
    SEND_TO_SCHEDULER(context, problem, .message = memory->spill.problem.message);
    must(message_encode(&context->outbox, MSG_usage, &memory->reported_usage));
    list_replicas(context, &memory->replicas);
    list_functions(context, pipeline->definitions);
    list_attempts(context, pipeline->attempts);
    SEND_TO_SCHEDULER(context, caught_up, .incarnation = incarnation);

    commands_repeat_pieces(pipeline->executors);
}
