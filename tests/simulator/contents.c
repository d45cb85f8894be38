/*
 * Models what a worker's memory holds, without holding any bytes. It keeps a list of the ranges
 * that have been written and not overwritten since, each with a tag that stands for its contents.
 */
#include "tests/simulator/world.h"

struct stretch {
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
    vec_each(stretch, &contents->stretches)
        if (!extents_overlap(stretch->where, where))
            contents->stretches.items[kept++] = *stretch;
    contents->stretches.count = kept;
    if (tag)
        must(vec_push(&contents->stretches, (struct stretch){where, tag}));
}

uint64_t contents_at(const struct contents *contents, struct extent where)
{
    vec_each(stretch, &contents->stretches) {
        bool has_same_start =
            extents_overlap(stretch->where, where) && stretch->where.offset == where.offset;
        if (has_same_start && stretch->where.size >= where.size)
            return stretch->tag;
    }
    return 0;
}

void contents_free(struct contents *contents)
{
    vec_free(&contents->stretches);
}
