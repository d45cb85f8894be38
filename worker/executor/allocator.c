#include "worker/executor/allocator.h"

/* They are searched one by one, so no more are left unused than this. */
enum {
    UNUSED_LIMIT = 256
};

struct piece {
    char *data; /* also its id, for the worker */
    uint64_t size;
    void *stream;
    size_t users;
    uint64_t block; /* as in the `result` message; 0 once the worker keeps it */
    size_t place;   /* among the fresh ones */
    struct value *output;
};

void await_device(struct executor *executor)
{
    struct error err;
    if (!executor->device->ops->wait(executor->device, &err))
        die(executor, &err);
}

void copy_in_order(struct executor *executor, void *to, const void *from, uint64_t size)
{
    struct error err;
    await_device(executor);
    if (size > 0 && !device_copy_now(executor->device, to, from, size, &err))
        die(executor, &err);
}

/* ---- Pieces ---- */

static struct piece *add_piece(struct allocator *allocator, struct piece model)
{
    struct piece *piece = NEW(struct piece);
    *piece = model;
    must(map_put(&allocator->pieces, (uintptr_t)piece->data, piece));
    return piece;
}

static void remove_piece(struct allocator *allocator, struct piece *piece)
{
    map_remove(&allocator->pieces, (uintptr_t)piece->data);
    free(piece);
}

static void unlist_fresh(struct allocator *allocator, struct piece *piece)
{
    struct piece *last = allocator->fresh.items[--allocator->fresh.count];
    allocator->fresh.items[last->place = piece->place] = last;
    piece->block = 0;
}

static void keep(struct allocator *allocator, struct call *call, struct piece *piece)
{
    TELL_WORKER(call->executor, retain_block, .launch = call->lane->last_started,
                .block = piece->block, .id = (uintptr_t)piece->data);
    unlist_fresh(allocator, piece);
}

/* At a task's end, its own blocks go back without a word. */
static void return_unused(struct allocator *allocator, struct call *call, bool is_ending)
{
    vec_each(entry, &allocator->unused) {
        struct piece *piece = *entry;
        if (piece->block && is_ending) {
            unlist_fresh(allocator, piece);
        } else {
            if (piece->block)
                keep(allocator, call, piece);
            TELL_WORKER(call->executor, release_block, .id = (uintptr_t)piece->data);
        }
        remove_piece(allocator, piece);
    }
    allocator->unused.count = 0;
}

/* ---- While a task runs ---- */

void allocator_make_room(struct allocator *allocator, struct call *call, uint64_t size)
{
    bool is_at_hand = size <= max_u64(call->reservation.size, call->executor->lease.size);
    if (allocator->unused.count > (is_at_hand ? UNUSED_LIMIT : 0)) {
        await_device(call->executor);
        return_unused(allocator, call, false);
    }
}

/* The smallest that wastes no more than a third of itself. */
static struct piece *reuse(struct allocator *allocator, uint64_t size, const void *stream)
{
    struct piece **best = NULL;
    vec_each(entry, &allocator->unused) {
        const struct piece *piece = *entry;
        if (piece->block && piece->stream == stream && piece->size >= size &&
            piece->size <= size + size / 2 && (!best || piece->size < (*best)->size))
            best = entry;
    }
    if (!best)
        return NULL;
    struct piece *piece = *best;
    *best = allocator->unused.items[--allocator->unused.count];
    return piece;
}

void *allocator_take(struct allocator *allocator, struct call *call, uint64_t size, void *stream)
{
    size = round_up(min_u64(max_u64(size, 1), ALLOCATION_LIMIT), TREADLE_ALIGNMENT);
    struct piece *piece = reuse(allocator, size, stream);
    if (!piece) {
        allocator_make_room(allocator, call, size);
        char *data = pool_allocate(call, size);
        if (!data)
            return NULL;
        piece =
            add_piece(allocator, (struct piece){data, size, stream, .block = ++call->block_count,
                                                .place = allocator->fresh.count});
        must(vec_push(&allocator->fresh, piece));
    }
    piece->users = 1;
    return piece->data;
}

void allocator_give(struct allocator *allocator, const void *address)
{
    struct piece *piece = map_get(&allocator->pieces, (uintptr_t)address);
    if (piece && --piece->users == 0 && !piece->output)
        must(vec_push(&allocator->unused, piece));
}

void allocator_keep_input(struct allocator *allocator, struct call *call, size_t input)
{
    char *data = call->executor->inputs.items[input].data;
    await_device(call->executor);
    return_unused(allocator, call, false); /* it may be among those, from an earlier task */
    struct piece *piece = map_get(&allocator->pieces, (uintptr_t)data);
    if (!piece) {
        piece = add_piece(allocator, (struct piece){.data = data});
        TELL_WORKER(call->executor, retain_block, .launch = call->lane->last_started,
                    .input = input + 1, .id = (uintptr_t)data);
    }
    piece->users++;
}

bool allocator_offer(struct allocator *allocator, struct value *output, void *address,
                     uint64_t size)
{
    struct piece *piece = map_get(&allocator->pieces, (uintptr_t)address);
    if (!piece || !piece->block || piece->output || size == 0)
        return false;
    piece->output = output;
    *output =
        (struct value){address, size, .is_in_pool = true, .is_made = true, .block = piece->block};
    return true;
}

/* ---- When it has ended ---- */

static void copy_out(struct call *call, const struct piece *piece)
{
    struct value *output = piece->output;
    if (value_make(call, output, output->size, true))
        copy_in_order(call->executor, output->data, piece->data, output->size);
}

void allocator_settle(struct allocator *allocator, struct call *call)
{
    return_unused(allocator, call, true);
    while (allocator->fresh.count > 0) {
        struct piece *piece = allocator->fresh.items[0];
        if (piece->users == 0) { /* so it is an output, and nothing else */
            unlist_fresh(allocator, piece);
            remove_piece(allocator, piece);
            continue;
        }
        if (piece->output)
            copy_out(call, piece);
        piece->output = NULL;
        keep(allocator, call, piece);
    }
}
