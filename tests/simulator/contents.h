/*
 * What lies where in one worker's memory and on its disk. A *tag* stands for a range's bytes. It is
 * the id of a buffer, or a number from machine_make_unfinished_tag(), and is never 0.
 */
#pragma once

#include "common/base/vec.h"
#include "worker/core/model/extent.h"

/* A zeroed `struct contents` is empty. */
struct contents {
    VEC(struct tagged_extent) ranges;
};

/* Erases every range that `where` overlaps, whole. Then it tags `where`, unless `tag` is 0. */
void contents_write(struct contents *contents, struct extent where, uint64_t tag);

/* Returns the tag of the range that starts at `where` and covers it, or 0 if there is none. */
uint64_t contents_at(const struct contents *contents, struct extent where);

void contents_free(struct contents *contents);
