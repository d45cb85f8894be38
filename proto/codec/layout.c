#include "proto/codec/layout.h"

/* The elements from the first to the last, gaps included. False on overflow. */
static bool count_elements(const treadle_layout *layout, uint64_t *count)
{
    for (uint32_t i = 0; i < layout->ndim; i++) {
        if (layout->shape[i] == 0) {
            *count = 0;
            return true;
        }
    }
    *count = 1;
    for (uint32_t i = 0; i < layout->ndim; i++) {
        uint64_t reach;
        if (layout->strides
                ? __builtin_mul_overflow(layout->shape[i] - 1, layout->strides[i], &reach) ||
                      __builtin_add_overflow(*count, reach, count)
                : __builtin_mul_overflow(*count, layout->shape[i], count))
            return false;
    }
    return true;
}

bool layout_encode(const treadle_layout *layout, uint64_t size, struct bytes *out,
                   struct error *err)
{
    if (layout->struct_size < offsetof(treadle_layout, strides) + sizeof layout->strides)
        return fail(err, TREADLE_INVALID, "the layout's struct_size is not set");
    if (layout->bits == 0 || layout->ndim > DIMENSION_LIMIT || (layout->ndim && !layout->shape))
        return fail(err, TREADLE_INVALID, "a layout needs bits, and a shape of up to %d dimensions",
                    DIMENSION_LIMIT);
    if (layout->ndim == 0 && (layout->shape || layout->strides))
        return fail(
            err, TREADLE_INVALID,
            "the layout has a shape or strides, but ndim is 0: give it, or NULL for a scalar");
    for (uint32_t i = 0; i < layout->ndim; i++)
        if (layout->shape[i] < 0 || (layout->strides && layout->strides[i] < 0))
            return fail(err, TREADLE_INVALID, "the layout's dimension %u is negative", i);

    uint64_t lanes = max_u64(layout->lanes, 1);
    uint64_t bits;
    if (!count_elements(layout, &bits) ||
        __builtin_mul_overflow(bits, lanes * layout->bits, &bits) ||
        bits / 8 + (bits % 8 > 0) > size)
        return fail(err, TREADLE_INVALID, "the layout reaches past the buffer's %lu bytes", size);

    bool has_tag = layout->struct_size >= offsetof(treadle_layout, tag) + sizeof layout->tag;
    return ENCODE(
               out, layout, .code = layout->code, .bits = layout->bits, .lanes = lanes,
               .shape = {(const uint64_t *)layout->shape, layout->ndim},
               .strides = {(const uint64_t *)layout->strides, layout->strides ? layout->ndim : 0},
               .tag = has_tag ? layout->tag : 0) ||
           fail_memory(err);
}

static treadle_layout *from_message(const struct message *message, struct error *err)
{
    const struct msg_layout *wire = &message->layout;
    if (message->type != MSG_layout ||
        (wire->strides.count && wire->strides.count != wire->shape.count)) {
        error_set(err, TREADLE_PROTOCOL, "malformed layout");
        return NULL;
    }
    size_t ndim = wire->shape.count;
    treadle_layout *layout = malloc(sizeof *layout + 2 * ndim * sizeof(int64_t));
    if (!layout) {
        (void)fail_memory(err);
        return NULL;
    }
    int64_t *shape = ndim ? (int64_t *)(layout + 1) : NULL;
    int64_t *strides = wire->strides.count ? shape + ndim : NULL;
    for (size_t i = 0; i < ndim; i++) {
        shape[i] = (int64_t)wire->shape.items[i];
        if (strides)
            strides[i] = (int64_t)wire->strides.items[i];
    }
    *layout = TREADLE_LAYOUT(.code = wire->code, .bits = wire->bits, .lanes = wire->lanes,
                             .ndim = ndim, .shape = shape, .strides = strides, .tag = wire->tag);
    return layout;
}

treadle_layout *layout_decode(struct span encoded, struct error *err)
{
    struct decoder decoder = {0};
    struct message message;
    treadle_layout *layout =
        message_decode(&decoder, &encoded, &message, err) ? from_message(&message, err) : NULL;
    decoder_free(&decoder);
    return layout;
}
