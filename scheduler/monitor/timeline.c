/*
 * Intervals are kept in blocks, in the order in which they were reported. The oldest block goes
 * first.
 */
#include "scheduler/monitor/records.h"

enum {
    BLOCK_LENGTH = 1024,
    /* A page ends with the block in which it has reached either of these. */
    PAGE_INTERVALS = 32768,
    PAGE_STREAKS = 1024,
};

struct block {
    struct list entry;
    uint64_t first, count;
    uint64_t earliest, latest;
    struct interval intervals[BLOCK_LENGTH];
};

/* ---- Captions ---- */

struct caption *caption_create(struct timeline *timeline, const char *text)
{
    size_t length = strnlen(text, STEP_NAME_LIMIT);
    struct caption *caption = must_alloc(sizeof *caption + length + 1);
    caption->references = 1;
    memcpy(caption->text, text, length);
    timeline->size += sizeof *caption + length;
    return caption;
}

void caption_release(struct timeline *timeline, struct caption *caption)
{
    if (--caption->references > 0)
        return;
    timeline->size -= sizeof *caption + strlen(caption->text);
    free(caption);
}

static struct caption *caption_in(const struct interval *interval)
{
    return is_attempt(interval->activity) ? interval->caption : NULL;
}

/* ---- Adding and forgetting ---- */

/* False if there is none. */
static bool forget_oldest(struct timeline *timeline)
{
    struct block *block = list_pop(&timeline->blocks, struct block, entry);
    if (!block)
        return false;
    for (size_t i = 0; i < block->count; i++)
        if (caption_in(&block->intervals[i]))
            caption_release(timeline, block->intervals[i].caption);
    timeline->forgotten = max_u64(timeline->forgotten, block->latest);
    timeline->size -= sizeof *block;
    free(block);
    return true;
}

/* NULL if the limit leaves no room for one. */
static struct block *add_block(struct timeline *timeline, uint64_t limit)
{
    while (timeline->size + sizeof(struct block) > limit)
        if (!forget_oldest(timeline))
            return NULL;
    struct block *block = NEW(struct block);
    block->first = timeline->count;
    block->earliest = NEVER;
    list_push_back(&timeline->blocks, &block->entry);
    timeline->size += sizeof *block;
    return block;
}

static struct block *block_with_room(struct timeline *timeline, uint64_t limit)
{
    struct block *last = list_last(&timeline->blocks, struct block, entry);
    return last && last->count < BLOCK_LENGTH ? last : add_block(timeline, limit);
}

void timeline_add(struct timeline *timeline, uint64_t limit, struct interval interval)
{
    uint64_t end = interval.start + interval.duration;
    struct block *block = block_with_room(timeline, limit);
    if (!block) {
        timeline->forgotten = max_u64(timeline->forgotten, end);
        return;
    }
    if (caption_in(&interval))
        interval.caption->references++;
    block->intervals[block->count++] = interval;
    block->earliest = min_u64(block->earliest, interval.start);
    block->latest = max_u64(block->latest, end);
    timeline->count++;
}

void timeline_free(struct timeline *timeline)
{
    while (forget_oldest(timeline))
        continue;
}

/* ---- Reading ---- */

struct reader {
    const struct reading *reading;
    timeline_page page;
    struct map open; /* by worker and activity: the streak that may still grow */
};

static bool extend(struct streak *streak, const struct streak *next, uint64_t grain)
{
    uint64_t start = min_u64(streak->start, next->start), end = max_u64(streak->end, next->end);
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

static void take(struct reader *reader, const struct interval *interval)
{
    const struct reading *reading = reader->reading;
    struct streak alone = {interval,
                           interval->start,
                           interval->start + interval->duration,
                           interval->duration,
                           1,
                           is_attempt(interval->activity) ? 0 : interval->size};
    if (alone.end < reading->from || alone.start > reading->to ||
        (reading->owner && owner_of_id(interval->subject) != reading->owner))
        return;
    uint64_t key = (uint64_t)interval->worker * ACTIVITY_COUNT + interval->activity;
    struct streak *open = map_get(&reader->open, key);
    if (open && extend(open, &alone, reading->grain))
        return;
    struct streak *added = &reader->page.items[reader->page.count++];
    *added = alone;
    if (interval->duration < reading->grain)
        must(map_put(&reader->open, key, added));
}

timeline_page timeline_read(const struct timeline *timeline, struct reading *reading)
{
    struct reader reader = {reading};
    must(vec_reserve(&reader.page, PAGE_STREAKS + BLOCK_LENGTH)); /* so that none ever moves */
    uint64_t from = reading->cursor, looked_at = 0;
    reading->cursor = timeline->count;
    list_each(block, &timeline->blocks, struct block, entry) {
        if (block->first + block->count <= from || block->latest < reading->from ||
            block->earliest > reading->to)
            continue;
        if (looked_at >= PAGE_INTERVALS || reader.page.count >= PAGE_STREAKS) {
            reading->cursor = block->first;
            break;
        }
        for (size_t i = from - min_u64(from, block->first); i < block->count; i++, looked_at++)
            take(&reader, &block->intervals[i]);
    }
    map_free(&reader.open);
    return reader.page;
}

/* ---- For `treadle trace` ---- */

static const char *name_of(const struct monitor *monitor, uint64_t worker)
{
    const struct track *track = map_get(&monitor->tracks, worker);
    return track ? track->name : NULL;
}

static void describe(struct bytes *out, const struct scheduler *scheduler,
                     const struct interval *interval)
{
    struct task_title title = task_title(scheduler, interval->subject, caption_in(interval));
    must(ENCODE(out, interval, .activity = interval->activity, .worker = interval->worker,
                .worker_name = name_of(scheduler->monitor, interval->worker),
                .start = interval->start + scheduler->options.date_offset,
                .duration = interval->duration, .category = title.group, .task = title.text,
                .size = is_attempt(interval->activity) ? 0 : interval->size,
                .source = name_of(scheduler->monitor, interval->source)));
}

void timeline_answer(struct scheduler *scheduler, struct client *client,
                     const struct msg_read_timeline *request)
{
    struct asker asker = {client->peer.id, request->request};
    if (request->job && !job_asked_for(scheduler, asker, request->job))
        return;
    const struct timeline *timeline = &scheduler->monitor->timeline;
    struct reading reading = {request->cursor, 0, NEVER,
                              request->job ? job_client_id(request->job) : 0};
    timeline_page page = timeline_read(timeline, &reading);

    struct bytes out = {0};
    uint64_t date_offset = scheduler->options.date_offset;
    must(ENCODE(&out, timeline_page, .cursor = reading.cursor, .count = timeline->count,
                .started_at = scheduler->options.started_at + date_offset,
                .forgotten_until = timeline->forgotten ? timeline->forgotten + date_offset : 0));
    vec_each(streak, &page)
        describe(&out, scheduler, streak->longest);
    answer(scheduler, asker, bytes_span(&out));
    bytes_free(&out);
    vec_free(&page);
}
