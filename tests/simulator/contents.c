/*
 * Models what a worker's memory holds, without holding any bytes. It keeps a list of the ranges
 * that have been written and not overwritten since, each with a tag that stands for its contents.
 */
#include "tests/simulator/contents.h"

#include "common/base/must.h"

struct tagged_extent {
    struct extent where;
    uint64_t tag;
};

static bool extents_overlap(struct extent a, struct extent b)
{
    return a.tier == b.tier && a.slab == b.slab && a.offset < b.offset + b.size &&
           b.offset < a.offset + a.size;
}

void contents_write(struct contents *contents, struct extent where, uint64_t tag)
{
    size_t kept = 0;
    vec_each(range, &contents->ranges)
        if (!extents_overlap(range->where, where))
            contents->ranges.items[kept++] = *range;
    contents->ranges.count = kept;
    if (tag)
        must(vec_push(&contents->ranges, (struct tagged_extent){where, tag}));
}

uint64_t contents_at(const struct contents *contents, struct extent where)
{
    vec_each(range, &contents->ranges) {
        bool has_same_start =
            extents_overlap(range->where, where) && range->where.offset == where.offset;
        if (has_same_start && range->where.size >= where.size)
            return range->tag;
    }
    return 0;
}

void contents_free(struct contents *contents)
{
    vec_free(&contents->ranges);
}
