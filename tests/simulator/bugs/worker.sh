#!/usr/bin/env bash
# Bugs in the worker's core, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "a block is spilled while a task needs it" worker/core/memory/spill.c \
    'replica->pool_pins == 0 && storage->block_pins == 1' 'storage->block_pins == 1'
plant "a block is spilled while a peer reads it" worker/core/memory/spill.c \
    'replica->pool_pins == 0 && storage->block_pins == 1' 'replica->pool_pins == 0'
plant "the disk limit is ignored" worker/core/memory/spill.c \
    '!tiers_fit_on_disk(memory, replica->size)' 'false'
plant "a slab may pass the memory limit" worker/core/memory/slabs.c \
    'min_u64(preferred_size(memory, needed), headroom)' 'preferred_size(memory, needed)'
plant "fragmentation fails a task that fits" worker/core/attempts/admission.c \
    'attempt->needs_one_block = true;' \
    '*refusal = (struct admission_refusal){{TREADLE_NO_MEMORY, "no room"}}; return ADMISSION_REFUSED;'
plant "a task follows producers on two streams" worker/core/attempts/readiness.c \
    '!is_second_lane' 'true'
plant "a task that has started is taken back" worker/core/executors/lane.c \
    '!claim_launch(lane->executor->claims, attempt->launch, BY_WORKER)' 'false'
plant "a task that fits has no room for its own copies of its inputs" \
    worker/core/attempts/footprint.c 'attempt->moves_inputs = true;' ';'
