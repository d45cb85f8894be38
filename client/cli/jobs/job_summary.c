/* The scheduler answers each of these requests with one `job_info` message for each job. */
#include "client/cli/jobs/job_summary.h"

#include "client/cli/base/control.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

#include <stdio.h>

/* In a `list_jobs` request, this id asks for every job. No job has it. */
enum {
    ALL_JOBS = 0
};

const char *job_summary_state_name(const struct job_summary *job)
{
    if (!job_summary_has_ended(job))
        return step_state_name(job->counts[STEP_RUNNING] > 0 ? STEP_RUNNING : STEP_WAITING);
    if (job_summary_has_succeeded(job))
        return step_state_name(STEP_SUCCEEDED);
    return step_state_name(job->counts[STEP_CANCELLED] > 0 ? STEP_CANCELLED : STEP_FAILED);
}

struct job_summary job_summary_from_message(const struct msg_job_info *info)
{
    struct job_summary job = {.id = info->job,
                              .submitted_at = info->submitted_at,
                              .run = info->run,
                              .elapsed = info->elapsed};
    snprintf(job.name, sizeof job.name, "%s", info->name);
    for (enum step_state state = 0; state < min_u64(info->counts.count, STEP_STATE_COUNT);
         state++) {
        job.counts[state] = info->counts.items[state];
        job.step_count += job.counts[state];
        if (step_state_has_ended(state))
            job.ended_count += job.counts[state];
    }
    return job;
}

/* A message handler whose context is a summary, which it overwrites. */
static bool store_summary(void *context, const struct message *message, struct error *err)
{
    struct job_summary *job = context;
    if (message->type != MSG_job_info)
        return message_unexpected(message, err);
    *job = job_summary_from_message(&message->job_info);
    return true;
}

/* A message handler whose context is a list of jobs. */
static bool append_summary(void *context, const struct message *message, struct error *err)
{
    job_list *jobs = context;
    if (message->type != MSG_job_info)
        return message_unexpected(message, err);
    if (!vec_push(jobs, job_summary_from_message(&message->job_info)))
        return fail_memory(err);
    return true;
}

bool job_summary_list(treadle_client *client, job_list *jobs, struct error *err)
{
    struct msg_list_jobs query = {.job = ALL_JOBS};
    return control_query(client, MSG_list_jobs, &query, &query.request, append_summary, jobs, err);
}

bool job_summary_refresh(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_list_jobs query = {.job = job->id};
    return control_query(client, MSG_list_jobs, &query, &query.request, store_summary, job, err);
}

/* The jobs come oldest first and each overwrites the summary, which leaves the newest there. */
static bool find_last(treadle_client *client, struct job_summary *job, struct error *err)
{
    job->id = ALL_JOBS;
    if (!job_summary_refresh(client, job, err))
        return false;
    if (job->id == ALL_JOBS)
        return fail(err, TREADLE_NOT_FOUND, "no job has been submitted");
    return true;
}

bool job_summary_find(treadle_client *client, const char *word, struct job_summary *job,
                      struct error *err)
{
    if (strcmp(word, "last") == 0)
        return find_last(client, job, err);
    if (!parse_count(word, &job->id, err) || job->id == ALL_JOBS)
        return fail(err, TREADLE_INVALID,
                    "'%.64s' is not a job's id, nor 'last'; 'treadle status' lists the jobs", word);
    return job_summary_refresh(client, job, err);
}

bool job_summary_cancel(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_cancel_job query = {.job = job->id};
    return control_query(client, MSG_cancel_job, &query, &query.request, store_summary, job, err);
}

bool job_summary_rerun(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_rerun_job query = {.job = job->id};
    return control_query(client, MSG_rerun_job, &query, &query.request, store_summary, job, err);
}
