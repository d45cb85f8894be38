/*
 * When each task began and ended. Work on a GPU is timed by a pair of events, but those cost as
 * much as a launch. So once a function has proved brief, its tasks go without, and share the time
 * that the host has seen pass, until that grows long again. A run of such tasks also shares the one
 * event that tells of its end.
 */
#include "worker/executor/executor.h"

#include <uv.h>

#define BRIEF_ON_THE_GPU (50 * MICROSECOND)
#define LONG_ON_THE_HOST (250 * MICROSECOND)

static void stamp(struct executor *executor, void **event, void *stream)
{
    struct error err;
    if (!executor->device->ops->stamp_record(executor->device, event, stream, &err))
        die(executor, &err);
}

void timing_mark(struct executor *executor, struct lane *lane)
{
    struct launch *launch = lane->unmarked;
    struct error err;
    if (!launch)
        return;
    if (!executor->device->ops->event_record(executor->device, &launch->event, lane->stream, &err))
        die(executor, &err);
    launch->mark = launch->event;
    lane->unmarked = NULL;
}

void timing_begin(struct executor *executor, struct lane *lane, struct launch *launch,
                  const struct loaded_function *function)
{
    launch->function = function->definition.message.id;
    launch->is_stamped = launch->uses_stream && executor->device->is_gpu && !function->is_brief;
    launch->started = executor->last_active = uv_hrtime();
    if (launch->is_stamped) {
        timing_mark(executor, lane);
        stamp(executor, &launch->stamps[0], lane->stream);
    }
}

void timing_end(struct executor *executor, struct lane *lane, struct launch *launch)
{
    if (launch->is_stamped)
        stamp(executor, &launch->stamps[1], lane->stream);
    else if (launch->uses_stream)
        lane->unmarked = launch;
    else
        timing_mark(executor, lane);
    launch->mark = launch->is_stamped ? launch->stamps[1] : NULL;
}

void timing_measure(struct executor *executor, struct launch *launch, struct time_left *left)
{
    struct error err;
    if (!launch->is_stamped)
        left->unstamped_count++;
    else if (executor->device->ops->stamp_interval(executor->device, launch->stamps[0],
                                                   launch->stamps[1], &launch->duration, &err))
        left->stamped_time += launch->duration;
    else
        die(executor, &err);
}

static void judge(struct executor *executor, const struct launch *launch)
{
    bool is_brief = launch->duration < (launch->is_stamped ? BRIEF_ON_THE_GPU : LONG_ON_THE_HOST);
    if (!launch->uses_stream || is_brief != launch->is_stamped)
        return;
    struct loaded_function *function = map_get(&executor->functions, launch->function);
    if (function)
        function->is_brief = is_brief;
}

/* A task begins when it has been launched and the one before it has ended. */
void timing_place(struct executor *executor, struct lane *lane, struct launch *launch,
                  struct time_left *left)
{
    uint64_t start = max_u64(launch->started, lane->last_end);
    if (launch->is_stamped) {
        left->stamped_time -= launch->duration;
        launch->duration = min_u64(launch->duration, left->until - start);
    } else {
        uint64_t spare = left->until - min_u64(left->until, start + left->stamped_time);
        launch->duration = spare / left->unstamped_count--;
    }
    lane->last_end = start + launch->duration;
    judge(executor, launch);
}
