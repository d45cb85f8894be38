/* These messages are not replayed. The journal records what came of each, with its date. */
#include "scheduler/core/requests/job_requests.h"

#include "proto/messages/step_state.h"
#include "scheduler/core/jobs/jobs.h"
#include "scheduler/core/jobs/stages.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/requests/pending_replies.h"

/* A client that has no spec is asking again, because a restart has lost the first reply. */
bool job_requests_on_start_job(struct scheduler *scheduler, struct client *client,
                               const struct msg_start_job *request, struct error *err)
{
    if (client->job_spec.size > 0) {
        uint64_t number = jobs_next_number(scheduler);
        if (!jobs_add(scheduler, client, number, err))
            return false;
        RECORD(scheduler, job_began, .job = number, .date = scheduler_date(scheduler),
               .client = client->peer.id);
    }
    if (!client->last_job)
        return fail(err, TREADLE_PROTOCOL, "there is no job spec to start");
    pending_replies_add_for_job(scheduler, reply_to(client, request->request), client->last_job);
    return true;
}

void job_requests_on_cancel_job(struct scheduler *scheduler, const struct client *client,
                                const struct msg_cancel_job *request)
{
    struct reply_to to = reply_to(client, request->request);
    struct job *job = job_for_request(scheduler, to, request->job);
    if (!job)
        return;
    stages_cancel(scheduler, job);
    pending_replies_add_for_job(scheduler, to, job->number);
}

void job_requests_on_rerun_job(struct scheduler *scheduler, const struct client *client,
                               const struct msg_rerun_job *request)
{
    struct reply_to to = reply_to(client, request->request);
    struct job *job = job_for_request(scheduler, to, request->job);
    if (!job)
        return;

    const char *problem = scheduler->journal_log->problem;
    if (!job_has_ended(job)) {
        reply_error(scheduler, to, TREADLE_INVALID, "job %lu has not ended yet", job->number);
    } else if (job->run == RUN_LIMIT) {
        reply_error(scheduler, to, TREADLE_INVALID, "job %lu has been rerun too often",
                    job->number);
    } else if (problem) {
        reply_error(scheduler, to, TREADLE_SYSTEM, "the rerun is refused: %s", problem);
    } else {
        if (job->counts[STEP_SUCCEEDED] < job->step_count)
            jobs_begin_run(scheduler, job);
        pending_replies_add_for_job(scheduler, to, job->number);
    }
}
