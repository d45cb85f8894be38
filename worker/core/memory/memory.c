/* Sets up and takes down the modules of this folder, and reports their figures. */
#include "worker/core/memory/memory.h"

#include <assert.h>

void memory_init(struct memory *memory, struct worker_context *context,
                 struct attempt_table *attempts, struct executors *executors)
{
    *memory = (struct memory){.context = context, .attempts = attempts, .executors = executors};
    pool_init(&memory->pool);
    stall_init(&memory->stall);
    slabs_init(&memory->slabs);
    tiers_init(&memory->tiers, &context->options);
    replicas_init(&memory->replicas);
    room_init(&memory->room);
    fetches_init(&memory->fetches);
}

void memory_free(struct memory *memory)
{
    assert(memory->pins.transfer_count == 0 && memory->spill.move_count == 0);
    replicas_free(memory);
    slabs_free(memory);
    tiers_free(&memory->tiers);
}

void memory_report_usage(struct memory *memory, uint64_t stuck_count)
{
    memory->usage.stuck_count = stuck_count;
    if (memcmp(&memory->usage, &memory->reported_usage, sizeof memory->usage) == 0)
        return;
    must(message_encode(&memory->context->outbox, MSG_usage, &memory->usage));
    memory->reported_usage = memory->usage;
}
