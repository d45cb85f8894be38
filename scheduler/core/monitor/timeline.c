/*
 * Intervals are kept in blocks, in the order in which they were reported. Each block knows the span
 * of time that it covers, so a reader skips those that it has no use for.
 */
#include "scheduler/core/monitor/timeline.h"

#include "common/base/map.h"
#include "common/base/must.h"
#include "proto/messages/ids.h"
#include "proto/messages/limits.h"

#include <assert.h>

enum {
    BLOCK_LENGTH = 1024
};

/* A page ends with the block in which it reaches either of these: intervals read, or streaks. */
enum {
    PAGE_INTERVALS = 32768,
    PAGE_STREAKS = 1024
};

struct block {
    struct list entry;
    uint64_t first, count; /* the number of its first interval, and how many it has */
    uint64_t earliest, latest;
    struct interval intervals[BLOCK_LENGTH];
};

void timeline_init(struct timeline *timeline)
{
    *timeline = (struct timeline){0};
    list_init(&timeline->blocks);
}

/* ---- Labels ---- */

struct label *timeline_create_label(struct timeline *timeline, const char *text)
{
    size_t length = strnlen(text, STEP_NAME_LIMIT);
    struct label *label = must_alloc(sizeof *label + length + 1);
    label->references = 1;
    memcpy(label->text, text, length);
    timeline->size += sizeof *label + length;
    return label;
}

void timeline_release_label(struct timeline *timeline, struct label *label)
{
    assert(label->references > 0);
    if (--label->references > 0)
        return;
    timeline->size -= sizeof *label + strlen(label->text);
    free(label);
}

/* ---- Adding and forgetting ---- */

static void forget_oldest_block(struct timeline *timeline)
{
    struct block *block = list_pop(&timeline->blocks, struct block, entry);
    for (size_t i = 0; i < block->count; i++) {
        struct label *label = interval_label(&block->intervals[i]);
        if (label)
            timeline_release_label(timeline, label);
    }
    timeline->forgotten_until = max_u64(timeline->forgotten_until, block->latest);
    timeline->size -= sizeof *block;
    free(block);
}

void timeline_free(struct timeline *timeline)
{
    while (!list_is_empty(&timeline->blocks))
        forget_oldest_block(timeline);
    assert(timeline->size == 0);
}

/* Returns NULL if the limit leaves no room for a block. */
static struct block *add_block(struct timeline *timeline, uint64_t limit)
{
    while (timeline->size + sizeof(struct block) > limit) {
        if (list_is_empty(&timeline->blocks))
            return NULL;
        forget_oldest_block(timeline);
    }
    struct block *block = NEW(struct block);
    block->first = timeline->count;
    block->earliest = NEVER;
    list_push_back(&timeline->blocks, &block->entry);
    timeline->size += sizeof *block;
    return block;
}

void timeline_add(struct timeline *timeline, uint64_t limit, struct interval interval)
{
    uint64_t end = interval.start + interval.duration;
    struct block *block = list_last(&timeline->blocks, struct block, entry);
    if (!block || block->count == BLOCK_LENGTH)
        block = add_block(timeline, limit);
    if (!block) {
        timeline->forgotten_until = max_u64(timeline->forgotten_until, end);
        return;
    }

    if (interval_label(&interval))
        interval.label->references++;
    block->intervals[block->count++] = interval;
    block->earliest = min_u64(block->earliest, interval.start);
    block->latest = max_u64(block->latest, end);
    timeline->count++;
}

/* ---- Reading ---- */

struct reader {
    const struct timeline_filter *filter;
    struct timeline_page page;
    struct map growing; /* by streak_key(): the streak that may still be extended */
};

/* Returns false, and changes nothing, if the two together would span `grain` or more. */
static bool merge_into(struct streak *streak, const struct streak *next, uint64_t grain)
{
    uint64_t start = min_u64(streak->start, next->start);
    uint64_t end = max_u64(streak->end, next->end);
    if (end - start >= grain)
        return false;
    if (next->busy > streak->longest->duration)
        streak->longest = next->longest;
    streak->start = start;
    streak->end = end;
    streak->busy += next->busy;
    streak->size += next->size;
    streak->count++;
    return true;
}

static bool passes_filter(const struct interval *interval, const struct timeline_filter *filter)
{
    if (filter->owner && owner_of_id(interval->subject) != filter->owner)
        return false;
    return interval->start + interval->duration >= filter->from && interval->start <= filter->to;
}

/* Only intervals that have the same key are merged. */
static uint64_t streak_key(const struct interval *interval)
{
    uint64_t row = 2 * (uint64_t)interval->worker + interval->is_cpu_task;
    return row * ACTIVITY_COUNT + interval->activity;
}

static void read_interval(struct reader *reader, const struct interval *interval)
{
    const struct timeline_filter *filter = reader->filter;
    if (!passes_filter(interval, filter))
        return;
    struct streak single = {
        .longest = interval,
        .start = interval->start,
        .end = interval->start + interval->duration,
        .busy = interval->duration,
        .count = 1,
        .size = interval_size(interval),
    };
    uint64_t key = streak_key(interval);
    struct streak *growing = map_get(&reader->growing, key);
    if (growing && merge_into(growing, &single, filter->grain))
        return;

    struct streak *added = &reader->page.streaks.items[reader->page.streaks.count++];
    *added = single;
    if (interval->duration < filter->grain)
        must(map_put(&reader->growing, key, added));
}

struct timeline_page timeline_read(const struct timeline *timeline,
                                   const struct timeline_filter *filter, uint64_t cursor)
{
    struct reader reader = {.filter = filter, .page.next_cursor = timeline->count};
    /* The map points at streaks, so their array must never move. */
    must(vec_reserve(&reader.page.streaks, PAGE_STREAKS + BLOCK_LENGTH));

    uint64_t looked_at = 0;
    list_each(block, &timeline->blocks, struct block, entry) {
        bool is_before_cursor = block->first + block->count <= cursor;
        if (is_before_cursor || block->latest < filter->from || block->earliest > filter->to)
            continue;
        if (looked_at >= PAGE_INTERVALS || reader.page.streaks.count >= PAGE_STREAKS) {
            reader.page.next_cursor = block->first;
            break;
        }
        size_t start = cursor > block->first ? cursor - block->first : 0;
        for (size_t i = start; i < block->count; i++)
            read_interval(&reader, &block->intervals[i]);
        looked_at += block->count - start;
    }
    map_free(&reader.growing);
    return reader.page;
}
