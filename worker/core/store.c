#include "worker/core/state.h"

struct transfer_pin {
    struct pin pin;
    struct copy *copy;
    bool is_fetch;
    struct block *block; /* a fetch's, until it has succeeded */
    bool is_quarantined;
};

/* ---- Copies ---- */

struct copy *copy_acquire(struct worker_core *core, uint64_t id)
{
    struct copy *copy = map_get(&core->copies, id);
    if (!copy) {
        copy = NEW(struct copy);
        copy->id = id;
        list_init(&copy->waiters);
        list_init(&copy->request.entry);
        must(map_put(&core->copies, id, copy));
    }
    copy->references++;
    return copy;
}

struct block *copy_take_block(struct worker_core *core, struct copy *copy)
{
    struct block *block = copy->block;
    if (block)
        core->usage.buffer_bytes -= copy->size;
    copy->block = NULL;
    copy->state = COPY_ABSENT;
    return block;
}

void copy_release(struct worker_core *core, struct copy *copy)
{
    if (--copy->references > 0)
        return;
    if (copy->block)
        core->last_movement = core->now;
    pool_free(&core->pool, copy_take_block(core, copy));
    map_remove(&core->copies, copy->id);
    span_free(copy->layout);
    span_free(copy->value);
    free(copy->address);
    free(copy);
}

void copy_describe(struct copy *copy, uint64_t size, struct span layout, struct span value)
{
    span_free(copy->layout);
    span_free(copy->value);
    copy->size = size;
    copy->layout = must_copy(layout);
    copy->value = must_copy(value);
}

void copy_fill(struct worker_core *core, struct copy *copy, struct block *block)
{
    copy->state = COPY_RESIDENT;
    copy->block = block;
    if (block)
        core->usage.buffer_bytes += copy->size;
    jobs_wake(core, copy);
}

void copy_list(struct copy *copy)
{
    copy->references += !copy->is_listed;
    copy->is_listed = true;
}

void copy_drop(struct worker_core *core, uint64_t id)
{
    struct copy *copy = map_get(&core->copies, id);
    if (!copy || !copy->is_listed)
        return;
    if (copy->state == COPY_AWAITING_ROOM || copy->state == COPY_RETRYING)
        copy->state = COPY_ABSENT;
    list_remove(&copy->request.entry);
    copy->retries = (struct retries){0};
    copy->is_listed = false;
    copy_release(core, copy);
}

/* ---- Pins ---- */

static struct transfer_pin *pin_create(struct copy *copy, const struct block *block,
                                       uint64_t offset, uint64_t size)
{
    struct transfer_pin *pin = NEW(struct transfer_pin);
    pin->pin = (struct pin){block->slab, block->offset + offset, size};
    pin->copy = copy;
    copy->references++;
    copy->readers++;
    return pin;
}

struct pin *worker_serve(struct worker_core *core, const struct msg_fetch *fetch, struct error *err)
{
    struct copy *copy = map_get(&core->copies, fetch->buffer);
    if (!copy || !copy->block || copy->is_promised)
        error_set(err, TREADLE_UNREACHABLE, "%s no longer has the buffer", core->options.name);
    else if (!range_fits(fetch->offset, fetch->size, copy->size))
        error_set(err, TREADLE_INVALID, "the buffer has only %lu bytes", copy->size);
    else
        return &pin_create(copy, copy->block, fetch->offset, fetch->size)->pin;
    return NULL;
}

void store_on_transfer_released(struct worker_core *core, struct pin *base)
{
    struct transfer_pin *pin = CONTAINER_OF(base, struct transfer_pin, pin);
    if (pin->is_quarantined)
        core->usage.quarantined_bytes -= base->size;
    pool_free(&core->pool, pin->block);
    pin->copy->readers--;
    copy_release(core, pin->copy);
    free(pin);
}

/* ---- Fetching ---- */

static void give_up(struct worker_core *core, struct copy *copy, const struct error *why)
{
    copy->state = COPY_ABSENT;
    REPORT(core, fetched, copy->id, why->status, why->message);
    copy_drop(core, copy->id);
}

static void on_room(struct worker_core *core, struct request *request, struct block *block)
{
    struct copy *copy = CONTAINER_OF(request, struct copy, request);
    struct transfer_pin *pin = pin_create(copy, block, 0, copy->size);
    pin->is_fetch = true;
    pin->block = block;
    copy->state = COPY_FETCHING;
    act(core, (struct worker_action){.kind = FETCH,
                                     .id = copy->holder,
                                     .address = copy->address,
                                     .buffer = copy->id,
                                     .pin = &pin->pin});
}

static void on_no_room(struct worker_core *core, struct request *request, const struct error *why)
{
    give_up(core, CONTAINER_OF(request, struct copy, request), why);
}

void store_on_ready(struct worker_core *core, const struct msg_ready *ready)
{
    struct copy *copy = copy_acquire(core, ready->buffer);
    copy->references -= copy->is_listed; /* the scheduler holds only one */
    copy->is_listed = true;

    bool is_inline = ready->value.size == ready->size;
    if (copy->state == COPY_RESIDENT && !is_inline)
        REPORT(core, fetched, copy->id, TREADLE_OK, NULL);
    if (copy->state == COPY_RESIDENT || copy->state == COPY_FETCHING)
        return;

    copy_describe(copy, ready->size, ready->layout, ready->value);
    if (is_inline) {
        copy_fill(core, copy, NULL);
        return;
    }
    free(copy->address);
    copy->address = must_copy_text(ready->address);
    copy->holder = ready->holder;
    copy->state = COPY_AWAITING_ROOM;
    copy->request.size = copy->size;
    copy->request.granted = on_room;
    copy->request.refused = on_no_room;
    memory_request(core, &copy->request);
}

/* If the scheduler no longer wants it, it will say so when the fetch is reported. */
void store_on_offer(struct worker_core *core, uint64_t client, const struct msg_offer *offer)
{
    store_on_ready(core, &(struct msg_ready){.buffer = offer->buffer,
                                             .size = offer->size,
                                             .layout = offer->layout,
                                             .holder = client,
                                             .address = ""});
}

static void on_fetch_failed(struct worker_core *core, struct copy *copy, const struct error *why)
{
    copy->state = COPY_ABSENT;
    if (!copy->is_listed)
        return;
    if (!*copy->address && is_transient(why)) { /* a client offers again by itself */
        copy_drop(core, copy->id);
        return;
    }
    copy->retry_at = retry_time(&copy->retries, core->now, why);
    if (copy->retry_at == NEVER) {
        give_up(core, copy, why);
        return;
    }
    copy->state = COPY_RETRYING;
    list_push_back(&core->retries, &copy->request.entry);
}

void store_on_transfer_ended(struct worker_core *core, struct pin *base,
                             const struct error *failure)
{
    struct transfer_pin *pin = CONTAINER_OF(base, struct transfer_pin, pin);
    if (failure) {
        pin->is_quarantined = true;
        core->usage.quarantined_bytes += base->size;
        if (pin->is_fetch)
            on_fetch_failed(core, pin->copy, failure);
    } else if (pin->is_fetch) {
        if (pin->copy->is_listed)
            REPORT(core, fetched, pin->copy->id, TREADLE_OK, NULL);
        copy_fill(core, pin->copy, pin->block);
        pin->block = NULL;
    }
}

void store_run(struct worker_core *core)
{
    list_each(copy, &core->retries, struct copy, request.entry) {
        if (is_due(core, copy->retry_at)) {
            list_remove(&copy->request.entry);
            REPORT(core, locate, copy->id);
        }
    }
}
