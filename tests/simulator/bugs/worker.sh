#!/usr/bin/env bash
# Bugs in the worker's core, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "a block is spilled while a task needs it" worker/core/spill.c \
    'copy->pins == 0 && storage->lends == 1' 'storage->lends == 1'
plant "a block is spilled while a peer reads it" worker/core/spill.c \
    'copy->pins == 0 && storage->lends == 1' 'copy->pins == 0'
plant "the disk limit is ignored" worker/core/spill.c \
    'is_within_quota(core, copy) && is_due' 'is_due'
plant "a slab may pass the memory limit" worker/core/slabs.c \
    'min_u64(round_up(size, SLAB_GRAIN), room)' 'round_up(size, SLAB_GRAIN)'
plant "fragmentation fails a task that fits" worker/core/admission.c \
    'duty->is_gathering = true;' 'duty_end(core, duty, 0, &(struct error){TREADLE_NO_MEMORY, "no room"});'
plant "a task follows producers on two streams" worker/core/duties.c \
    '(*lane && *lane != producer->lane)' 'false'
plant "a task that has started is taken back" worker/core/launches.c \
    '!claim_launch(duty->lane->executor->claims, duty->launch, BY_WORKER)' 'false'
plant "a task that fits has no room for its own copies of its inputs" worker/core/admission.c \
    'duty->moves_inputs = true;' ';'
