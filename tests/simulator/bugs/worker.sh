#!/usr/bin/env bash
# Bugs in the worker's core, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "a block is spilled while a task needs it" worker/core/memory/spill.c \
    'replica->pool_pins == 0 && storage->block_pins == 1' 'storage->block_pins == 1'
plant "a block is spilled while a peer reads it" worker/core/memory/spill.c \
    'replica->pool_pins == 0 && storage->block_pins == 1' 'replica->pool_pins == 0'
plant "the disk limit is ignored" worker/core/memory/spill.c \
    '!tiers_fit_on_disk(memory, replica->size)' 'false'
plant "a slab may pass the memory limit" worker/core/memory/slabs.c \
    'min_u64(preferred_size(memory, needed), limit - memory->usage.pool_bytes)' \
    'preferred_size(memory, needed)'
plant "fragmentation fails a task that fits" worker/core/attempts/admission.c \
    'has_spilled_all && !attempt->needs_one_block' 'false'
plant "a task follows producers on two streams" worker/core/attempts/readiness.c \
    '!is_second_lane' 'true'
plant "a task that has started is taken back" worker/core/executors/lane.c \
    '!claim_launch(lane->executor->claims, attempt->launch, BY_WORKER)' 'false'
plant "a task that fits has no room for its own copies of its inputs" \
    worker/core/attempts/footprint.c 'attempt->moves_inputs = true;' ';'

# Memory outside the pool
plant "a task that runs out of memory is given up too soon" worker/core/attempts/shortages.c \
    'had_empty_gpu(pipeline, attempt, executor);' 'shortage->run_count > 1;'
plant "a task that cannot fit runs again for ever" worker/core/attempts/shortages.c \
    'had_empty_gpu(pipeline, attempt, executor);' 'false;'
plant "a task fails if its executor has no room to start" worker/core/attempts/executor_exit.c \
    'executor->lacks_gpu_memory &&' 'false &&'
plant "a task fails if the device refuses its reservation" worker/core/attempts/leases.c \
    '!block && reclaim_may_need_executors(pipeline->memory)' 'false'
plant "executors are trimmed although the GPU has room" worker/core/memory/reclaim.c \
    'is_gpu && slabs_are_refused(memory)' 'is_gpu'
plant "the pool passes its soft limit before it spills" worker/core/memory/slabs.c \
    'min_u64(memory->context->options.memory_limit,' 'min_u64(memory->context->options.task_limit,'
plant "a command starts while a slab is being created" worker/core/memory/reclaim.c \
    'slabs_are_growing(&memory->slabs)' 'false'
plant "a command starts while an executor is exiting" worker/core/memory/reclaim.c \
    'lifecycle_is_any_leaving(memory->executors) || slabs' 'slabs'
plant "a put lands on a GPU that a command has" worker/core/attempts/requests.c \
    'headroom_is_reserved(&pipeline->headroom)' 'false'

# Host memory
plant "a host object is fetched into the pool" worker/core/attempts/requests.c \
    'fetch_prefers_host(memory, replica_of(request))' 'false'
plant "a host block is spilled while a task reads it" worker/core/memory/replica.c \
    'if (may_move && storage->host_block' 'if (storage->block_pins == 0 && storage->host_block'
plant "a failed task's host block is never freed" worker/core/attempts/ending.c \
    'tiers_free_block(memory, *block);' \
    'if (*block && block_tier(*block) == IN_POOL) tiers_free_block(memory, *block);'
