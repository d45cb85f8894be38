/*
 * A client watches a job by asking for the steps that have changed since the last version that it
 * saw, so a question costs what has changed, and not the size of the job.
 */
#include "scheduler/core/requests/job_queries.h"

#include "common/text/text_stream.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/requests/explain.h"
#include "scheduler/core/steps/step_log.h"
#include "scheduler/core/tasks/demands.h"

#include <stdio.h>

/* A list of jobs ends at this size, which is well within one message. */
#define PAGE_BYTES (8 * MIB)

/* ---- Jobs ---- */

static void encode_job(struct bytes *out, const struct scheduler *scheduler, const struct job *job)
{
    uint64_t until = job_has_ended(job) ? job->ended_at : scheduler_date(scheduler);
    must(ENCODE(out, job_info, .job = job->number, .name = job->name,
                .counts = {job->counts, STEP_STATE_COUNT}, .submitted_at = job->submitted_at,
                .elapsed = until - min_u64(until, job->run_at), .run = job->run));
}

void job_queries_describe(struct scheduler *scheduler, struct reply_to to, const struct job *job)
{
    struct bytes out = {0};
    encode_job(&out, scheduler, job);
    reply_messages(scheduler, to, &out);
}

static void list_all_jobs(struct scheduler *scheduler, struct reply_to to)
{
    struct bytes out = {0};
    list_each(job, &scheduler->jobs->all, struct job, entry) {
        if (out.size >= PAGE_BYTES)
            break;
        encode_job(&out, scheduler, job);
    }
    reply_messages(scheduler, to, &out);
}

void job_queries_on_list_jobs(struct scheduler *scheduler, const struct client *client,
                              const struct msg_list_jobs *request)
{
    struct reply_to to = reply_to(client, request->request);
    if (request->job == 0) {
        list_all_jobs(scheduler, to);
        return;
    }
    const struct job *job = job_for_request(scheduler, to, request->job);
    if (job)
        job_queries_describe(scheduler, to, job);
}

bool job_queries_on_check_needs(struct scheduler *scheduler, const struct client *client,
                                const struct msg_check_needs *request, struct error *err)
{
    struct needs needs = {0};
    bool ok = needs_read(&needs, request->needs, request->needs_gpu, err);
    if (ok) {
        char lack[INLINE_LIMIT];
        FILE *out = text_open(lack, sizeof lack);
        demands_explain_lack(out, scheduler, &needs);
        fclose(out);
        reply_text(scheduler, reply_to(client, request->request), lack);
    }
    needs_free(&needs);
    return ok;
}

/* ---- Lists of steps ---- */

static void encode_step(struct bytes *out, const struct scheduler *scheduler,
                        const struct step *step)
{
    uint64_t duration = step->started_at ? scheduler->now - step->started_at : step->duration;
    must(ENCODE(out, step_info, .step = step_index(step), .version = step->version,
                .stage = step->stage->name, .label = step->label, .state = step->state,
                .worker = step->worker, .tries = step->tries, .duration = duration,
                .message = step_has_ended(step) ? step->cause : NULL, .log_size = step->log_size));
}

/* Returns the step with the lowest version above `version`, or NULL. */
static const struct step *first_changed_since(const struct job *job, uint64_t version)
{
    const struct step *first = NULL;
    const struct step *step = list_last(&job->changes, struct step, entry);
    while (step && step->version > version) {
        first = step;
        step = list_previous(&job->changes, step, struct step, entry);
    }
    return first;
}

void job_queries_on_list_steps(struct scheduler *scheduler, const struct client *client,
                               const struct msg_list_steps *request)
{
    struct reply_to to = reply_to(client, request->request);
    const struct job *job = job_for_request(scheduler, to, request->job);
    if (!job)
        return;

    struct bytes out = {0};
    encode_job(&out, scheduler, job);
    const struct step *step = first_changed_since(job, request->since);
    for (size_t count = 0; step && count < STEP_PAGE; count++) {
        encode_step(&out, scheduler, step);
        step = list_next(&job->changes, step, struct step, entry);
    }
    reply_messages(scheduler, to, &out);
}

/* ---- One step ---- */

/* Refuses the request, and returns NULL, if there is no such step. */
static const struct step *step_for_request(struct scheduler *scheduler, struct reply_to to,
                                           uint64_t number, uint64_t index)
{
    const struct job *job = job_for_request(scheduler, to, number);
    if (!job)
        return NULL;
    if (index >= job->step_count) {
        reply_error(scheduler, to, TREADLE_NOT_FOUND, "job %lu has only %zu steps", number,
                    job->step_count);
        return NULL;
    }
    return &job->steps[index];
}

static void explain_ended_step(FILE *out, const struct step *step)
{
    static const char *const outcomes[] = {[STEP_SUCCEEDED] = "succeeded",
                                           [STEP_FAILED] = "failed",
                                           [STEP_CANCELLED] = "was cancelled",
                                           [STEP_SKIPPED] = "was skipped"};
    fputs(outcomes[step->state], out);
    bool ran_to_its_end = step->state == STEP_SUCCEEDED || step->state == STEP_FAILED;
    if (step->worker && ran_to_its_end)
        fprintf(out, " on worker %s", step->worker);
    if (step->cause && step->state != STEP_CANCELLED)
        fprintf(out, ": %s", step->cause);
}

void job_queries_on_explain_step(struct scheduler *scheduler, const struct client *client,
                                 const struct msg_explain_step *request)
{
    struct reply_to to = reply_to(client, request->request);
    const struct step *step = step_for_request(scheduler, to, request->job, request->step);
    if (!step)
        return;

    char text[2 * INLINE_LIMIT];
    FILE *out = text_open(text, sizeof text);
    if (step_has_ended(step))
        explain_ended_step(out, step);
    else
        explain_step(out, scheduler, step);
    fclose(out);
    reply_text(scheduler, to, text);
}

void job_queries_on_read_log(struct scheduler *scheduler, const struct client *client,
                             const struct msg_read_log *request)
{
    struct reply_to to = reply_to(client, request->request);
    const struct step *step = step_for_request(scheduler, to, request->job, request->step);
    if (!step)
        return;

    struct span text = step_log_text(step);
    uint64_t first_kept = step->log_size - text.size;
    uint64_t offset = min_u64(max_u64(request->offset, first_kept), step->log_size);
    span_skip(&text, offset - first_kept);
    struct bytes out = {0};
    must(ENCODE(&out, log, .offset = offset, .text = text));
    reply_messages(scheduler, to, &out);
}
