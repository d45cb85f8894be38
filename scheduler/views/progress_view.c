/* How far jobs and clients have got, and what their tasks wait for. */
#include "common/text/safe_text.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/text.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/running.h"
#include "scheduler/core/monitor/task_title.h"
#include "scheduler/core/requests/explain.h"
#include "scheduler/views/json.h"
#include "scheduler/views/views.h"

#include <jansson.h>
#include <stdio.h>

/* How much is shown. */
enum {
    UNFINISHED_LIMIT = 24, /* of jobs, and of clients */
    ENDED_LIMIT = 8,
    PART_LIMIT = 8, /* stages or groups of each */
    WAITING_LIMIT = 24,
    SEARCH_LIMIT = 1024, /* steps that are looked at, to find one that waits */
};

struct progress {
    struct scheduler *scheduler;
    uint64_t now;
    json_t *jobs, *waiting;
    size_t left_out;
};

/* Which parts are shown, if not all can be. */
enum interest {
    HAS_NEWS,
    IS_UNFINISHED,
    IS_OVER,
    INTEREST_COUNT
};

static enum interest interest_of(const uint64_t *counts)
{
    return counts[STEP_RUNNING] + counts[STEP_FAILED] ? HAS_NEWS
           : counts[STEP_WAITING]                     ? IS_UNFINISHED
                                                      : IS_OVER;
}

/* Picks the most interesting parts in one pass, and gives them in their own order. */
struct shortlist {
    size_t places[INTEREST_COUNT][PART_LIMIT], counts[INTEREST_COUNT];
};

static void shortlist_offer(struct shortlist *list, size_t place, const uint64_t *counts)
{
    enum interest interest = interest_of(counts);
    if (list->counts[interest] < PART_LIMIT)
        list->places[interest][list->counts[interest]++] = place;
}

static int compare_places(const void *left, const void *right)
{
    return (*(const size_t *)left > *(const size_t *)right) -
           (*(const size_t *)left < *(const size_t *)right);
}

static size_t shortlist_finish(const struct shortlist *list, size_t places[static PART_LIMIT])
{
    size_t count = 0;
    for (enum interest interest = 0; interest < INTEREST_COUNT; interest++)
        for (size_t i = 0; i < list->counts[interest] && count < PART_LIMIT; i++)
            places[count++] = list->places[interest][i];
    qsort(places, count, sizeof *places, compare_places);
    return count;
}

static json_t *part_to_json(const char *name, const uint64_t *counts)
{
    return json_pack("{so so}", "name", json_text(name), "counts",
                     json_counts(counts, STEP_STATE_COUNT));
}

/* ---- Waiting ---- */

/* One task, or one step, speaks for the `count` of its part that wait. */
static void add_waiting(struct progress *progress, const struct client *owner, uint64_t count,
                        const struct task *task, const struct step *step)
{
    if (json_array_size(progress->waiting) == WAITING_LIMIT)
        return;
    char reason[INLINE_LIMIT];
    FILE *out = text_open(reason, sizeof reason);
    if (step)
        explain_step(out, progress->scheduler, step);
    else
        explain_task(out, progress->scheduler, task);
    fclose(out);
    json_t *name =
        json_text(step ? step_name(step).text
                       : task_title(progress->scheduler, task->id, task_label(task)).text);
    json_array_append_new(progress->waiting,
                          json_pack("{so so so so so}", "job",
                                    json_count(owner->job ? owner->job->number : 0), "owner",
                                    json_text(owner->peer.name), "count", json_count(count), "task",
                                    name, "reason", json_text(reason)));
}

static const struct step *a_waiting_step(const struct stage *stage)
{
    size_t end = min_u64(stage->step_count, stage->first_unfinished + SEARCH_LIMIT);
    for (size_t i = stage->first_unfinished; i < end; i++)
        if (stage->steps[i].state == STEP_WAITING)
            return &stage->steps[i];
    const struct step *last = &stage->steps[stage->step_count - 1];
    return last->state == STEP_WAITING ? last : NULL;
}

/* ---- Jobs ---- */

static void add_job(struct progress *progress, const struct job *job)
{
    struct shortlist list = {0};
    for (size_t i = 0; i < job->stage_count && list.counts[HAS_NEWS] < PART_LIMIT; i++)
        shortlist_offer(&list, i, job->stages[i].counts);

    json_t *parts = json_array();
    size_t places[PART_LIMIT], count = shortlist_finish(&list, places);
    for (size_t i = 0; i < count; i++) {
        const struct stage *stage = &job->stages[places[i]];
        json_array_append_new(parts, part_to_json(stage->name, stage->counts));
        const struct step *step = stage->counts[STEP_WAITING] ? a_waiting_step(stage) : NULL;
        if (step)
            add_waiting(progress, job->client, stage->counts[STEP_WAITING], NULL, step);
    }
    uint64_t until = job_has_ended(job) ? job->ended_at
                                        : progress->now + progress->scheduler->options.date_offset;
    json_array_append_new(progress->jobs,
                          json_pack("{so so so so so so so}", "job", json_count(job->number),
                                    "name", json_text(job->name), "start", json_time(job->run_at),
                                    "end", json_time(until), "counts",
                                    json_counts(job->counts, STEP_STATE_COUNT), "parts", parts,
                                    "part_count", json_count(job->stage_count)));
}

static void add_jobs(struct progress *progress)
{
    const struct job_table *jobs = progress->scheduler->jobs;
    size_t shown = 0;
    list_each(job, &jobs->all, struct job, entry) {
        if (shown == min_u64(UNFINISHED_LIMIT, jobs->by_number.count - jobs->ended_count))
            break;
        if (list_is_empty(&job->ended_entry)) {
            add_job(progress, job);
            shown++;
        }
    }
    const struct job *job = list_last(&jobs->ended, struct job, ended_entry);
    for (size_t i = 0; job && i < ENDED_LIMIT; i++, shown++) {
        add_job(progress, job);
        job = list_previous(&jobs->ended, job, struct job, ended_entry);
    }
    progress->left_out += jobs->by_number.count - shown;
}

/* ---- Clients ---- */

/* NULL for a task whose client has left. */
static struct function_stats *group_of(const struct task *task)
{
    return task && task->function ? task->function->stats : NULL;
}

static void find_first_queued(const struct list *queues)
{
    list_each(queue, queues, struct queue, entry) {
        const struct task *task = queue_first(queue);
        if (group_of(task) && !group_of(task)->first_queued)
            group_of(task)->first_queued = task;
    }
}

static void survey_groups(struct scheduler *scheduler)
{
    list_each(account, &scheduler->monitor->clients, struct client_stats, entry) {
        vec_each(group, &account->functions) {
            (*group)->running = 0;
            (*group)->first_queued = NULL;
        }
    }
    find_first_queued(&scheduler->queues->shared);
    list_each(worker, &scheduler->workers->joined, struct worker, entry) {
        find_first_queued(&worker->queues);
        struct running_attempts running = running_on(worker);
        for (size_t i = 0; i < running.count; i++)
            if (group_of(running.items[i].attempt->task))
                group_of(running.items[i].attempt->task)->running++;
    }
}

struct counts {
    uint64_t of[STEP_STATE_COUNT];
};

static struct counts counts_of(const struct function_stats *group)
{
    struct counts counts;
    memcpy(counts.of, group->counts, sizeof counts.of);
    counts.of[STEP_RUNNING] = min_u64(group->running, counts.of[STEP_WAITING]);
    counts.of[STEP_WAITING] -= counts.of[STEP_RUNNING];
    return counts;
}

/* `client` is NULL if it has left. */
static void add_account(struct progress *progress, const struct client_stats *account,
                        const struct client *client)
{
    struct shortlist list = {0};
    struct counts total = {0};
    uint64_t until = account->opened_at;
    for (size_t i = 0; i < account->functions.count; i++) {
        const struct function_stats *group = account->functions.items[i];
        struct counts counts = counts_of(group);
        shortlist_offer(&list, i, counts.of);
        for (size_t state = 0; state < STEP_STATE_COUNT; state++)
            total.of[state] += counts.of[state];
        until = max_u64(until, group->counts[STEP_WAITING] ? progress->now : group->active_at);
    }

    json_t *parts = json_array();
    size_t places[PART_LIMIT], count = shortlist_finish(&list, places);
    for (size_t i = 0; i < count; i++) {
        const struct function_stats *group = account->functions.items[places[i]];
        struct counts counts = counts_of(group);
        json_array_append_new(parts, part_to_json(group->label->text, counts.of));
        const struct task *task = group->first_queued ? group->first_queued : group->newest;
        if (client && task && counts.of[STEP_WAITING] > 0)
            add_waiting(progress, client, counts.of[STEP_WAITING], task, NULL);
    }
    json_array_append_new(
        progress->jobs, json_pack("{so sb so so so so so so}", "client", json_count(account->id),
                                  "is_connected", client != NULL, "name", json_text(account->name),
                                  "start", json_date(progress->scheduler, account->opened_at),
                                  "end", json_date(progress->scheduler, until), "counts",
                                  json_counts(total.of, STEP_STATE_COUNT), "parts", parts,
                                  "part_count", json_count(account->functions.count)));
}

static void add_accounts(struct progress *progress)
{
    const struct monitor *monitor = progress->scheduler->monitor;
    survey_groups(progress->scheduler);
    size_t count = 0;
    list_each(account, &monitor->clients, struct client_stats, entry) {
        if (count++ < UNFINISHED_LIMIT)
            add_account(progress, account, client_by_id(progress->scheduler, account->id));
        else
            progress->left_out++;
    }
    list_each(account, &monitor->past_clients, struct client_stats, entry)
        add_account(progress, account, NULL);
}

void add_progress(json_t *overview, const struct viewer *viewer)
{
    struct progress progress = {viewer->scheduler, viewer->now, json_array(), json_array()};
    add_jobs(&progress);
    add_accounts(&progress);
    json_object_set_new(overview, "jobs", progress.jobs);
    json_object_set_new(overview, "jobs_left_out", json_count(progress.left_out));
    json_object_set_new(overview, "waiting", progress.waiting);
}
