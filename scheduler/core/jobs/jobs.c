/*
 * A job that has ended is kept, so that it can be looked at and rerun, until there are too many or
 * they take more than `history-limit`.
 */
#include "scheduler/core/jobs/jobs.h"

#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/jobs/job_spec.h"
#include "scheduler/core/jobs/stages.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/steps/endings.h"
#include "scheduler/core/steps/followers.h"

#include <assert.h>

/* So that listing them all stays quick. */
enum {
    ENDED_JOB_LIMIT = 10000
};

uint64_t jobs_next_number(const struct scheduler *scheduler)
{
    uint64_t number = scheduler->jobs->last_number + 1;
    while (peer_by_id(scheduler, job_client_id(number))) /* the ids of jobs' clients wrap round */
        number++;
    return number;
}

struct job *jobs_add(struct scheduler *scheduler, struct client *submitter, uint64_t number,
                     struct error *err)
{
    struct job_table *jobs = scheduler->jobs;
    assert(!job_by_number(scheduler, number));
    struct job *job = job_spec_read(scheduler, submitter, err);
    if (!job)
        return NULL;
    submitter->last_job = number;
    job->number = number;
    if (submitter->peer.id == job_client_id(number)) {
        job->client = submitter;
    } else {
        job->client = client_create(scheduler, job_client_id(number), job->name);
        function_copy_all(scheduler, submitter, job->client);
    }
    job->client->job = job;
    job->client->priority = job->priority;
    job->submitted_at = scheduler_date(scheduler);
    job->run_at = job->submitted_at;
    job->version = job_first_version(scheduler);

    list_push_back(&jobs->all, &job->entry);
    must(map_put(&jobs->by_number, number, job));
    jobs->last_number = max_u64(jobs->last_number, number);
    return job;
}

static void unlist_as_ended(struct job_table *jobs, struct job *job)
{
    if (list_is_empty(&job->ended_entry))
        return;
    assert(jobs->ended_count > 0 && jobs->ended_bytes >= job->size);
    list_remove(&job->ended_entry);
    jobs->ended_count--;
    jobs->ended_bytes -= job->size;
}

void jobs_begin_run(struct scheduler *scheduler, struct job *job)
{
    unlist_as_ended(scheduler->jobs, job);
    job->run++;
    if (job->run > 1) {
        job->run_at = scheduler_date(scheduler);
        job->is_cancelled = false;
        RECORD(scheduler, job_reran, .job = job->number, .date = job->run_at);
    }
    stages_begin(scheduler, job);
    end_job_if_done(scheduler, job);
}

void jobs_forget(struct scheduler *scheduler, struct job *job)
{
    unlist_as_ended(scheduler->jobs, job);
    membership_remove_family_of(scheduler, job->client); /* replay must find their `left` first */
    RECORD(scheduler, job_forgotten, .job = job->number);
    followers_detach(scheduler, job);
    list_remove(&job->entry);
    map_remove(&scheduler->jobs->by_number, job->number);
    job->client->job = NULL;
    membership_remove(scheduler, &job->client->peer);
    job_spec_free_job(scheduler, job);
}

void jobs_forget_all(struct scheduler *scheduler)
{
    list_each(job, &scheduler->jobs->all, struct job, entry)
        jobs_forget(scheduler, job);
}

/* The last job to end is kept whatever its size. */
static bool is_over_limits(const struct scheduler *scheduler)
{
    const struct job_table *jobs = scheduler->jobs;
    if (jobs->ended_count > ENDED_JOB_LIMIT)
        return true;
    return jobs->ended_count > 1 && jobs->ended_bytes > scheduler->options.history_limit;
}

void jobs_trim(struct scheduler *scheduler)
{
    while (is_over_limits(scheduler))
        jobs_forget(scheduler, list_first(&scheduler->jobs->ended, struct job, ended_entry));
}

void jobs_renew_versions(struct scheduler *scheduler)
{
    list_each(job, &scheduler->jobs->all, struct job, entry) {
        job->version = job_first_version(scheduler);
        for (size_t i = 0; i < job->step_count; i++)
            step_mark_changed(&job->steps[i]);
    }
}
