/* A CPU task pins only host memory, so the GPU can be emptied while it runs. */
#include "worker/core/attempts/home.h"

void home_pin_inputs(struct memory *memory, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        if (attempt->is_cpu_task)
            replica_pin_on_host(memory, attempt->inputs[i]);
        else
            replica_pin_in_pool(memory, attempt->inputs[i]);
    }
}

void home_unpin_inputs(struct memory *memory, const struct attempt *attempt)
{
    for (uint32_t i = 0; i < attempt->input_count; i++) {
        if (attempt->is_cpu_task)
            replica_unpin_from_host(memory, attempt->inputs[i]);
        else
            replica_unpin_from_pool(memory, attempt->inputs[i]);
    }
}

void home_bring_in(struct memory *memory, struct replica *input, struct block *block)
{
    if (input->state == REPLICA_REMOTE)
        fetch_into(memory, input, block);
    else if (input->state == REPLICA_RESIDENT)
        spill_copy_to_host(memory, input, block);
    else
        spill_load(memory, input, block);
}

void home_explain_lack(const struct memory *memory, const struct attempt *attempt, uint64_t size,
                       struct error *why)
{
    if (attempt->is_cpu_task)
        room_explain_lack_on_host(memory, size, why);
    else
        room_explain_lack(memory, size, why);
}
