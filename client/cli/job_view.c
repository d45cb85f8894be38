#include "client/cli/job_view.h"

#include "client/cli/cli.h"
#include "client/lib/client.h"
#include "common/base/must.h"
#include "common/text/spelling.h"

#include <inttypes.h>
#include <stdio.h>

/* A time-out here is the scheduler's fault, and must not look like the user's --timeout. */
static treadle_future *request_answer(treadle_client *client, enum message_type type, void *body,
                                      uint64_t *request, struct error *err)
{
    treadle_future *answer =
        client_ask(client, type, body, request, deadline_of(REQUEST_TIMEOUT_MS), err);
    if (!answer && err->status == TREADLE_TIMEOUT)
        err->status = TREADLE_UNREACHABLE;
    return answer;
}

bool ask_scheduler(treadle_client *client, enum message_type type, void *body, uint64_t *request,
                   message_handler *handle, void *context, struct error *err)
{
    treadle_future *answer = request_answer(client, type, body, request, err);
    if (!answer)
        return false;
    struct decoder decoder = {0};
    struct span messages = {answer->value, answer->size};
    bool ok = message_each(&decoder, messages, handle, context, err);
    decoder_free(&decoder);
    treadle_release(client, answer);
    return ok;
}

/* ---- Jobs ---- */

static bool take_summary(void *context, const struct message *message, struct error *err)
{
    if (message->type != MSG_job_info)
        return message_unexpected(message, err);
    const struct msg_job_info *info = &message->job_info;
    struct job_summary *job = context;
    *job = (struct job_summary){.id = info->job,
                                .submitted_at = info->submitted_at,
                                .elapsed = info->elapsed,
                                .run = info->run};
    snprintf(job->name, sizeof job->name, "%s", info->name);
    for (size_t state = 0; state < min_u64(info->counts.count, STEP_STATE_COUNT); state++) {
        job->counts[state] = info->counts.items[state];
        job->total += job->counts[state];
        job->ended += state >= STEP_SUCCEEDED ? job->counts[state] : 0;
    }
    return true;
}

static bool add_summary(void *context, const struct message *message, struct error *err)
{
    job_list *jobs = context;
    struct job_summary job;
    return take_summary(&job, message, err) && (vec_push(jobs, job) || fail_memory(err));
}

bool jobs_list(treadle_client *client, job_list *jobs, struct error *err)
{
    struct msg_list_jobs message = {};
    return ask_scheduler(client, MSG_list_jobs, &message, &message.request, add_summary, jobs, err);
}

bool job_refresh(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_list_jobs message = {.job = job->id};
    return ask_scheduler(client, MSG_list_jobs, &message, &message.request, take_summary, job, err);
}

bool job_find(treadle_client *client, const char *word, struct job_summary *job, struct error *err)
{
    job->id = 0; /* which asks for all of them, and so leaves the last */
    if (strcmp(word, "last") != 0 && (!parse_count(word, &job->id, err) || job->id == 0))
        return fail(err, TREADLE_INVALID,
                    "'%.64s' is not a job's id, nor 'last'; 'treadle status' lists the jobs", word);
    return job_refresh(client, job, err) &&
           (job->id != 0 || fail(err, TREADLE_NOT_FOUND, "no job has been submitted"));
}

bool job_cancel(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_cancel_job message = {.job = job->id};
    return ask_scheduler(client, MSG_cancel_job, &message, &message.request, take_summary, job,
                         err);
}

bool job_rerun(treadle_client *client, struct job_summary *job, struct error *err)
{
    struct msg_rerun_job message = {.job = job->id};
    return ask_scheduler(client, MSG_rerun_job, &message, &message.request, take_summary, job, err);
}

/* ---- Steps ---- */

struct page {
    struct job_view *view;
    step_observer *observe;
    void *context;
    size_t step_count;
};

static void set_text(char **field, const char *text)
{
    if (*field && strcmp(*field, text) == 0)
        return;
    free(*field);
    *field = must_copy_text(text);
}

static void update_step(struct step *step, const struct msg_step_info *info)
{
    if (!step->name) {
        must(asprintf(&step->name, *info->label ? "%s[%s]" : "%s%s", info->stage, info->label) >=
             0);
        step->stage_length = strlen(info->stage);
        step->index = info->step;
    }
    set_text(&step->worker, info->worker);
    set_text(&step->message, info->message);
    step->state = (enum step_state)info->state;
    step->tries = info->tries;
    step->duration = info->duration;
    step->log_size = info->log_size;
}

static bool take_change(void *context, const struct message *message, struct error *err)
{
    struct page *page = context;
    struct job_view *view = page->view;
    if (message->type != MSG_step_info)
        return take_summary(&view->summary, message, err);

    const struct msg_step_info *info = &message->step_info;
    if (info->step >= STEP_LIMIT || info->state >= STEP_STATE_COUNT)
        return message_unexpected(message, err);
    while (view->steps.count <= info->step)
        must(vec_push(&view->steps, (struct step){0}));
    struct step *step = &view->steps.items[info->step];
    enum step_state was = step->state;
    update_step(step, info);
    view->version = info->version;
    page->step_count++;
    return !page->observe || page->observe(page->context, step, was, err);
}

bool view_refresh(struct job_view *view, step_observer *observe, void *context, struct error *err)
{
    for (;;) {
        struct page page = {view, observe, context};
        struct msg_list_steps message = {.job = view->summary.id, .since = view->version};
        if (!ask_scheduler(view->client, MSG_list_steps, &message, &message.request, take_change,
                           &page, err))
            return false;
        if (page.step_count < STEP_PAGE)
            return true;
    }
}

void view_free(struct job_view *view)
{
    vec_each(step, &view->steps) {
        free(step->name);
        free(step->worker);
        free(step->message);
    }
    vec_free(&view->steps);
}

bool step_matches(const struct step *step, const char *task)
{
    return !task || strcmp(step->name, task) == 0 ||
           (strncmp(step->name, task, step->stage_length) == 0 && !task[step->stage_length]);
}

bool view_check_task(const struct job_view *view, const char *task, struct error *err)
{
    vec_each(step, &view->steps)
        if (step_matches(step, task))
            return true;

    bool has_label = strchr(task, '[');
    VEC(char *) names = {0};
    vec_each(step, &view->steps) {
        char *name = strndup(step->name, has_label ? strlen(step->name) : step->stage_length);
        must(name && vec_push(&names, name));
    }
    error_set(err, TREADLE_NOT_FOUND, "job %" PRIu64 " has no task '%.300s'; the nearest is '%s'",
              view->summary.id, task,
              nearest_name(task, (const char *const *)names.items, names.count));
    vec_each(name, &names)
        free(*name);
    vec_free(&names);
    return false;
}

char *view_explain(const struct job_view *view, const struct step *step, struct error *err)
{
    struct msg_explain_step message = {.job = view->summary.id, .step = step->index};
    treadle_future *answer =
        request_answer(view->client, MSG_explain_step, &message, &message.request, err);
    if (!answer)
        return NULL;
    char *sentence = strndup(answer->value ? answer->value : "", answer->size);
    must(sentence != NULL);
    treadle_release(view->client, answer);
    return sentence;
}

struct excerpt {
    uint64_t *offset;
    struct bytes *text;
};

static bool take_log(void *context, const struct message *message, struct error *err)
{
    struct excerpt *excerpt = context;
    if (message->type != MSG_log)
        return message_unexpected(message, err);
    *excerpt->offset = message->log.offset;
    must(bytes_append(excerpt->text, message->log.text.data, message->log.text.size));
    return true;
}

bool view_read_log(const struct job_view *view, const struct step *step, uint64_t *offset,
                   struct bytes *text, struct error *err)
{
    struct msg_read_log message = {.job = view->summary.id, .step = step->index, .offset = *offset};
    struct excerpt excerpt = {offset, text};
    return ask_scheduler(view->client, MSG_read_log, &message, &message.request, take_log, &excerpt,
                         err);
}
