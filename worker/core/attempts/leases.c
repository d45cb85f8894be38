/*
 * An executor reports only how much it has allocated, and never where. The worker repeats the cut
 * in its own records, so these stay right even if a task has corrupted the executor.
 */
#include "worker/core/attempts/leases.h"

#include "worker/core/attempts/admission.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <assert.h>

/* ---- The executor's messages ---- */

bool lease_on_allocated(struct executor *executor, const struct msg_allocated *allocated,
                        struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, allocated->launch, err);
    if (!attempt)
        return false;
    struct block **source = allocated->is_reserved ? &attempt->reservation : &executor->lease.block;
    struct block *block = *source;
    if (!block || allocated->size == 0 || allocated->size > block->size)
        return fail(err, TREADLE_PROTOCOL, "it has allocated beyond its lease");

    *source = block_split(block, allocated->size);
    attempt->allocated_bytes += block->size;
    must(vec_push(&attempt->blocks, block));
    return true;
}

void lease_end(struct pipeline *pipeline, struct executor *executor)
{
    tiers_free_block(pipeline->memory, executor->lease.block);
    executor->lease.block = NULL;
    executor->lease.is_recalled = false;
}

static void request_room(struct pipeline *pipeline, const struct attempt *attempt,
                         enum room_purpose purpose, uint64_t size)
{
    struct executor *executor = attempt->lane->executor;
    if (purpose != ROOM_FOR_HOST_BLOCK)
        lease_end(pipeline, executor);
    executor->lease.waiting_launch = attempt->launch;
    executor->lease.refused_bytes = 0;
    room_request(&pipeline->memory->room, &executor->lease.request, purpose, size);
}

bool lease_on_need(struct pipeline *pipeline, struct executor *executor, enum room_purpose purpose,
                   uint64_t launch, uint64_t size, struct error *err)
{
    const struct attempt *attempt = lanes_find_reported(executor, launch, err);
    if (!attempt)
        return false;
    if (size == 0 || size > ALLOCATION_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "it asks for %lu bytes", size);
    request_room(pipeline, attempt, purpose, size);
    return true;
}

bool lease_on_inputs_moved(struct pipeline *pipeline, struct executor *executor,
                           const struct msg_inputs_moved *moved, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, moved->launch, err);
    if (!attempt || !admission_on_inputs_moved(pipeline, attempt, err))
        return false;
    request_room(pipeline, attempt, ROOM_FOR_RESERVATION, attempt->needed_bytes);
    return true;
}

void lease_on_trimmed(struct pipeline *pipeline, struct executor *executor)
{
    struct lease *lease = &executor->lease;
    struct attempt *attempt = lanes_find(executor, lease->waiting_launch);
    if (attempt) {
        attempt->allocated_bytes -= min_u64(attempt->allocated_bytes, lease->refused_bytes);
        attempt->has_trimmed = true;
    }
    lease->refused_bytes = 0;
    slabs_note_device_freed(pipeline->memory);
}

/* ---- Answers ---- */

/* A killed executor is not sent new slabs, so it must not be sent a block that may lie in one. */
static void send_block(struct executor *executor, const struct block *block)
{
    if (executor->state != EXECUTOR_KILLED)
        SEND_TO_EXECUTOR(executor, lease, .slab = block->slab, .offset = block->offset,
                         .size = block->size);
}

void lease_answer(struct executor *executor, struct block *block)
{
    struct lease *lease = &executor->lease;
    assert(lease->request.purpose == ROOM_FOR_LEASE && !lease->block);
    if (block) {
        lease->block = block;
        send_block(executor, block);
        return;
    }

    /* The task will starve, and its next run will reserve this much too. */
    struct attempt *attempt = lanes_find(executor, lease->waiting_launch);
    lease->refused_bytes = lease->request.size;
    if (attempt)
        attempt->allocated_bytes += lease->refused_bytes;
    SEND_TO_EXECUTOR(executor, lease, .size = 0);
}

void lease_answer_reservation(struct pipeline *pipeline, struct executor *executor,
                              struct block *block)
{
    assert(executor->lease.request.purpose == ROOM_FOR_RESERVATION);
    struct attempt *attempt = lanes_find(executor, executor->lease.waiting_launch);
    if (!attempt) {
        pool_free(&pipeline->memory->pool, block);
        return;
    }

    assert(attempt->awaits_reservation && !attempt->reservation);
    attempt->awaits_reservation = false;
    attempt->reservation = block;
    attempt->lacks_reservation = !block && reclaim_may_need_executors(pipeline->memory);
    if (block)
        send_block(executor, block);
    else if (executor->state != EXECUTOR_KILLED)
        SEND_TO_EXECUTOR(executor, lease, .size = 0);
}

void lease_answer_host_block(struct pipeline *pipeline, struct executor *executor,
                             struct block *block)
{
    assert(executor->lease.request.purpose == ROOM_FOR_HOST_BLOCK);
    struct attempt *attempt = lanes_find(executor, executor->lease.waiting_launch);
    if (!attempt || !block) {
        tiers_free_block(pipeline->memory, block);
        SEND_TO_EXECUTOR(executor, host_block, .size = 0);
        return;
    }
    must(vec_push(&attempt->blocks, block));
    SEND_TO_EXECUTOR(executor, host_block, .offset = block->offset, .size = block->size);
}
