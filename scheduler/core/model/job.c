/* Finds jobs and their steps, and keeps the counts of steps in each state. */
#include "scheduler/core/model/job.h"

#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"

#include <assert.h>
#include <stdio.h>

/* A version has a counter in these low bits, and the scheduler's incarnation above them. */
enum {
    VERSION_BITS = 40
};

struct job_table *job_table_create(void)
{
    struct job_table *jobs = NEW(struct job_table);
    list_init(&jobs->all);
    list_init(&jobs->ended);
    list_init(&jobs->logs);
    list_init(&jobs->due_stages);
    return jobs;
}

void job_table_destroy(struct job_table *jobs)
{
    assert(jobs->by_number.count == 0 && jobs->ended_bytes == 0 && jobs->log_bytes == 0);
    map_free(&jobs->by_number);
    decoder_free(&jobs->decoder);
    free(jobs);
}

/* ---- Jobs ---- */

struct job *job_for_request(struct scheduler *scheduler, struct reply_to to, uint64_t number)
{
    struct job *job = job_by_number(scheduler, number);
    if (job)
        return job;
    if (number > 0 && number <= scheduler->jobs->last_number)
        reply_error(scheduler, to, TREADLE_NOT_FOUND, "job %lu is no longer kept", number);
    else
        reply_error(scheduler, to, TREADLE_NOT_FOUND, "there is no job %lu", number);
    return NULL;
}

uint64_t job_first_version(const struct scheduler *scheduler)
{
    return scheduler->identity.incarnation << VERSION_BITS;
}

/* ---- Steps ---- */

struct step_name step_name(const struct step *step)
{
    struct step_name name;
    if (*step->label)
        snprintf(name.text, sizeof name.text, "%s[%s]", step->stage->name, step->label);
    else
        snprintf(name.text, sizeof name.text, "%s", step->stage->name);
    return name;
}

/* Outputs are numbered through the job in order, so a binary search finds the stage. */
struct step *step_of_output(const struct job *job, uint64_t output)
{
    size_t low = 0, high = job->stage_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (job->stages[middle].first_output <= output)
            low = middle;
        else
            high = middle;
    }
    const struct stage *stage = &job->stages[low];
    return &stage->steps[(output - stage->first_output) / stage->submit.output_count];
}

static uint64_t output_count_of(const struct job *job)
{
    if (job->stage_count == 0)
        return 0;
    const struct stage *last = &job->stages[job->stage_count - 1];
    return last->first_output + last->step_count * last->submit.output_count;
}

struct step *step_of_buffer_id(const struct job *job, uint64_t id)
{
    uint64_t output = id % (1 << OUTPUT_BITS);
    return output < output_count_of(job) ? step_of_output(job, output) : NULL;
}

struct step *step_of_task_id(const struct client *client, uint64_t id)
{
    const struct job *job = client ? client->job : NULL;
    uint64_t run = local_part_of_id(id) >> OUTPUT_BITS;
    return job && run == job->run ? step_of_buffer_id(job, id) : NULL;
}

struct step *step_of_attempt(const struct scheduler *scheduler, const struct attempt *attempt)
{
    const struct client *owner = client_by_id(scheduler, owner_of_id(attempt->first_output));
    return step_of_task_id(owner, attempt->first_output);
}

struct msg_step step_decode(struct scheduler *scheduler, const struct step *step)
{
    struct span encoded = step->message;
    struct message message;
    struct error err;
    must(message_decode(&scheduler->jobs->decoder, &encoded, &message, &err));
    assert(message.type == MSG_step);
    return message.step;
}

void step_set_state(struct step *step, enum step_state state)
{
    struct stage *stage = step->stage;
    assert(stage->counts[step->state] > 0 && stage->job->counts[step->state] > 0);
    stage->counts[step->state]--;
    stage->job->counts[step->state]--;
    step->state = state;
    stage->counts[state]++;
    stage->job->counts[state]++;
    step_mark_changed(step);
}

void step_mark_changed(struct step *step)
{
    struct job *job = step->stage->job;
    step->version = ++job->version;
    list_move_back(&job->changes, &step->entry);
}

static void replace_text(char **text, const char *replacement)
{
    if (*text && replacement && strcmp(*text, replacement) == 0)
        return;
    free(*text);
    *text = replacement ? must_copy_text(replacement) : NULL;
}

void step_set_worker(struct step *step, const char *name)
{
    replace_text(&step->worker, name);
}

void step_set_cause(struct step *step, const char *cause)
{
    replace_text(&step->cause, cause);
}

void step_stop_clock(const struct scheduler *scheduler, struct step *step)
{
    if (step->started_at)
        step->duration = scheduler->now - step->started_at;
    step->started_at = 0;
}
