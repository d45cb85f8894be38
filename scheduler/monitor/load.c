/* What a worker is doing now. Only a command's start is reported, so the rest is inferred. */
#include "scheduler/monitor/records.h"

/* A queue may be thousands long, and what runs is near its front. */
enum {
    LOOKING_LIMIT = 4 * CONCURRENCY_LIMIT
};

static bool may_be_running(const struct attempt *attempt)
{
    bool awaits_start = attempt->task && runs_command(attempt->task) && !attempt->has_started;
    return attempt->can_start && is_sent(attempt) && !awaits_start;
}

struct running_attempts running_on(const struct worker *worker)
{
    struct running_attempts running = {0};
    uint64_t room = is_stuck(worker) ? 0 : WHOLE_SHARE;
    size_t looked_at = 0;
    list_each(attempt, &worker->attempts, struct attempt, entry) {
        if (looked_at++ == LOOKING_LIMIT || running.count == CONCURRENCY_LIMIT)
            break;
        if (!may_be_running(attempt) || attempt->share > room)
            continue;
        room -= attempt->share;
        bool had_to_queue = !attempt->has_started && attempt->share == WHOLE_SHARE;
        running.items[running.count++] = (struct running_attempt){
            attempt, max_u64(attempt->since, had_to_queue ? worker->last_progress : 0)};
    }
    return running;
}

uint64_t busy_time(const struct worker *worker, uint64_t now)
{
    uint64_t time = worker->track->busy_time;
    struct running_attempts running = running_on(worker);
    for (size_t i = 0; i < running.count; i++)
        time += part_of(now - running.items[i].since, running.items[i].attempt->share);
    return time;
}

void monitor_describe(const struct scheduler *scheduler, const struct worker *worker,
                      struct msg_worker_info *info)
{
    const uint64_t *amounts = worker->track->amounts;
    info->ended_count = amounts[ACTIVITY_SUCCEEDED] + amounts[ACTIVITY_FAILED];
    info->busy_time = busy_time(worker, scheduler->now);
    info->has_gpu_load = worker->gpu.has_load;
    info->gpu_load = worker->gpu.load;
}
