/*
 * Jobs and clients are shown alike. Each is divided into *parts*, with a count of the tasks in each
 * state. A job's parts are its stages, and a client's are the names of its functions. For a part
 * that has waiting tasks, one of them is explained as an example.
 *
 * Every list is cut to a fixed length, so the view does not grow with the work.
 */
#include "scheduler/views/progress_view.h"

#include "common/text/text_stream.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/requests/explain.h"
#include "scheduler/views/json_values.h"

#include <stdio.h>

/* The most of each that are shown. */
enum {
    UNFINISHED_JOB_LIMIT = 24,
    ENDED_JOB_LIMIT = 8,
    CLIENT_LIMIT = 24, /* not counting those that have left, which the monitor limits */
    PART_LIMIT = 8,    /* for each job or client */
    WAITING_LIMIT = 24,
};

/* The most steps of a stage that are searched for one that waits. */
enum {
    SEARCH_LIMIT = 1024
};

/* The view, while it is being built. */
struct progress {
    struct scheduler *scheduler;
    uint64_t now;
    json_t *entries; /* for jobs and clients */
    json_t *waiting;
    size_t left_out_count;
};

/* ---- Choosing the parts to show ---- */

/* If not all parts can be shown, they are preferred in this order. */
enum part_rank {
    RANK_RUNNING_OR_FAILED,
    RANK_WAITING,
    RANK_ENDED,
    RANK_COUNT
};

struct part_indexes {
    size_t count;
    size_t items[PART_LIMIT];
};

/* The first parts of each rank. One pass over the parts fills it. */
struct shortlist {
    struct part_indexes by_rank[RANK_COUNT];
};

static enum part_rank rank_of(const uint64_t counts[static STEP_STATE_COUNT])
{
    if (counts[STEP_RUNNING] > 0 || counts[STEP_FAILED] > 0)
        return RANK_RUNNING_OR_FAILED;
    return counts[STEP_WAITING] > 0 ? RANK_WAITING : RANK_ENDED;
}

static void append_if_room(struct part_indexes *indexes, size_t index)
{
    if (indexes->count < PART_LIMIT)
        indexes->items[indexes->count++] = index;
}

static void shortlist_offer(struct shortlist *shortlist, size_t index,
                            const uint64_t counts[static STEP_STATE_COUNT])
{
    append_if_room(&shortlist->by_rank[rank_of(counts)], index);
}

/* Whether no later part could displace any of those that have been offered. */
static bool shortlist_is_settled(const struct shortlist *shortlist)
{
    return shortlist->by_rank[RANK_RUNNING_OR_FAILED].count == PART_LIMIT;
}

static int compare_indexes(const void *left_pointer, const void *right_pointer)
{
    size_t left = *(const size_t *)left_pointer;
    size_t right = *(const size_t *)right_pointer;
    if (left == right)
        return 0;
    return left < right ? -1 : 1;
}

/* Returns the parts of the best ranks, in their original order. */
static struct part_indexes shortlist_choose(const struct shortlist *shortlist)
{
    struct part_indexes chosen = {0};
    for (enum part_rank rank = 0; rank < RANK_COUNT; rank++) {
        for (size_t i = 0; i < shortlist->by_rank[rank].count; i++)
            append_if_room(&chosen, shortlist->by_rank[rank].items[i]);
    }
    qsort(chosen.items, chosen.count, sizeof *chosen.items, compare_indexes);
    return chosen;
}

static json_t *part_to_json(const char *name, const uint64_t counts[static STEP_STATE_COUNT])
{
    json_t *part = json_object();
    json_object_set_new(part, "name", json_text(name));
    json_object_set_new(part, "counts", json_counts(counts, STEP_STATE_COUNT));
    return part;
}

/* ---- Examples of what waits. Each stands for the `count` waiting tasks of its part. ---- */

static bool has_room_for_example(const struct progress *progress)
{
    return json_array_size(progress->waiting) < WAITING_LIMIT;
}

static void add_example(struct progress *progress, const struct client *owner, uint64_t count,
                        const char *name, const char *reason)
{
    json_t *example = json_object();
    json_object_set_new(example, "job", json_count(owner->job ? owner->job->number : 0));
    json_object_set_new(example, "owner", json_text(owner->peer.name));
    json_object_set_new(example, "count", json_count(count));
    json_object_set_new(example, "task", json_text(name));
    json_object_set_new(example, "reason", json_text(reason));
    json_array_append_new(progress->waiting, example);
}

/* Looks only near the stage's first unfinished step and at its last, and so may return NULL. */
static const struct step *find_waiting_step(const struct stage *stage)
{
    size_t end = min_u64(stage->step_count, stage->first_unfinished + SEARCH_LIMIT);
    for (size_t i = stage->first_unfinished; i < end; i++) {
        if (stage->steps[i].state == STEP_WAITING)
            return &stage->steps[i];
    }
    const struct step *last = &stage->steps[stage->step_count - 1];
    return last->state == STEP_WAITING ? last : NULL;
}

static void add_example_of_stage(struct progress *progress, const struct stage *stage)
{
    uint64_t count = stage->counts[STEP_WAITING];
    if (count == 0 || !has_room_for_example(progress))
        return;
    const struct step *step = find_waiting_step(stage);
    if (!step)
        return;

    char reason[INLINE_LIMIT];
    FILE *out = text_open(reason, sizeof reason);
    explain_step(out, progress->scheduler, step);
    fclose(out);
    add_example(progress, stage->job->client, count, step_name(step).text, reason);
}

static void add_example_of_function(struct progress *progress, const struct client *client,
                                    const struct function_stats *function, uint64_t count)
{
    const struct task *task = function->first_queued ? function->first_queued : function->newest;
    if (count == 0 || !task || !has_room_for_example(progress))
        return;

    char reason[INLINE_LIMIT];
    FILE *out = text_open(reason, sizeof reason);
    explain_task(out, progress->scheduler, task);
    fclose(out);
    struct task_title title = task_title(progress->scheduler, task->id, task_label(task));
    add_example(progress, client, count, title.text, reason);
}

/* ---- Jobs ---- */

static void add_job(struct progress *progress, const struct job *job)
{
    struct shortlist shortlist = {0};
    for (size_t i = 0; i < job->stage_count && !shortlist_is_settled(&shortlist); i++)
        shortlist_offer(&shortlist, i, job->stages[i].counts);

    json_t *parts = json_array();
    struct part_indexes chosen = shortlist_choose(&shortlist);
    for (size_t i = 0; i < chosen.count; i++) {
        const struct stage *stage = &job->stages[chosen.items[i]];
        json_array_append_new(parts, part_to_json(stage->name, stage->counts));
        add_example_of_stage(progress, stage);
    }

    /* A job's times count from 1970 already. */
    json_t *end = job_has_ended(job) ? json_microseconds(job->ended_at)
                                     : json_date(progress->scheduler, progress->now);
    json_t *entry = json_object();
    json_object_set_new(entry, "job", json_count(job->number));
    json_object_set_new(entry, "name", json_text(job->name));
    json_object_set_new(entry, "start", json_microseconds(job->run_at));
    json_object_set_new(entry, "end", end);
    json_object_set_new(entry, "counts", json_counts(job->counts, STEP_STATE_COUNT));
    json_object_set_new(entry, "parts", parts);
    json_object_set_new(entry, "part_count", json_count(job->stage_count));
    json_array_append_new(progress->entries, entry);
}

/* Adds the oldest jobs that have not ended, and returns how many. */
static size_t add_unfinished_jobs(struct progress *progress, const struct job_table *jobs)
{
    size_t wanted = min_u64(UNFINISHED_JOB_LIMIT, jobs->by_number.count - jobs->ended_count);
    size_t count = 0;
    list_each(job, &jobs->all, struct job, entry) {
        if (count == wanted)
            break;
        if (list_is_empty(&job->ended_entry)) {
            add_job(progress, job);
            count++;
        }
    }
    return count;
}

/* Adds the jobs that have ended last, and returns how many. */
static size_t add_ended_jobs(struct progress *progress, const struct job_table *jobs)
{
    size_t count = 0;
    const struct job *job = list_last(&jobs->ended, struct job, ended_entry);
    while (job && count < ENDED_JOB_LIMIT) {
        add_job(progress, job);
        count++;
        job = list_previous(&jobs->ended, job, struct job, ended_entry);
    }
    return count;
}

static void add_jobs(struct progress *progress)
{
    const struct job_table *jobs = progress->scheduler->jobs;
    size_t shown = add_unfinished_jobs(progress, jobs);
    shown += add_ended_jobs(progress, jobs);
    progress->left_out_count += jobs->by_number.count - shown;
}

/* ---- Clients ---- */

/* Returns NULL if `task` is NULL, or if its client has left. */
static struct function_stats *function_stats_of(const struct task *task)
{
    return task && task->function ? task->function->stats : NULL;
}

static void note_first_queued_tasks(const struct list *queues)
{
    list_each(queue, queues, struct queue, entry) {
        const struct task *task = queue_first(queue);
        struct function_stats *function = function_stats_of(task);
        if (function && !function->first_queued)
            function->first_queued = task;
    }
}

static void count_running_tasks(const struct worker *worker)
{
    running_list all = running_on(worker);
    vec_each(running, &all) {
        struct function_stats *function = function_stats_of(running->attempt->task);
        if (function)
            function->running++;
    }
    vec_free(&all);

    /* An actor, or a task that waits for others, is under way though it takes no turn. */
    list_each(attempt, &worker->aside, struct attempt, entry)
        if (!attempt_is_call(attempt) && function_stats_of(attempt->task))
            function_stats_of(attempt->task)->running++;
}

/*
 * Fills in `running` and `first_queued` in the stats of every function. The monitor does not keep
 * those up to date, since that would add to the cost of every task.
 */
static void refresh_function_stats(struct scheduler *scheduler)
{
    list_each(stats, &scheduler->monitor->clients, struct client_stats, entry) {
        vec_each(function, &stats->functions) {
            (*function)->running = 0;
            (*function)->first_queued = NULL;
        }
    }
    note_first_queued_tasks(&scheduler->queues->shared);
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        note_first_queued_tasks(&worker->queues);
        count_running_tasks(worker);
    }
}

struct task_counts {
    uint64_t by_state[STEP_STATE_COUNT];
};

/* The monitor counts all unfinished tasks as waiting. This sets the running ones apart. */
static struct task_counts count_tasks(const struct function_stats *function)
{
    struct task_counts counts;
    memcpy(counts.by_state, function->counts, sizeof counts.by_state);
    uint64_t running = min_u64(function->running, function->counts[STEP_WAITING]);
    counts.by_state[STEP_RUNNING] = running;
    counts.by_state[STEP_WAITING] -= running;
    return counts;
}

/* `client` is NULL if the client has left. */
static void add_client(struct progress *progress, const struct client_stats *stats,
                       const struct client *client)
{
    struct shortlist shortlist = {0};
    struct task_counts total = {0};
    uint64_t active_at = stats->opened_at;
    for (size_t i = 0; i < stats->functions.count; i++) {
        const struct function_stats *function = stats->functions.items[i];
        struct task_counts counts = count_tasks(function);
        shortlist_offer(&shortlist, i, counts.by_state);
        for (size_t state = 0; state < STEP_STATE_COUNT; state++)
            total.by_state[state] += counts.by_state[state];
        bool has_unfinished = function->counts[STEP_WAITING] > 0;
        active_at = max_u64(active_at, has_unfinished ? progress->now : function->active_at);
    }

    json_t *parts = json_array();
    struct part_indexes chosen = shortlist_choose(&shortlist);
    for (size_t i = 0; i < chosen.count; i++) {
        const struct function_stats *function = stats->functions.items[chosen.items[i]];
        struct task_counts counts = count_tasks(function);
        json_array_append_new(parts, part_to_json(function->label->text, counts.by_state));
        if (client)
            add_example_of_function(progress, client, function, counts.by_state[STEP_WAITING]);
    }

    json_t *entry = json_object();
    json_object_set_new(entry, "client", json_count(stats->id));
    json_object_set_new(entry, "is_connected", json_boolean(client != NULL));
    json_object_set_new(entry, "name", json_text(stats->name));
    json_object_set_new(entry, "start", json_date(progress->scheduler, stats->opened_at));
    json_object_set_new(entry, "end", json_date(progress->scheduler, active_at));
    json_object_set_new(entry, "counts", json_counts(total.by_state, STEP_STATE_COUNT));
    json_object_set_new(entry, "parts", parts);
    json_object_set_new(entry, "part_count", json_count(stats->functions.count));
    json_array_append_new(progress->entries, entry);
}

static void add_clients(struct progress *progress)
{
    const struct monitor *monitor = progress->scheduler->monitor;
    refresh_function_stats(progress->scheduler);
    size_t shown = 0;
    list_each(stats, &monitor->clients, struct client_stats, entry) {
        if (shown < CLIENT_LIMIT) {
            add_client(progress, stats, client_by_id(progress->scheduler, stats->id));
            shown++;
        } else {
            progress->left_out_count++;
        }
    }
    list_each(stats, &monitor->past_clients, struct client_stats, entry)
        add_client(progress, stats, NULL);
}

/* ---- The whole ---- */

void progress_view_add(json_t *overview, const struct viewer *viewer)
{
    struct progress progress = {
        .scheduler = viewer->scheduler,
        .now = viewer->now,
        .entries = json_array(),
        .waiting = json_array(),
    };
    add_jobs(&progress);
    add_clients(&progress);
    json_object_set_new(overview, "jobs", progress.entries);
    json_object_set_new(overview, "jobs_left_out", json_count(progress.left_out_count));
    json_object_set_new(overview, "waiting", progress.waiting);
}
