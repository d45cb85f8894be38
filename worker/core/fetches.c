#include "worker/core/internal.h"

struct transfer_pin {
    struct pin pin;
    struct copy *copy;
    struct block *block; /* a fetch's, until it has succeeded */
    uint64_t started;
    bool is_quarantined;
};

/* ---- Pins ---- */

static struct transfer_pin *pin_create(struct worker_core *core, struct copy *copy,
                                       struct extent whole, uint64_t offset, uint64_t size)
{
    struct transfer_pin *pin = NEW(struct transfer_pin);
    pin->pin = (struct pin){whole.slab, whole.offset + offset, size, whole};
    pin->copy = copy;
    pin->started = core->now;
    core->transfer_count++;
    copy_lend(core, copy);
    return pin;
}

/* One that has been spilled is served from where it is, so that serving never waits for room. */
struct pin *worker_serve(struct worker_core *core, const struct msg_fetch *fetch, struct error *err)
{
    struct copy *copy = id_map_get(&core->copies, fetch->buffer);
    if (!copy || !copy->storage || copy->state < COPY_SPILLED || copy->is_promised)
        error_set(err, TREADLE_UNREACHABLE, "%s no longer has the buffer", core->options.name);
    else if (!range_fits(fetch->offset, fetch->size, copy->size))
        error_set(err, TREADLE_INVALID, "the buffer has only %lu bytes", copy->size);
    else
        return &pin_create(core, copy, spill_extent_of(copy), fetch->offset, fetch->size)->pin;
    return NULL;
}

void pin_on_spoiled(struct worker_core *core, struct pin *base, const struct error *failure)
{
    spill_spoil(core, CONTAINER_OF(base, struct transfer_pin, pin)->copy, failure);
}

void pin_on_released(struct worker_core *core, struct pin *base)
{
    struct transfer_pin *pin = CONTAINER_OF(base, struct transfer_pin, pin);
    if (pin->is_quarantined)
        core->usage.quarantined_bytes -= base->size;
    pool_free(&core->pool, pin->block);
    core->unpark_at = 0;
    copy_return(core, pin->copy);
    free(pin);
}

/* ---- Starting a fetch ---- */

void fetch_into(struct worker_core *core, struct copy *copy, struct block *block)
{
    struct extent whole = {IN_POOL, block->slab, block->offset, copy->size, NULL};
    struct transfer_pin *pin = pin_create(core, copy, whole, 0, copy->size);
    pin->block = block;
    core->fetch_count++;
    copy->state = COPY_FETCHING;
    list_remove(&copy->storage->request.entry);
    act(core, (struct worker_action){.kind = FETCH,
                                     .id = copy->storage->holder,
                                     .address = copy->storage->address,
                                     .buffer = copy->id,
                                     .pin = &pin->pin});
}

static void give_up(struct worker_core *core, struct copy *copy, const struct error *why)
{
    copy->state = COPY_ABSENT;
    REPORT(core, fetched, .buffer = copy->id, .status = why->status, .message = why->message);
    copy_unlist(core, copy);
}

static void on_room(struct worker_core *core, struct request *request, struct block *block)
{
    fetch_into(core, CONTAINER_OF(request, struct storage, request)->copy, block);
}

static void on_no_room(struct worker_core *core, struct request *request, const struct error *why)
{
    give_up(core, CONTAINER_OF(request, struct storage, request)->copy, why);
}

void fetch_reconsider(struct worker_core *core, struct copy *copy)
{
    if (copy->state != COPY_REMOTE)
        return;
    struct request *request = &copy->storage->request;
    list_remove(&request->entry);
    /* One that cannot fit is left for its reader, which may yet come, to report. */
    if (copy->readers > 0 || (copy->size > core->options.memory_limit && *copy->storage->address))
        return;
    request->size = copy->size;
    request->granted = on_room;
    request->refused = on_no_room;
    memory_request(core, request);
}

void fetch_on_ready(struct worker_core *core, const struct msg_ready *ready)
{
    struct copy *copy = copy_acquire(core, ready->buffer);
    copy->references -= copy->is_listed; /* the scheduler holds only one */
    copy->is_listed = true;

    bool is_inline = ready->value.size >= ready->size;
    if (copy->state >= COPY_SPILLED && !is_inline)
        REPORT(core, fetched, .buffer = copy->id);
    if (copy->state >= COPY_FETCHING)
        return;

    copy_describe(copy, ready->size, ready->layout, ready->value);
    if (is_inline) {
        copy_fill(core, copy, NULL);
        return;
    }
    free(copy->storage->address);
    copy->storage->address = must_copy_text(ready->address);
    copy->storage->holder = ready->holder;
    copy->state = COPY_REMOTE;
    fetch_reconsider(core, copy);
    duties_wake(core, copy);
}

/* If the scheduler no longer wants it, it will say so when the fetch is reported. */
void fetch_on_offer(struct worker_core *core, uint64_t client, const struct msg_offer *offer)
{
    fetch_on_ready(core, &(struct msg_ready){.buffer = offer->buffer,
                                             .size = offer->size,
                                             .layout = offer->layout,
                                             .holder = client,
                                             .address = ""});
}

/* ---- Its end ---- */

static void on_fetch_failed(struct worker_core *core, struct copy *copy, const struct error *why)
{
    struct storage *storage = copy->storage;
    copy->state = COPY_ABSENT;
    duties_wake(core, copy);
    if (!copy->is_listed)
        return;
    if (!*storage->address && is_transient(why)) { /* a client offers again by itself */
        copy_unlist(core, copy);
        return;
    }
    storage->retry_at = retry_time(&storage->retries, core->now, why);
    if (storage->retry_at == NEVER) {
        give_up(core, copy, why);
        return;
    }
    copy->state = COPY_RETRYING;
    list_push_back(&core->retries, &storage->request.entry);
}

void pin_on_ended(struct worker_core *core, struct pin *base, const struct error *failure)
{
    struct transfer_pin *pin = CONTAINER_OF(base, struct transfer_pin, pin);
    core->transfer_count--;
    core->fetch_count -= pin->block != NULL;
    if (failure) {
        pin->is_quarantined = true;
        core->usage.quarantined_bytes += base->size;
        if (pin->block)
            on_fetch_failed(core, pin->copy, failure);
    } else if (pin->block) {
        if (pin->copy->is_listed)
            REPORT(core, fetched, .buffer = pin->copy->id, .duration = core->now - pin->started,
                   .ended_at = core->now);
        copy_fill(core, pin->copy, pin->block);
        pin->block = NULL;
    }
}

void fetches_run(struct worker_core *core)
{
    list_each(storage, &core->retries, struct storage, request.entry) {
        if (is_due(core, storage->retry_at)) {
            list_remove(&storage->request.entry);
            REPORT(core, locate, .buffer = storage->copy->id);
        }
    }
}
