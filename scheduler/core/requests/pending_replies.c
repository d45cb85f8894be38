/* Each reply notes the number of the journal's entry that it waits for. */
#include "scheduler/core/requests/pending_replies.h"

#include "scheduler/core/jobs/jobs.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/requests/job_queries.h"

struct pending_reply {
    struct reply_to to;
    uint64_t journal_entry;
    uint64_t job; /* or 0 */
};

struct pending_replies {
    VEC(struct pending_reply) replies; /* oldest first */
};

struct pending_replies *pending_replies_create(void)
{
    return NEW(struct pending_replies);
}

void pending_replies_destroy(struct pending_replies *pending)
{
    vec_free(&pending->replies);
    free(pending);
}

size_t pending_replies_count(const struct scheduler *scheduler)
{
    return scheduler->pending_replies->replies.count;
}

void pending_replies_add_for_job(struct scheduler *scheduler, struct reply_to to, uint64_t job)
{
    if (scheduler->phase == PHASE_REPLAYING)
        return;
    struct pending_reply reply = {
        .to = to, .journal_entry = journal_log_hurry(scheduler), .job = job};
    must(vec_push(&scheduler->pending_replies->replies, reply));
}

void pending_replies_add(struct scheduler *scheduler, struct reply_to to)
{
    pending_replies_add_for_job(scheduler, to, 0);
}

static void send_reply(struct scheduler *scheduler, const struct pending_reply *reply)
{
    if (!reply->job) {
        reply_done(scheduler, reply->to);
        return;
    }
    struct job *job = job_for_request(scheduler, reply->to, reply->job);
    if (!job)
        return;
    if (job->run == 0)
        jobs_begin_run(scheduler, job);
    job_queries_describe(scheduler, reply->to, job);
}

static void send_refusal(struct scheduler *scheduler, const struct pending_reply *reply)
{
    const char *problem = scheduler->journal_log->problem;
    struct job *job = job_by_number(scheduler, reply->job);
    if (job && job->run == 0) {
        jobs_forget(scheduler, job);
        reply_error(scheduler, reply->to, TREADLE_SYSTEM, "the job is refused: %s", problem);
    } else {
        reply_error(scheduler, reply->to, TREADLE_SYSTEM,
                    "it is done, but a restart would undo it: %s", problem);
    }
}

void pending_replies_run(struct scheduler *scheduler)
{
    struct pending_replies *pending = scheduler->pending_replies;
    size_t kept = 0;
    vec_each(reply, &pending->replies) {
        if (journal_log_has_written(scheduler, reply->journal_entry))
            send_reply(scheduler, reply);
        else if (scheduler->journal_log->problem)
            send_refusal(scheduler, reply);
        else
            pending->replies.items[kept++] = *reply;
    }
    pending->replies.count = kept;
}
