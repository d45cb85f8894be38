/* A retained allocation is taken away from its attempt. A retained input has its blocks pinned. */
#include "worker/core/memory/retained_blocks.h"

#include "worker/core/executors/lane.h"
#include "worker/core/memory/memory.h"

/* Exactly one of the two is set. */
struct retained_block {
    struct block *allocation; /* owned */
    struct replica *input;
};

/* Finds what the message names, which counts from 1. Sets neither field if it names nothing. */
static struct retained_block find_named(const struct attempt *attempt,
                                        const struct msg_retain_block *message)
{
    if (message->block > 0 && message->block <= attempt->blocks.count)
        return (struct retained_block){.allocation = attempt->blocks.items[message->block - 1]};
    if (message->input > 0 && message->input <= attempt->input_count) {
        struct replica *input = attempt->inputs[message->input - 1];
        if (replica_pool_block(input) || replica_host_block(input))
            return (struct retained_block){.input = input};
    }
    return (struct retained_block){0};
}

bool retained_blocks_add(struct memory *memory, struct executor *executor,
                         const struct msg_retain_block *message, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, message->launch, err);
    if (!attempt)
        return false;
    struct retained_block named = find_named(attempt, message);
    bool names_something = named.allocation || named.input;
    if (!names_something || map_get(&executor->retained_blocks, message->id))
        return fail(err, TREADLE_PROTOCOL, "it keeps what it does not have");

    if (named.allocation) {
        /* The function's next run will not need to allocate this again. */
        if (block_tier(named.allocation) == IN_POOL || attempt->is_cpu_task)
            attempt->allocated_bytes -= named.allocation->size;
        attempt->blocks.items[message->block - 1] = NULL;
    } else {
        replica_pin_blocks(memory, named.input);
    }
    struct retained_block *retained = NEW(struct retained_block);
    *retained = named;
    must(map_put(&executor->retained_blocks, message->id, retained));
    return true;
}

static void release(struct memory *memory, struct retained_block *retained)
{
    if (retained->input)
        replica_unpin_blocks(memory, retained->input);
    else
        tiers_free_block(memory, retained->allocation);
    stall_note_progress(&memory->stall);
    free(retained);
}

bool retained_blocks_release(struct memory *memory, struct executor *executor, uint64_t id,
                             struct error *err)
{
    struct retained_block *retained = map_remove(&executor->retained_blocks, id);
    if (!retained)
        return fail(err, TREADLE_PROTOCOL, "it lets go of what it has not kept");
    release(memory, retained);
    return true;
}

bool retained_blocks_use_host_memory(const struct executor *executor)
{
    map_each(retained, &executor->retained_blocks, struct retained_block) {
        const struct block *block =
            retained->input ? replica_host_block(retained->input) : retained->allocation;
        if (block && block_tier(block) == IN_HOST_MEMORY)
            return true;
    }
    return false;
}

void retained_blocks_free(struct memory *memory, struct executor *executor)
{
    map_each(retained, &executor->retained_blocks, struct retained_block)
        release(memory, retained);
    map_free(&executor->retained_blocks);
}
