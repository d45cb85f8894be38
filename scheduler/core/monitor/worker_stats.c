/*
 * A worker reports times on its own clock. They are put on the scheduler's, so that the intervals
 * of different hosts line up.
 */
#include "scheduler/core/monitor/worker_stats.h"

#include "proto/messages/activity.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/replica.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/incidents.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/monitor/timeline.h"

enum {
    DEPARTED_LIMIT = 1024,
    CLOCK_DRIFT = 50000, /* two clocks may drift apart by one part in this many */
};

/* ---- Clocks ---- */

/*
 * Takes one more sample of the clocks' offset, and converts a time. A report cannot arrive before
 * what it reports has happened. So the least difference that has been seen between the two times is
 * the offset, plus the quickest delivery.
 */
static uint64_t convert_time(struct remote_clock *clock, uint64_t remote, uint64_t now)
{
    if (remote == 0)
        return now;
    uint64_t drifted_offset = clock->offset + (now - clock->sampled_at) / CLOCK_DRIFT;
    uint64_t sample = now - remote;
    bool is_quickest = !clock->sampled_at || (int64_t)(sample - drifted_offset) < 0;
    clock->offset = is_quickest ? sample : drifted_offset;
    clock->sampled_at = now;
    return remote + clock->offset;
}

/* Attempts that ran one after another must not come to overlap when the offset improves. */
static uint64_t convert_attempt_end(struct remote_clock *clock, const struct msg_ended *ended,
                                    uint64_t now)
{
    uint64_t end = convert_time(clock, ended->ended_at, now);
    bool began_after_last = ended->ended_at >= time_after(clock->last_remote_end, ended->duration);
    if (began_after_last)
        end = max_u64(end, time_after(clock->last_local_end, ended->duration));
    clock->last_remote_end = ended->ended_at;
    clock->last_local_end = end;
    return end;
}

/* ---- Intervals ---- */

static void add_interval(struct scheduler *scheduler, struct worker_stats *stats,
                         struct interval interval, uint64_t end)
{
    uint64_t amount = is_attempt(interval.activity) ? 1 : interval.size;
    stats->amounts[interval.activity] += amount;
    scheduler->monitor->amounts[interval.activity] += amount;
    interval.worker = stats->id;
    interval.duration = min_u64(interval.duration, end);
    interval.start = end - interval.duration;
    timeline_add(&scheduler->monitor->timeline, scheduler->options.timeline_limit, interval);
}

static size_t bucket_of(uint64_t duration)
{
    size_t bucket = 0;
    for (uint64_t bound = SHORTEST_BUCKET; duration > bound && bucket < BUCKET_COUNT - 1;
         bound *= 10)
        bucket++;
    return bucket;
}

static void add_busy_time(struct busy_times *busy, const struct attempt *attempt, uint64_t duration)
{
    if (attempt->is_cpu_task)
        busy->cores += duration * attempt->held.cpus;
    else
        busy->device += share_of_time(duration, attempt->share);
}

static void add_attempt(struct scheduler *scheduler, const struct attempt *attempt,
                        enum activity activity, uint64_t duration, uint64_t end)
{
    struct worker_stats *stats = attempt->worker->stats;
    scheduler->monitor->durations[bucket_of(duration)]++;
    scheduler->monitor->total_duration += duration;
    add_busy_time(&stats->busy, attempt, duration - min_u64(attempt->time_aside, duration));
    struct interval interval = {.duration = duration,
                                .subject = attempt->first_output,
                                .label = task_label(attempt->task),
                                .source =
                                    attempt->is_rank && attempt->task ? attempt->task->rank + 1 : 0,
                                .activity = activity,
                                .is_cpu_task = attempt->is_cpu_task};
    add_interval(scheduler, stats, interval, end);
}

static enum activity activity_of(const struct msg_ended *ended)
{
    if (ended->status == TREADLE_OK)
        return ACTIVITY_SUCCEEDED;
    return ended->status == TREADLE_CANCELLED ? ACTIVITY_STOPPED : ACTIVITY_FAILED;
}

void worker_stats_on_ended(struct scheduler *scheduler, const struct attempt *attempt,
                           const struct msg_ended *ended)
{
    uint64_t now = scheduler->now;
    if (ended->status == TREADLE_END || (attempt_is_life(attempt) && attempt->is_settled))
        return; /* neither has run anything */
    enum activity activity = activity_of(ended);
    if (ended->duration > 0 || activity == ACTIVITY_SUCCEEDED) {
        uint64_t end = convert_attempt_end(&attempt->worker->stats->clock, ended, now);
        add_attempt(scheduler, attempt, activity, ended->duration, end);
        return;
    }

    /* Either the attempt never started, or its executor died without saying how long it had run. */
    running_list all = running_on(attempt->worker);
    vec_each(running, &all)
        if (running->attempt == attempt)
            add_attempt(scheduler, attempt, activity, now - running->since, now);
    vec_free(&all);
}

static void add_to_flow(struct worker_stats *stats, uint64_t source, uint64_t bytes, uint64_t time)
{
    struct flow *flow = map_get(&stats->flows, source);
    if (!flow) {
        flow = NEW(struct flow);
        flow->source = source;
        must(map_put(&stats->flows, source, flow));
    }
    flow->bytes += bytes;
    flow->time += time;
}

void worker_stats_on_fetched(struct scheduler *scheduler, const struct replica *replica,
                             const struct msg_fetched *fetched)
{
    if (fetched->duration == 0) /* the worker had the buffer already */
        return;
    struct worker_stats *stats = replica->worker->stats;
    struct interval interval = {.duration = fetched->duration,
                                .subject = fetched->buffer,
                                .size = replica->buffer->size,
                                .source = replica->source,
                                .activity = ACTIVITY_TRANSFER};
    add_interval(scheduler, stats, interval,
                 convert_time(&stats->clock, fetched->ended_at, scheduler->now));
    if (worker_by_id(scheduler, replica->source))
        add_to_flow(stats, replica->source, replica->buffer->size, fetched->duration);
}

void worker_stats_on_moved(struct scheduler *scheduler, const struct worker *worker,
                           const struct msg_moved *moved)
{
    struct worker_stats *stats = worker->stats;
    bool is_spill_or_reload =
        moved->activity > ACTIVITY_TRANSFER && moved->activity < ACTIVITY_COUNT;
    if (!stats || !is_spill_or_reload)
        return;
    struct interval interval = {.duration = moved->duration,
                                .subject = moved->buffer,
                                .size = moved->size,
                                .activity = moved->activity};
    add_interval(scheduler, stats, interval,
                 convert_time(&stats->clock, moved->ended_at, scheduler->now));
}

struct busy_times worker_stats_busy_times(const struct worker *worker, uint64_t now)
{
    struct busy_times busy = worker->stats->busy;
    running_list all = running_on(worker);
    vec_each(running, &all)
        add_busy_time(&busy, running->attempt, now - running->since);
    vec_free(&all);
    return busy;
}

/* ---- Coming and going ---- */

void worker_stats_on_joined(struct scheduler *scheduler, struct worker *worker)
{
    struct worker_stats *stats = NEW(struct worker_stats);
    stats->id = worker->peer.id;
    stats->name = must_copy_text(worker->peer.name);
    stats->host_name = must_copy_text(worker->host->name);
    stats->device = must_copy_text(worker->device);
    must(map_put(&scheduler->monitor->workers, stats->id, stats));
    worker->stats = stats;
}

static void free_departed(struct monitor *monitor, struct worker_stats *stats)
{
    bool is_id_reused = map_get(&monitor->workers, stats->id) != stats;
    if (!is_id_reused)
        map_remove(&monitor->workers, stats->id);
    list_remove(&stats->entry);
    monitor->departed_count--;
    free(stats->name);
    free(stats->host_name);
    free(stats->device);
    free(stats);
}

void worker_stats_free_all(struct monitor *monitor)
{
    list_each(stats, &monitor->departed, struct worker_stats, entry)
        free_departed(monitor, stats);
    map_free(&monitor->workers);
}

static void forget_flows(struct scheduler *scheduler, struct worker_stats *stats)
{
    map_each(flow, &stats->flows, struct flow)
        free(flow);
    map_free(&stats->flows);
    list_each(other, &scheduler->workers->joined, struct worker, entry)
        free(map_remove(&other->stats->flows, stats->id));
}

static void add_stopped_attempts(struct scheduler *scheduler, const struct worker *worker)
{
    uint64_t last_seen = worker_is_away(worker) ? worker->peer.away_since : scheduler->now;
    running_list all = running_on(worker);
    vec_each(running, &all) {
        uint64_t duration = last_seen - min_u64(last_seen, running->since);
        add_attempt(scheduler, running->attempt, ACTIVITY_STOPPED, duration, last_seen);
    }
    vec_free(&all);
}

void worker_stats_on_left(struct scheduler *scheduler, struct worker *worker)
{
    struct monitor *monitor = scheduler->monitor;
    struct worker_stats *stats = worker->stats;
    if (!stats)
        return;
    add_stopped_attempts(scheduler, worker);
    stats->left_at = scheduler->now;
    stats->was_lost = worker_is_away(worker);
    if (stats->was_lost) {
        monitor->lost_workers++;
        incidents_add_loss(scheduler, worker);
    }
    forget_flows(scheduler, stats);

    list_push_back(&monitor->departed, &stats->entry);
    monitor->departed_count++;
    if (monitor->departed_count > DEPARTED_LIMIT)
        free_departed(monitor, list_first(&monitor->departed, struct worker_stats, entry));
}
