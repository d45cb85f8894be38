/*
 * The scheduler gives each change to a step a rising version. A refresh asks only for the steps
 * whose version is above the last that the view has received, so it is cheap even for a large job.
 */
#include "client/cli/jobs/job_view.h"

#include "client/cli/base/control.h"
#include "client/lib/base/future.h"
#include "common/base/must.h"
#include "common/text/spelling.h"
#include "proto/messages/step_state.h"

#include <inttypes.h>

/* ---- Keeping up to date ---- */

/* The context for reading one answer to `list_steps`. */
struct page_reader {
    struct job_view *view;
    step_observer *observe; /* or NULL */
    void *observer_context;
    size_t step_count; /* in the page so far */
};

static bool apply_step_info(struct page_reader *reader, const struct msg_step_info *info,
                            struct error *err)
{
    struct job_view *view = reader->view;
    while (view->steps.count <= info->step)
        must(vec_push(&view->steps, (struct step_view){0}));
    struct step_view *step = &view->steps.items[info->step];
    enum step_state old_state = step->state;
    step_view_update(step, info);
    view->version = info->version;
    reader->step_count++;
    if (!reader->observe)
        return true;
    return reader->observe(reader->observer_context, step, old_state, err);
}

static bool on_page_message(void *context, const struct message *message, struct error *err)
{
    struct page_reader *reader = context;
    if (message->type == MSG_job_info) {
        reader->view->summary = job_summary_from_message(&message->job_info);
        return true;
    }
    if (message->type != MSG_step_info)
        return message_unexpected(message, err);
    const struct msg_step_info *info = &message->step_info;
    if (info->step >= STEP_LIMIT || info->state >= STEP_STATE_COUNT)
        return message_unexpected(message, err);
    return apply_step_info(reader, info, err);
}

bool job_view_refresh(struct job_view *view, step_observer *observe, void *context,
                      struct error *err)
{
    for (;;) {
        struct page_reader reader = {.view = view, .observe = observe, .observer_context = context};
        struct msg_list_steps query = {.job = view->summary.id, .since = view->version};
        if (!control_query(view->client, MSG_list_steps, &query, &query.request, on_page_message,
                           &reader, err))
            return false;
        if (reader.step_count < STEP_PAGE)
            return true;
    }
}

void job_view_age_running_steps(struct job_view *view, uint64_t elapsed)
{
    vec_each(step, &view->steps)
        if (step->state == STEP_RUNNING)
            step->duration += elapsed;
}

/* ---- Opening and freeing ---- */

static bool check_task_exists(const struct job_view *view, const char *task, struct error *err)
{
    vec_each(step, &view->steps)
        if (step_view_matches(step, task))
            return true;

    /* A name with a label was meant for a step, and a name without one for a stage. */
    bool has_label = strchr(task, '[') != NULL;
    VEC(char *) names = {0};
    vec_each(step, &view->steps) {
        size_t length = has_label ? strlen(step->name) : step->stage_length;
        must(vec_push(&names, must_format("%.*s", (int)length, step->name)));
    }
    const char *nearest = nearest_name(task, (const char *const *)names.items, names.count);
    error_set(err, TREADLE_NOT_FOUND, "job %" PRIu64 " has no task '%.300s'; the nearest is '%s'",
              view->summary.id, task, nearest);
    vec_each(name, &names)
        free(*name);
    vec_free(&names);
    return false;
}

bool job_view_open(struct job_view *view, treadle_client *client, const char *word,
                   const char *task, struct error *err)
{
    *view = (struct job_view){.client = client};
    if (!job_summary_find(client, word, &view->summary, err) ||
        !job_view_refresh(view, NULL, NULL, err))
        return false;
    return task ? check_task_exists(view, task, err) : true;
}

void job_view_free(struct job_view *view)
{
    vec_each(step, &view->steps)
        step_view_free(step);
    vec_free(&view->steps);
}

/* ---- Queries about one step ---- */

char *job_view_explain(const struct job_view *view, const struct step_view *step, struct error *err)
{
    struct msg_explain_step query = {.job = view->summary.id, .step = step->index};
    treadle_future *answer =
        control_request(view->client, MSG_explain_step, &query, &query.request, err);
    if (!answer)
        return NULL;
    struct span text = future_inline_value(answer);
    char *sentence = strndup(text.size > 0 ? text.data : "", text.size);
    must(sentence != NULL);
    treadle_release(view->client, answer);
    return sentence;
}

static bool on_log_message(void *context, const struct message *message, struct error *err)
{
    struct log_excerpt *excerpt = context;
    if (message->type != MSG_log)
        return message_unexpected(message, err);
    const struct msg_log *log = &message->log;
    excerpt->offset = log->offset;
    must(bytes_append(&excerpt->text, log->text.data, log->text.size));
    return true;
}

bool job_view_read_log(const struct job_view *view, const struct step_view *step, uint64_t offset,
                       struct log_excerpt *excerpt, struct error *err)
{
    *excerpt = (struct log_excerpt){.offset = offset};
    struct msg_read_log query = {.job = view->summary.id, .step = step->index, .offset = offset};
    return control_query(view->client, MSG_read_log, &query, &query.request, on_log_message,
                         excerpt, err);
}
