/* The worker carries on with all that it has. The new scheduler revokes and drops what it does not
 * want. */
#include "worker/core/internal.h"

enum {
    NUMBERS_PER_MESSAGE = 4096
};

struct list_of_numbers {
    uint64_t items[NUMBERS_PER_MESSAGE];
    size_t count;
};

static struct numbers take(struct list_of_numbers *list)
{
    struct numbers numbers = {list->items, list->count};
    list->count = 0;
    return numbers;
}

static void list_copies(struct worker_core *core)
{
    struct list_of_numbers pairs = {0}, awaited = {0};
    id_map_each(copy, &core->copies, struct copy) {
        if (copy->is_listed && copy->state >= COPY_SPILLED) {
            pairs.items[pairs.count++] = copy->id;
            pairs.items[pairs.count++] = copy->storage ? copy->size : 0;
        } else if (copy->is_listed) {
            awaited.items[awaited.count++] = copy->id;
        }
        if (pairs.count == NUMBERS_PER_MESSAGE)
            REPORT(core, held_buffers, .pairs = take(&pairs));
        if (awaited.count == NUMBERS_PER_MESSAGE)
            REPORT(core, awaited_buffers, .buffers = take(&awaited));
    }
    REPORT(core, held_buffers, .pairs = take(&pairs));
    REPORT(core, awaited_buffers, .buffers = take(&awaited));
}

static void list_functions(struct worker_core *core)
{
    struct list_of_numbers ids = {0};
    map_each(function, &core->functions, struct task_function) {
        ids.items[ids.count++] = function->definition.message.id;
        if (ids.count == NUMBERS_PER_MESSAGE)
            REPORT(core, known_functions, .functions = take(&ids));
    }
    REPORT(core, known_functions, .functions = take(&ids));
}

void rejoin(struct worker_core *core, uint64_t incarnation, struct span introduction)
{
    bytes_free(&core->partial_code);
    list_each(code, &core->codes, struct code, node)
        if (code->users == 0)
            code_destroy(code);

    REPORT(core, rejoin, .incarnation = incarnation);
    must(bytes_append(&core->outbox, introduction.data, introduction.size));
    REPORT(core, problem, .message = core->spill.problem.message);
    must(message_encode(&core->outbox, MSG_usage, &core->reported_usage));
    list_copies(core);
    list_functions(core);
    id_map_each(duty, &core->duties, struct duty)
        REPORT(core, running_attempt, .attempt = duty->attempt, .task = duty->task,
               .output_count = duty->output_count, .is_revoked = duty->is_revoked,
               .has_started = duty->has_started,
               .args = duty->is_command ? duty->args : (struct span){0});
    REPORT(core, caught_up, .incarnation = incarnation);
    commands_on_restart(core);
}
