/* A spilled replica is served from the tier where it lies, so serving never waits for room. */
#include "worker/core/memory/pin.h"

#include "worker/core/memory/memory.h"

#include <assert.h>

/* `offset` is counted from the start of `whole`. */
static struct pin_record *create_pin(struct memory *memory, struct replica *replica,
                                     struct extent whole, uint64_t offset, uint64_t size)
{
    assert(range_fits(offset, size, whole.size));
    struct pin_record *record = NEW(struct pin_record);
    *record = (struct pin_record){
        .pin = {.slab = whole.slab, .offset = whole.offset + offset, .size = size, .whole = whole},
        .replica = replica,
        .started_at = memory->context->now,
    };
    memory->pins.transfer_count++;
    replica_pin_blocks(memory, replica);
    return record;
}

struct pin *pin_for_fetch(struct memory *memory, struct replica *replica, struct block *block)
{
    struct extent whole = block_extent(block, block_tier(block), replica->size);
    struct pin_record *record = create_pin(memory, replica, whole, 0, replica->size);
    record->fetch_block = block;
    return &record->pin;
}

static bool can_be_served(const struct replica *replica)
{
    return replica_has_bytes(replica) && !replica_is_inline(replica) && !replica->is_donated;
}

struct pin *pin_for_peer(struct memory *memory, const struct msg_fetch *request, struct error *err)
{
    struct replica *replica = replicas_get(&memory->replicas, request->buffer);
    if (!replica || !can_be_served(replica)) {
        error_set(err, TREADLE_UNREACHABLE, "%s no longer has the buffer",
                  memory->context->options.name);
        return NULL;
    }
    if (!range_fits(request->offset, request->size, replica->size)) {
        error_set(err, TREADLE_INVALID, "the buffer has only %lu bytes", replica->size);
        return NULL;
    }
    struct extent whole = replica_extent(replica);
    return &create_pin(memory, replica, whole, request->offset, request->size)->pin;
}

void pin_on_ended(struct memory *memory, struct pin *pin, const struct error *failure)
{
    struct pin_record *record = pin_record_of(pin);
    assert(!record->has_ended && memory->pins.transfer_count > 0);
    record->has_ended = true;
    if (failure) {
        memory->pins.transfer_count--;
        record->is_quarantined = true;
        memory->pins.last_failure_at = memory->context->now;
        memory->usage.quarantined_bytes += pin->size;
    }
}

void pin_on_released(struct memory *memory, struct pin *pin)
{
    struct pin_record *record = pin_record_of(pin);
    assert(record->has_ended);
    if (record->is_quarantined) {
        assert(memory->usage.quarantined_bytes >= pin->size);
        memory->usage.quarantined_bytes -= pin->size;
    } else {
        memory->pins.transfer_count--;
    }
    tiers_free_block(memory, record->fetch_block);
    stall_retry_now(&memory->stall);
    replica_unpin_blocks(memory, record->replica);
    free(record);
}

bool pins_await_release(struct memory *memory)
{
    if (memory->pins.transfer_count > 0)
        return true;
    struct worker_context *context = memory->context;
    uint64_t give_up_at = time_after(memory->pins.last_failure_at, context->options.memory_timeout);
    return memory->usage.quarantined_bytes > 0 && context_wait_until(context, give_up_at);
}
