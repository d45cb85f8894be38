/* The monitor does the filtering and the merging. This file converts the times, and names tasks. */
#include "scheduler/views/timeline_view.h"

#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/monitor/timeline.h"
#include "scheduler/views/json_values.h"

static json_t *streak_to_json(const struct scheduler *scheduler, const struct streak *streak)
{
    const struct interval *longest = streak->longest;
    struct task_title title = task_title_of_interval(scheduler, longest);
    json_t *array = json_array();
    json_array_append_new(array, json_count(longest->worker));
    json_array_append_new(array, json_count(longest->activity));
    json_array_append_new(array, json_date(scheduler, streak->start));
    json_array_append_new(array, json_date(scheduler, streak->end));
    json_array_append_new(array, json_real((double)streak->busy / MICROSECOND));
    json_array_append_new(array, json_count(streak->count));
    json_array_append_new(array, json_text(title.category));
    json_array_append_new(array, json_text(title.text));
    json_array_append_new(array, json_count(streak->size));
    json_array_append_new(array, json_count(interval_source(longest)));
    json_array_append_new(array, json_boolean(longest->is_cpu_task));
    return array;
}

/* The inverse of json_date(). A date that is out of range gives the nearest time that is not. */
static uint64_t time_of_date(const struct scheduler *scheduler, uint64_t date)
{
    uint64_t nanoseconds = min_u64(date, NEVER / MICROSECOND) * MICROSECOND;
    return nanoseconds - min_u64(nanoseconds, scheduler->options.date_offset);
}

json_t *timeline_view_page(const struct viewer *viewer, struct timeline_view_query query)
{
    const struct scheduler *scheduler = viewer->scheduler;
    const struct timeline *timeline = &scheduler->monitor->timeline;
    struct timeline_filter filter = {
        .from = time_of_date(scheduler, query.from),
        .to = time_of_date(scheduler, query.to),
        .grain = query.grain * MICROSECOND,
    };
    struct timeline_page page = timeline_read(timeline, &filter, query.cursor);
    json_t *streaks = json_array();
    vec_each(streak, &page.streaks)
        json_array_append_new(streaks, streak_to_json(scheduler, streak));
    vec_free(&page.streaks);

    json_t *forgotten =
        timeline->forgotten_until ? json_date(scheduler, timeline->forgotten_until) : json_null();
    json_t *object = json_object();
    json_object_set_new(object, "streaks", streaks);
    json_object_set_new(object, "cursor", json_count(page.next_cursor));
    json_object_set_new(object, "count", json_count(timeline->count));
    json_object_set_new(object, "forgotten", forgotten);
    return object;
}
