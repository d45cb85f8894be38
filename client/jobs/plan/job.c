/* The memory that a job owns. */
#include "client/jobs/plan/job.h"

#include "common/base/must.h"

uint64_t job_add_function(struct job *job, struct msg_function message, struct span code)
{
    message.name = must_copy_text(message.name);
    message.import_path = must_copy_text(message.import_path ? message.import_path : "");
    struct job_function function = {.message = message, .code = code};
    must(vec_push(&job->functions, function));
    return job->functions.count - 1;
}

static void free_function(struct job_function *function)
{
    free((void *)function->message.name);
    free((void *)function->message.import_path);
    for (size_t i = 0; i < function->parameters.count; i++)
        free((void *)function->parameters.items[i]);
    free((void *)function->parameters.items);
}

static void free_stage(struct job_stage *stage)
{
    free((void *)stage->message.name);
    free((void *)stage->message.after.items);
    span_free(stage->message.args);
    span_free(stage->message.needs);
}

void job_destroy(struct job *job)
{
    if (!job)
        return;
    vec_each(code, &job->codes)
        span_free(*code);
    vec_each(function, &job->functions)
        free_function(function);
    vec_each(stage, &job->stages)
        free_stage(stage);
    vec_free(&job->codes);
    vec_free(&job->functions);
    vec_free(&job->stages);
    bytes_free(&job->context);
    bytes_free(&job->steps);
    free(job->name);
    free(job);
}
