/* Scripts rely on these keys. Times are given in seconds. */
#include "client/cli/jobs/job_json.h"

#include "common/text/safe_text.h"
#include "common/text/units.h"
#include "proto/messages/step_state.h"

json_t *job_json_of_summary(const struct job_summary *job)
{
    json_t *counts = json_object();
    for (enum step_state state = 0; state < STEP_STATE_COUNT; state++)
        json_object_set_new(counts, step_state_name(state), json_count(job->counts[state]));

    json_t *object = json_object();
    json_object_set_new(object, "id", json_count(job->id));
    json_object_set_new(object, "name", json_text(job->name));
    json_object_set_new(object, "state", json_string(job_summary_state_name(job)));
    json_object_set_new(object, "task_count", json_count(job->step_count));
    json_object_set_new(object, "counts", counts);
    json_object_set_new(object, "run", json_count(job->run));
    json_object_set_new(object, "submitted_at", json_real(in_seconds(job->submitted_at)));
    json_object_set_new(object, "seconds", json_real(in_seconds(job->elapsed)));
    return object;
}

json_t *job_json_of_step(const struct step_view *step)
{
    json_t *object = json_object();
    json_object_set_new(object, "name", json_text(step->name));
    json_object_set_new(object, "state", json_string(step_state_name(step->state)));
    json_object_set_new(object, "worker", json_text(step->worker));
    json_object_set_new(object, "tries", json_count(step->tries));
    json_object_set_new(object, "seconds", json_real(in_seconds(step->duration)));
    json_object_set_new(object, "message", json_text(step->message));
    return object;
}

json_t *job_json_of_view(const struct job_view *view, const char *task)
{
    json_t *tasks = json_array();
    vec_each(step, &view->steps)
        if (step_view_matches(step, task))
            json_array_append_new(tasks, job_json_of_step(step));
    json_t *object = job_json_of_summary(&view->summary);
    json_object_set_new(object, "tasks", tasks);
    return object;
}
