/* The scheduler is asked, so that the answer comes from the code that places tasks. */
#include "client/cli/jobs/job_check.h"

#include "client/cli/base/control.h"
#include "client/lib/base/future.h"

static struct msg_check_needs query_for(const struct job *job, const struct job_stage *stage)
{
    const struct job_function *function = &job->functions.items[stage->message.function];
    return (struct msg_check_needs){.needs = stage->message.needs,
                                    .needs_gpu = function->message.needs_gpu};
}

static bool check_stage(treadle_client *client, const struct job *job,
                        const struct job_stage *stage, struct error *err)
{
    struct msg_check_needs query = query_for(job, stage);
    treadle_future *answer = control_request(client, MSG_check_needs, &query, &query.request, err);
    if (!answer)
        return false;
    struct span lack = future_inline_value(answer);
    bool is_runnable = lack.size == 0;
    if (!is_runnable)
        error_set(err, TREADLE_INVALID, "this cluster can never run '%s', which %.*s",
                  stage->message.name, (int)lack.size, (const char *)lack.data);
    treadle_release(client, answer);
    return is_runnable;
}

static bool have_same_needs(const struct job *job, const struct job_stage *one,
                            const struct job_stage *other)
{
    struct msg_check_needs first = query_for(job, one), second = query_for(job, other);
    return first.needs_gpu == second.needs_gpu && span_equal(first.needs, second.needs);
}

bool job_check_all(treadle_client *client, const struct job *job, struct error *err)
{
    /* A job may have a million stages, and then most are like the one before. */
    vec_each(stage, &job->stages) {
        bool is_repeat = stage != job->stages.items && have_same_needs(job, stage, stage - 1);
        if (!is_repeat && !check_stage(client, job, stage, err))
            return false;
    }
    return true;
}

bool job_check_step(treadle_client *client, const struct job *job, const struct step_view *step,
                    struct error *err)
{
    vec_each(stage, &job->stages)
        if (step_view_matches(step, stage->message.name))
            return check_stage(client, job, stage, err);
    return true;
}
