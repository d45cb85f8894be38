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
    struct ticket *ticket = lane->unmarked;
    struct error err;
    if (!ticket)
        return;
    if (!executor->device->ops->event_record(executor->device, &ticket->event, lane->stream, &err))
        die(executor, &err);
    ticket->mark = ticket->event;
    lane->unmarked = NULL;
}

void timing_begin(struct executor *executor, struct lane *lane, struct ticket *ticket,
                  const struct loaded_function *function)
{
    ticket->function = function->definition.message.id;
    ticket->is_stamped = ticket->uses_stream && executor->device->is_gpu && !function->is_brief;
    ticket->started = executor->last_active = uv_hrtime();
    if (ticket->is_stamped) {
        timing_mark(executor, lane);
        stamp(executor, &ticket->stamps[0], lane->stream);
    }
}

void timing_end(struct executor *executor, struct lane *lane, struct ticket *ticket)
{
    if (ticket->is_stamped)
        stamp(executor, &ticket->stamps[1], lane->stream);
    else if (ticket->uses_stream)
        lane->unmarked = ticket;
    else
        timing_mark(executor, lane);
    ticket->mark = ticket->is_stamped ? ticket->stamps[1] : NULL;
}

void timing_measure(struct executor *executor, struct ticket *ticket, struct time_left *left)
{
    struct error err;
    if (!ticket->is_stamped)
        left->unstamped_count++;
    else if (executor->device->ops->stamp_interval(executor->device, ticket->stamps[0],
                                                   ticket->stamps[1], &ticket->duration, &err))
        left->stamped_time += ticket->duration;
    else
        die(executor, &err);
}

static void judge(struct executor *executor, const struct ticket *ticket)
{
    bool is_brief = ticket->duration < (ticket->is_stamped ? BRIEF_ON_THE_GPU : LONG_ON_THE_HOST);
    if (!ticket->uses_stream || is_brief != ticket->is_stamped)
        return;
    struct loaded_function *function = map_get(&executor->functions, ticket->function);
    if (function)
        function->is_brief = is_brief;
}

/* A task begins when it has been launched and the one before it has ended. */
void timing_place(struct executor *executor, struct lane *lane, struct ticket *ticket,
                  struct time_left *left)
{
    uint64_t start = max_u64(ticket->started, lane->last_end);
    if (ticket->is_stamped) {
        left->stamped_time -= ticket->duration;
        ticket->duration = min_u64(ticket->duration, left->until - start);
    } else {
        uint64_t spare = left->until - min_u64(left->until, start + left->stamped_time);
        ticket->duration = spare / left->unstamped_count--;
    }
    lane->last_end = start + ticket->duration;
    judge(executor, ticket);
}
