/* Puts what workers report on their tracks, and on the timeline. */
#include "scheduler/monitor/records.h"

enum {
    DEPARTED_LIMIT = 1024,
    CLOCK_DRIFT = 50000, /* two clocks may part by one in so many */
};

struct monitor *monitor_create(void)
{
    struct monitor *monitor = NEW(struct monitor);
    list_init(&monitor->timeline.blocks);
    list_init(&monitor->departed);
    list_init(&monitor->accounts);
    list_init(&monitor->closed_accounts);
    list_init(&monitor->incidents);
    return monitor;
}

static void track_free(struct monitor *monitor, struct track *track)
{
    if (map_get(&monitor->tracks, track->id) == track) /* else its id has been given out again */
        map_remove(&monitor->tracks, track->id);
    list_remove(&track->entry);
    monitor->departed_count--;
    free(track->name);
    free(track->host);
    free(track->device);
    free(track);
}

void monitor_destroy(struct monitor *monitor)
{
    list_each(track, &monitor->departed, struct track, entry)
        track_free(monitor, track);
    list_each(account, &monitor->closed_accounts, struct account, entry)
        account_free(monitor, account);
    incidents_free(monitor);
    timeline_free(&monitor->timeline);
    map_free(&monitor->tracks);
    free(monitor);
}

/* ---- Clocks ---- */

/*
 * A report cannot arrive before what it reports, so the least difference between the two is the
 * offset of the clocks, plus the quickest delivery.
 */
static uint64_t our_time(struct foreign_clock *clock, uint64_t theirs, uint64_t now)
{
    if (theirs == 0)
        return now;
    uint64_t drifted = clock->offset + (now - clock->sampled_at) / CLOCK_DRIFT;
    bool is_quickest = !clock->sampled_at || (int64_t)(now - theirs - drifted) < 0;
    clock->offset = is_quickest ? now - theirs : drifted;
    clock->sampled_at = now;
    return theirs + clock->offset;
}

/* Attempts that ran one after another must not come to overlap when the offset improves. */
static uint64_t our_end_of(struct foreign_clock *clock, const struct msg_ended *ended, uint64_t now)
{
    uint64_t end = our_time(clock, ended->ended_at, now);
    if (ended->ended_at >= time_after(clock->their_last_end, ended->duration))
        end = max_u64(end, time_after(clock->our_last_end, ended->duration));
    clock->their_last_end = ended->ended_at;
    return clock->our_last_end = end;
}

/* ---- Intervals ---- */

static void add(struct scheduler *scheduler, struct track *track, struct interval interval,
                uint64_t end)
{
    uint64_t amount = is_attempt(interval.activity) ? 1 : interval.size;
    track->amounts[interval.activity] += amount;
    scheduler->monitor->amounts[interval.activity] += amount;
    interval.worker = track->id;
    interval.duration = min_u64(interval.duration, end);
    interval.start = end - interval.duration;
    timeline_add(&scheduler->monitor->timeline, scheduler->options.timeline_limit, interval);
}

static void add_attempt(struct scheduler *scheduler, const struct attempt *attempt,
                        enum activity activity, uint64_t duration, uint64_t end)
{
    struct monitor *monitor = scheduler->monitor;
    size_t bucket = 0;
    for (uint64_t bound = SHORTEST_BUCKET; duration > bound && bucket < BUCKET_COUNT - 1;
         bound *= 10)
        bucket++;
    monitor->durations[bucket]++;
    monitor->total_duration += duration;
    attempt->worker->track->busy_time += part_of(duration, attempt->share);
    add(scheduler, attempt->worker->track,
        (struct interval){.duration = duration,
                          .subject = attempt->first_output,
                          .caption = caption_of(attempt->task),
                          .activity = activity},
        end);
}

void monitor_on_ended(struct scheduler *scheduler, const struct attempt *attempt,
                      const struct msg_ended *ended)
{
    uint64_t now = scheduler->now;
    enum activity activity = ended->status == TREADLE_OK          ? ACTIVITY_SUCCEEDED
                             : ended->status == TREADLE_CANCELLED ? ACTIVITY_STOPPED
                                                                  : ACTIVITY_FAILED;
    if (ended->duration > 0 || activity == ACTIVITY_SUCCEEDED) {
        uint64_t end = our_end_of(&attempt->worker->track->clock, ended, now);
        add_attempt(scheduler, attempt, activity, ended->duration, end);
        return;
    }
    /* Either it never started, or its executor has died, and did not say for how long it ran. */
    struct running_attempts running = running_on(attempt->worker);
    for (size_t i = 0; i < running.count; i++)
        if (running.items[i].attempt == attempt)
            add_attempt(scheduler, attempt, activity, now - running.items[i].since, now);
}

void monitor_on_fetched(struct scheduler *scheduler, const struct replica *replica,
                        const struct msg_fetched *fetched)
{
    if (fetched->duration == 0) /* it had the buffer already */
        return;
    struct track *track = replica->worker->track;
    uint64_t size = replica->buffer->size;
    add(scheduler, track,
        (struct interval){.duration = fetched->duration,
                          .subject = fetched->buffer,
                          .size = size,
                          .source = replica->source,
                          .activity = ACTIVITY_TRANSFER},
        our_time(&track->clock, fetched->ended_at, scheduler->now));

    if (!worker_by_id(scheduler, replica->source))
        return;
    struct flow *flow = map_get(&track->flows, replica->source);
    if (!flow)
        must(map_put(&track->flows, replica->source, flow = NEW(struct flow)));
    *flow = (struct flow){replica->source, flow->bytes + size, flow->time + fetched->duration};
}

void monitor_on_moved(struct scheduler *scheduler, const struct worker *worker,
                      const struct msg_moved *moved)
{
    if (worker->track && moved->activity > ACTIVITY_TRANSFER && moved->activity < ACTIVITY_COUNT)
        add(scheduler, worker->track,
            (struct interval){.duration = moved->duration,
                              .subject = moved->buffer,
                              .size = moved->size,
                              .activity = moved->activity},
            our_time(&worker->track->clock, moved->ended_at, scheduler->now));
}

/* ---- Coming and going ---- */

void monitor_on_joined(struct scheduler *scheduler, struct worker *worker)
{
    struct track *track = worker->track = NEW(struct track);
    track->id = worker->peer.id;
    track->name = must_copy_text(worker->peer.name);
    track->host = must_copy_text(worker->host);
    track->device = must_copy_text(worker->device);
    must(map_put(&scheduler->monitor->tracks, track->id, track));
}

static void forget_flows(struct scheduler *scheduler, struct track *track)
{
    map_each(flow, &track->flows, struct flow)
        free(flow);
    map_free(&track->flows);
    list_each(other, &scheduler->workers, struct worker, entry)
        free(map_remove(&other->track->flows, track->id));
}

void monitor_on_worker_left(struct scheduler *scheduler, struct worker *worker)
{
    struct monitor *monitor = scheduler->monitor;
    struct track *track = worker->track;
    if (!track)
        return;
    uint64_t now = track->left_at = scheduler->now;
    struct running_attempts running = running_on(worker);
    uint64_t last_seen = is_away(worker) ? worker->peer.away_since : now;
    for (size_t i = 0; i < running.count; i++)
        add_attempt(scheduler, running.items[i].attempt, ACTIVITY_STOPPED,
                    last_seen - min_u64(last_seen, running.items[i].since), last_seen);
    track->was_lost = is_away(worker);
    if (track->was_lost) {
        monitor->lost_workers++;
        incident_add_loss(scheduler, worker);
    }
    forget_flows(scheduler, track);
    list_push_back(&monitor->departed, &track->entry);
    if (++monitor->departed_count > DEPARTED_LIMIT)
        track_free(monitor, list_first(&monitor->departed, struct track, entry));
}
