/* A buffer's layout, between the public struct and the msgpack that travels with the buffer. */
#pragma once

#include "proto/codec/message.h"

/* Checks that `layout` fits a buffer of `size` bytes, and appends its encoding to `out`. */
bool layout_encode(const treadle_layout *layout, uint64_t size, struct bytes *out,
                   struct error *err);

/* One allocation, which the caller frees. */
treadle_layout *layout_decode(struct span encoded, struct error *err);
