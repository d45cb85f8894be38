/*
 * Requests do not wait for one another, as attempts do in admission. A request for a lease or a
 * host block waits only for room that is on its way, because the task that asks holds memory
 * meanwhile, unless that is an actor's call. The others wait until the memory timeout.
 */
#include "worker/core/attempts/requests.h"

#include "worker/core/attempts/admission.h"
#include "worker/core/attempts/calls.h"
#include "worker/core/attempts/leases.h"
#include "worker/core/attempts/pipeline.h"

/* A lease should serve several allocations like the one that missed, yet spare the pool. */
#define SMALLEST_AMPLE_LEASE (4 * MIB)
enum {
    ALLOCATIONS_PER_LEASE = 16,
    LEASES_PER_POOL = 16,
    LEASE_SHRINK_FACTOR = 4, /* from one size that is tried to the next */
};

/* Returns a block that is larger than `size`, if one is free as it is, or else NULL. */
static struct block *alloc_ample_lease(struct memory *memory, uint64_t size)
{
    uint64_t ample = max_u64(ALLOCATIONS_PER_LEASE * size, SMALLEST_AMPLE_LEASE);
    ample = min_u64(ample, memory->context->options.memory_limit / LEASES_PER_POOL);
    for (; ample > size; ample /= LEASE_SHRINK_FACTOR) {
        struct block *block = pool_alloc(&memory->pool, ample);
        if (block)
            return block;
    }
    return NULL;
}

static struct replica *replica_of(const struct room_request *request)
{
    return CONTAINER_OF(request, struct storage, fetch.request)->replica;
}

static struct executor *executor_of(const struct room_request *request)
{
    return CONTAINER_OF(request, struct executor, lease.request);
}

static bool fits_only_on_host(const struct memory *memory, uint64_t size)
{
    const struct worker_options *options = &memory->context->options;
    return options->is_gpu && size > options->task_limit && tiers_fit_on_host(&memory->tiers, size);
}

/* A task that is refused runs again with more room, but a call would fail, so it waits. */
static bool may_others_free_memory(struct pipeline *pipeline)
{
    return admission_activity(pipeline) == ATTEMPTS_RUNNING ||
           pins_await_release(pipeline->memory) || calls_may_free_memory(pipeline);
}

/*
 * Each of these returns false if the request must wait. Otherwise `*block` is its room, or NULL for
 * a refusal.
 */

static bool decide_in_pool(struct pipeline *pipeline, const struct room_request *request,
                           struct block **block)
{
    struct memory *memory = pipeline->memory;
    bool is_lease = request->purpose == ROOM_FOR_LEASE;
    *block = is_lease ? alloc_ample_lease(memory, request->size) : NULL;
    if (*block || request->size > pipeline->context->options.task_limit)
        return true;

    bool is_idle =
        admission_activity(pipeline) == ATTEMPTS_IDLE && pipeline->admission.admitted_count == 0;
    enum room_effort effort = is_idle ? ROOM_AT_ANY_COST : ROOM_BY_PASSING_LIMIT;
    enum room_prospect prospect = room_find(memory, request->size, effort, NULL, block);
    bool is_for_call = is_lease && executor_of(request)->life;
    if (prospect == ROOM_LACKING && is_for_call && admission_give_way(pipeline))
        prospect = room_find(memory, request->size, effort, NULL, block);
    if (prospect == ROOM_COMING)
        return false;
    if (prospect == ROOM_FOUND)
        return true;
    if (is_lease)
        return !(is_for_call && may_others_free_memory(pipeline));
    /* The task's own executor may be holding the memory, which no waiting would change. */
    if (request->purpose == ROOM_FOR_RESERVATION && reclaim_may_need_executors(memory))
        return true;
    return !admission_wait_for_room(pipeline);
}

/* While the GPU is reserved for one task or command, any buffer lands in host memory, or waits. */
static bool decide_fetch(struct pipeline *pipeline, const struct room_request *request,
                         struct block **block)
{
    struct memory *memory = pipeline->memory;
    bool is_gpu_reserved = headroom_is_reserved(&pipeline->headroom);
    if (is_gpu_reserved || fetch_prefers_host(memory, replica_of(request))) {
        enum room_prospect prospect = room_find_on_host(memory, request->size, block);
        if (prospect != ROOM_LACKING)
            return prospect == ROOM_FOUND;

        if (fits_only_on_host(memory, request->size))
            return !admission_wait_for_room(pipeline);
        if (is_gpu_reserved)
            return false;
    }
    return decide_in_pool(pipeline, request, block);
}

static bool decide(struct pipeline *pipeline, const struct room_request *request,
                   struct block **block)
{
    if (request->purpose == ROOM_FOR_FETCH)
        return decide_fetch(pipeline, request, block);
    if (request->purpose == ROOM_FOR_HOST_BLOCK || executor_of(request)->is_cpu_only)
        return room_find_on_host(pipeline->memory, request->size, block) != ROOM_COMING;
    return decide_in_pool(pipeline, request, block);
}

static void answer_fetch(struct memory *memory, struct room_request *request, struct block *block)
{
    struct replica *replica = replica_of(request);
    if (block) {
        fetch_into(memory, replica, block);
        return;
    }
    struct error why;
    if (fits_only_on_host(memory, request->size))
        room_explain_lack_on_host(memory, request->size, &why);
    else
        room_explain_lack(memory, request->size, &why);
    fetch_give_up(memory, replica, &why);
}

static void answer_request(struct pipeline *pipeline, struct room_request *request,
                           struct block *block)
{
    switch (request->purpose) {
    case ROOM_FOR_FETCH:
        answer_fetch(pipeline->memory, request, block);
        break;
    case ROOM_FOR_LEASE:
        lease_answer(executor_of(request), block);
        break;
    case ROOM_FOR_RESERVATION:
        lease_answer_reservation(pipeline, executor_of(request), block);
        break;
    case ROOM_FOR_HOST_BLOCK:
        lease_answer_host_block(pipeline, executor_of(request), block);
        break;
    }
}

void requests_serve(struct pipeline *pipeline)
{
    struct room *room = &pipeline->memory->room;
    struct list pending;
    room_take_requests(room, &pending);
    while (!list_is_empty(&pending)) {
        struct room_request *request = list_pop(&pending, struct room_request, entry);
        room_request(room, request, request->purpose, request->size); /* it counts as waiting */
        struct block *block;
        if (decide(pipeline, request, &block)) {
            room_request_cancel(request);
            answer_request(pipeline, request, block);
        }
    }
}
