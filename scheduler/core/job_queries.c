#include "scheduler/core/jobs.h"

/* An answer stays well within one message. */
#define PAGE_BYTES (8 * MIB)

struct job *job_asked_for(struct scheduler *scheduler, struct asker asker, uint64_t number)
{
    struct job *job = map_get(&scheduler->history.jobs, number);
    if (!job && number > 0 && number <= scheduler->history.last_job)
        refuse(scheduler, asker, TREADLE_NOT_FOUND, "job %lu is no longer kept", number);
    else if (!job)
        refuse(scheduler, asker, TREADLE_NOT_FOUND, "there is no job %lu", number);
    return job;
}

static void answer_and_free(struct scheduler *scheduler, struct asker asker, struct bytes *messages)
{
    answer(scheduler, asker, bytes_span(messages));
    bytes_free(messages);
}

/* ---- Listing ---- */

static void describe_job(struct bytes *out, const struct scheduler *scheduler,
                         const struct job *job)
{
    uint64_t until = job_has_ended(job) ? job->ended_at : date_of(scheduler);
    must(ENCODE(out, job_info, .job = job->number, .name = job->name,
                .counts = {job->counts, STEP_STATE_COUNT}, .submitted_at = job->submitted_at,
                .elapsed = until - min_u64(until, job->run_at), .run = job->run));
}

static void describe_step(struct bytes *out, const struct scheduler *scheduler,
                          const struct step *step)
{
    must(ENCODE(out, step_info, .step = step - step->stage->job->steps, .version = step->version,
                .stage = step->stage->name, .label = step->label, .state = step->state,
                .worker = step->worker, .tries = step->tries,
                .duration = step->started_at ? scheduler->now - step->started_at : step->duration,
                .message = step_has_ended(step) ? step->cause : NULL, .log_size = step->log_size));
}

void job_answer(struct scheduler *scheduler, struct asker asker, const struct job *job)
{
    struct bytes out = {0};
    describe_job(&out, scheduler, job);
    answer_and_free(scheduler, asker, &out);
}

static void list_jobs(struct scheduler *scheduler, struct asker asker)
{
    struct bytes out = {0};
    const struct list *all = &scheduler->history.all;
    for (const struct job *job = list_first(all, struct job, entry); job && out.size < PAGE_BYTES;
         job = list_next(all, job, struct job, entry))
        describe_job(&out, scheduler, job);
    answer_and_free(scheduler, asker, &out);
}

static void list_steps(struct scheduler *scheduler, struct asker asker, const struct job *job,
                       uint64_t since)
{
    const struct step *step = NULL;
    for (const struct step *newer = list_last(&job->changes, struct step, entry);
         newer && newer->version > since;
         newer = list_previous(&job->changes, newer, struct step, entry))
        step = newer;

    struct bytes out = {0};
    describe_job(&out, scheduler, job);
    for (size_t count = 0; step && count < STEP_PAGE; count++) {
        describe_step(&out, scheduler, step);
        step = list_next(&job->changes, step, struct step, entry);
    }
    answer_and_free(scheduler, asker, &out);
}

/* ---- One step ---- */

static const struct step *first_unfinished(const struct stage *stage)
{
    const struct step *step = stage->steps + stage->first_unfinished;
    while (step_has_ended(step))
        step++;
    return step;
}

/* A step that this unfinished one waits for, or NULL if it waits only for workers. */
static const struct step *awaited_by(const struct step *step)
{
    const struct task *task = step->task;
    for (uint32_t i = 0; task && i < task->input_count; i++) {
        const struct buffer *input = task->inputs[i].buffer;
        const struct step *maker =
            step_making(step->stage->job, buffer_id(input) % (1 << OUTPUT_BITS));
        if (input->state == BUFFER_PENDING && !step_has_ended(maker))
            return maker;
    }
    vec_each(need, &step->stage->needs)
        if (!task && is_blocking(need))
            return first_unfinished(need->stage);
    return NULL;
}

void explain_unfinished(FILE *out, const struct scheduler *scheduler, const struct step *step)
{
    const struct step *next = awaited_by(step);
    const struct step *cause = step;
    for (const struct step *further = next; further; further = awaited_by(cause))
        cause = further;
    if (next)
        fprintf(out, "waits for %s", step_name(next).text);
    if (next && next != cause)
        fprintf(out, "; upstream, %s ", step_name(cause).text);
    else if (next)
        fprintf(out, ", which ");
    if (cause->task)
        explain_progress(out, scheduler, cause->task);
    else
        fprintf(out, "is about to be submitted");
}

static void explain_step(struct scheduler *scheduler, struct asker asker, const struct step *step)
{
    static const char *const fates[] = {[STEP_SUCCEEDED] = "succeeded",
                                        [STEP_FAILED] = "failed",
                                        [STEP_CANCELLED] = "was cancelled",
                                        [STEP_SKIPPED] = "was skipped"};
    char text[2 * INLINE_LIMIT];
    FILE *out = text_open(text, sizeof text);
    if (!step_has_ended(step)) {
        explain_unfinished(out, scheduler, step);
    } else {
        fputs(fates[step->state], out);
        if (step->worker && step->state <= STEP_FAILED)
            fprintf(out, " on worker %s", step->worker);
        if (step->cause && step->state != STEP_CANCELLED)
            fprintf(out, ": %s", step->cause);
    }
    fclose(out);
    answer(scheduler, asker, (struct span){text, strlen(text)});
}

static void read_log(struct scheduler *scheduler, struct asker asker, const struct step *step,
                     uint64_t offset)
{
    struct span text = step->log ? bytes_span(&step->log->text) : (struct span){"", 0};
    uint64_t first_kept = step->log_size - text.size;
    offset = min_u64(max_u64(offset, first_kept), step->log_size);
    span_skip(&text, offset - first_kept);
    struct bytes out = {0};
    must(ENCODE(&out, log, .offset = offset, .text = text));
    answer_and_free(scheduler, asker, &out);
}

bool job_on_query(struct scheduler *scheduler, struct client *client, const struct message *message,
                  struct error *err)
{
    enum message_type type = message->type;
    if (type != MSG_list_jobs && type != MSG_list_steps && type != MSG_explain_step &&
        type != MSG_read_log)
        return message_unexpected(message, err);

    /* They all start alike. */
    struct asker asker = {client->peer.id, message->list_jobs.request};
    if (type == MSG_list_jobs && message->list_jobs.job == 0) {
        list_jobs(scheduler, asker);
        return true;
    }
    const struct job *job = job_asked_for(scheduler, asker, message->list_jobs.job);
    if (!job)
        return true;
    if (type == MSG_list_jobs)
        job_answer(scheduler, asker, job);
    else if (type == MSG_list_steps)
        list_steps(scheduler, asker, job, message->list_steps.since);
    else if (message->explain_step.step >= job->step_count)
        refuse(scheduler, asker, TREADLE_NOT_FOUND, "job %lu has only %zu steps", job->number,
               job->step_count);
    else if (type == MSG_explain_step)
        explain_step(scheduler, asker, &job->steps[message->explain_step.step]);
    else
        read_log(scheduler, asker, &job->steps[message->read_log.step], message->read_log.offset);
    return true;
}
