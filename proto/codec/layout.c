/*
 * A layout comes from a user's program, so all of it is checked before it is encoded, with
 * arithmetic that detects overflow. The program may also have been built with an older, shorter
 * treadle_layout, whose `struct_size` says which fields it has.
 */
#include "proto/codec/layout.h"

#include "proto/messages/limits.h"

#include <limits.h>
#include <stdlib.h>

#define HAS_FIELD(layout, field) \
    ((layout)->struct_size >= offsetof(treadle_layout, field) + sizeof((layout)->field))

/* ---- Encoding ---- */

static bool check_fields(const treadle_layout *layout, struct error *err)
{
    if (!HAS_FIELD(layout, strides))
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
    return true;
}

static bool has_no_elements(const treadle_layout *layout)
{
    for (uint32_t i = 0; i < layout->ndim; i++)
        if (layout->shape[i] == 0)
            return true;
    return false;
}

/* Counts the elements from the first to the last, with any gaps. Returns false on overflow. */
static bool count_spanned_elements(const treadle_layout *layout, uint64_t *count)
{
    *count = 1;
    for (uint32_t i = 0; i < layout->ndim; i++) {
        if (layout->strides) {
            uint64_t last_offset;
            if (__builtin_mul_overflow(layout->shape[i] - 1, layout->strides[i], &last_offset) ||
                __builtin_add_overflow(*count, last_offset, count))
                return false;
        } else if (__builtin_mul_overflow(*count, layout->shape[i], count)) {
            return false;
        }
    }
    return true;
}

/* A `lanes` of 0 means 1. */
static uint64_t lanes_of(const treadle_layout *layout)
{
    return max_u64(layout->lanes, 1);
}

static bool fits_in(const treadle_layout *layout, uint64_t size)
{
    if (has_no_elements(layout))
        return true;
    uint64_t elements, bits;
    if (!count_spanned_elements(layout, &elements) ||
        __builtin_mul_overflow(elements, lanes_of(layout) * layout->bits, &bits))
        return false;
    uint64_t bytes = bits / CHAR_BIT;
    if (bits % CHAR_BIT != 0)
        bytes++;
    return bytes <= size;
}

bool layout_encode(const treadle_layout *layout, uint64_t size, struct bytes *out,
                   struct error *err)
{
    if (!check_fields(layout, err))
        return false;
    if (!fits_in(layout, size))
        return fail(err, TREADLE_INVALID, "the layout reaches past the buffer's %lu bytes", size);

    struct msg_layout message = {
        .code = layout->code,
        .bits = layout->bits,
        .lanes = lanes_of(layout),
        .shape = {(const uint64_t *)layout->shape, layout->ndim},
        .strides = {(const uint64_t *)layout->strides, layout->strides ? layout->ndim : 0},
        .tag = HAS_FIELD(layout, tag) ? layout->tag : 0,
    };
    if (!message_encode(out, MSG_layout, &message))
        return fail_memory(err);
    return true;
}

/* ---- Decoding ---- */

static bool is_well_formed(const struct message *message)
{
    if (message->type != MSG_layout)
        return false;
    const struct msg_layout *layout = &message->layout;
    return layout->strides.count == 0 || layout->strides.count == layout->shape.count;
}

/* The shape and the strides are stored after the struct. */
static treadle_layout *create_layout(const struct msg_layout *message, struct error *err)
{
    size_t ndim = message->shape.count;
    treadle_layout *layout = malloc(sizeof *layout + 2 * ndim * sizeof(int64_t));
    if (!layout) {
        (void)fail_memory(err);
        return NULL;
    }
    int64_t *shape = ndim ? (int64_t *)(layout + 1) : NULL;
    int64_t *strides = message->strides.count ? shape + ndim : NULL;
    for (size_t i = 0; i < ndim; i++) {
        shape[i] = (int64_t)message->shape.items[i];
        if (strides)
            strides[i] = (int64_t)message->strides.items[i];
    }
    *layout = TREADLE_LAYOUT(.code = message->code, .bits = message->bits, .lanes = message->lanes,
                             .ndim = ndim, .shape = shape, .strides = strides, .tag = message->tag);
    return layout;
}

treadle_layout *layout_decode(struct span encoded, struct error *err)
{
    struct decoder decoder = {0};
    struct message message;
    treadle_layout *layout = NULL;
    if (message_decode(&decoder, &encoded, &message, err)) {
        if (is_well_formed(&message))
            layout = create_layout(&message.layout, err);
        else
            error_set(err, TREADLE_PROTOCOL, "malformed layout");
    }
    decoder_free(&decoder);
    return layout;
}

static enum layout_kind kind_of(const struct msg_layout *layout, uint64_t size)
{
    switch (layout->tag) {
    case PYTHON_PICKLE:
    case PYTHON_BYTES:
        return LAYOUT_HOST_PICKLE;
    case PYTHON_NUMPY:
    case PYTHON_TORCH_CPU:
        return LAYOUT_HOST_ARRAY;
    case PYTHON_PARTS:
        /* The shape leaves out the GPU arrays. */
        if (layout->shape.count == 1 && layout->shape.items[0] == size)
            return LAYOUT_HOST_PICKLE;
        return LAYOUT_OTHER;
    default:
        return LAYOUT_OTHER;
    }
}

enum layout_kind layout_kind_of(struct span encoded, uint64_t size)
{
    if (encoded.size == 0)
        return LAYOUT_OTHER;
    struct decoder decoder = {0};
    struct message message;
    struct error ignored;
    enum layout_kind kind = LAYOUT_OTHER;
    if (message_decode(&decoder, &encoded, &message, &ignored) && message.type == MSG_layout)
        kind = kind_of(&message.layout, size);
    decoder_free(&decoder);
    return kind;
}
