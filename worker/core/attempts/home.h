/*
 * An attempt's *home* is the memory in which it runs. That is the pool, except for a CPU task on a
 * GPU worker. Its executor cannot reach the GPU, so its inputs, outputs and scratch all lie in host
 * memory. These functions let admission and leases treat both kinds alike.
 */
#pragma once

#include "worker/core/memory/memory.h"

/* The most of its home that one attempt may take. */
static inline uint64_t home_limit(const struct memory *memory, const struct attempt *attempt)
{
    if (attempt->is_cpu_task)
        return memory->tiers.host_memory.size;
    return memory->context->options.task_limit;
}

/* Whether the input's bytes are in the attempt's home, or inline. */
static inline bool home_has_input(const struct attempt *attempt, const struct replica *input)
{
    return attempt->is_cpu_task ? replica_is_on_host(input) : input->state == REPLICA_RESIDENT;
}

/* Whether the input is there, or will get there with no further room being found for it. */
static inline bool home_has_room_for(const struct attempt *attempt, const struct replica *input)
{
    if (attempt->is_cpu_task)
        return replica_is_on_host(input) || replica_is_arriving_on_host(input);
    return replica_has_room(input);
}

/* Whether a block of the attempt's home is all that the input lacks in order to get there. */
static inline bool home_needs_room_for(const struct attempt *attempt, const struct replica *input)
{
    return attempt->is_cpu_task ? replica_needs_room_on_host(input) : replica_needs_room(input);
}

/*
 * Whether it is known where the input's bytes will come from. An input that is on its way to the
 * other memory counts only once it is there, since it cannot be copied before that.
 */
static inline bool home_has_source_for(const struct attempt *attempt, const struct replica *input)
{
    return home_has_room_for(attempt, input) || home_needs_room_for(attempt, input);
}

/* These two keep the attempt's inputs from leaving its home, and let them go again. */
void home_pin_inputs(struct memory *memory, const struct attempt *attempt);
void home_unpin_inputs(struct memory *memory, const struct attempt *attempt);

/* Starts to fetch, load or copy an input into `block`, which this takes. */
void home_bring_in(struct memory *memory, struct replica *input, struct block *block);

/* Fills in `why` for an attempt that has found no room for `size` bytes in its home. */
void home_explain_lack(const struct memory *memory, const struct attempt *attempt, uint64_t size,
                       struct error *why);
