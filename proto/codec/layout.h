/*
 * Converts a buffer's layout, its element type and shape, between the public treadle_layout and the
 * encoded `layout` message that travels with the buffer.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/codec/message.h"

#include <treadle/types.h>

/* The tags that the Python package gives its values. Its class Tag has the same numbers. */
enum python_tag {
    PYTHON_PICKLE = 1,
    PYTHON_BYTES,
    PYTHON_PARTS, /* a pickle with arrays; the shape leaves out those that are on a GPU */
    PYTHON_NUMPY,
    PYTHON_CUPY,
    PYTHON_TORCH_CPU,
    PYTHON_TORCH_GPU,
};

/*
 * Checks that `layout` is valid and fits a buffer of `size` bytes, and appends its encoding to
 * `out`. Nothing is appended on failure.
 */
bool layout_encode(const treadle_layout *layout, uint64_t size, struct bytes *out,
                   struct error *err);

/* Returns a layout with its shape and strides in one allocation, which the caller must free(). */
treadle_layout *layout_decode(struct span encoded, struct error *err);

enum layout_kind {
    LAYOUT_HOST_ARRAY,  /* a NumPy array or a CPU tensor */
    LAYOUT_HOST_PICKLE, /* any other Python value that has no GPU array in it */
    LAYOUT_OTHER,
};

/* Says what a buffer of `size` bytes with that layout holds. */
enum layout_kind layout_kind_of(struct span encoded, uint64_t size);

/* Whether the buffer is a Python value that has no GPU array in it. */
static inline bool layout_is_host_object(struct span encoded, uint64_t size)
{
    return layout_kind_of(encoded, size) != LAYOUT_OTHER;
}
