/*
 * A spec is read twice: once to count its stages and steps, and once to fill in their records. All
 * of it is checked here, so submitting a step later cannot fail.
 */
#include "scheduler/core/jobs/job_spec.h"

#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "proto/messages/streams.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/needs.h"
#include "scheduler/core/steps/step_log.h"
#include "scheduler/core/tasks/submit.h"

struct reader {
    struct scheduler *scheduler;
    const struct client *client;
    struct job *job;
    struct span message;   /* the encoded one that is being read */
    uint64_t output_count; /* of the steps so far */
};

bool job_spec_append(struct client *client, const struct message *message, struct error *err)
{
    if (message->type == MSG_job_spec)
        bytes_clear(&client->job_spec);
    must(message_encode(&client->job_spec, message->type, message_body(message)));
    if (client->job_spec.size > JOB_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a job is too large");
    return true;
}

/* ---- One message ---- */

static bool check_name(const char *name, struct error *err)
{
    if (strlen(name) > STEP_NAME_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a name in a job is too long");
    return true;
}

static bool read_header(struct job *job, const struct msg_job_spec *message, struct error *err)
{
    job->priority = (int32_t)message->priority;
    job->follower = message->follower;
    job->following = (enum following)message->following;
    free(job->name);
    job->name = must_copy_text(message->name);
    return check_name(job->name, err);
}

/* Stages are read in order, so `stage` can only be at the end of the earlier one's dependents. */
static bool has_dependency(const struct stage *stage, const struct stage *earlier,
                           enum dependency_kind kind)
{
    for (size_t i = earlier->dependents.count; i-- > 0;) {
        const struct dependency *dependent = &earlier->dependents.items[i];
        if (dependent->stage != stage)
            break;
        if (dependent->kind == kind)
            return true;
    }
    return false;
}

static void add_dependency(struct stage *stage, struct stage *earlier, enum dependency_kind kind)
{
    if (has_dependency(stage, earlier, kind))
        return;
    must(vec_push(&stage->prerequisites, (struct dependency){earlier, kind}));
    must(vec_push(&earlier->dependents, (struct dependency){stage, kind}));
}

static bool check_stage(const struct reader *reader, struct stage *stage, struct error *err)
{
    uint64_t id = id_for(reader->client->peer.id, local_part_of_id(stage->submit.function));
    const struct function *function = function_by_id(reader->scheduler, id);
    if (!function)
        return fail(err, TREADLE_PROTOCOL, "a stage's function has not been defined");
    if (!check_name(stage->name, err) || !submit_check_limits(&stage->submit, err))
        return false;

    struct needs needs = {0};
    bool ok = needs_read(&needs, stage->submit.needs, function->definition.message.needs_gpu, err);
    stage->ranks = needs.ranks;
    needs_free(&needs);
    return ok;
}

static bool read_stage(struct reader *reader, const struct msg_stage *message, struct error *err)
{
    struct job *job = reader->job;
    size_t index = job->stage_count++;
    struct stage *stage = &job->stages[index];
    *stage = (struct stage){
        .job = job,
        .name = must_copy_text(message->name),
        .submit = {.function = message->function,
                   .output_count = max_u64(message->output_count, 1),
                   .args = message->args,
                   .needs = message->needs,
                   .priority = message->priority,
                   .memory = message->memory,
                   .retries = message->retries,
                   .time_limit = message->time_limit,
                   .runs_once = message->runs_once},
        .steps = job->steps + job->step_count,
        .first_output = reader->output_count,
    };
    list_init(&stage->due_entry);

    for (size_t i = 0; i < message->after.count; i++) {
        if (message->after.items[i] >= index)
            return fail(err, TREADLE_PROTOCOL, "a stage comes after one that is not earlier");
        add_dependency(stage, &job->stages[message->after.items[i]], DEPENDENCY_ORDER);
    }
    return check_stage(reader, stage, err);
}

static bool link_step(struct step *step, const struct msg_step *message, struct error *err)
{
    struct stage *stage = step->stage;
    for (size_t i = 0; i < message->inputs.count; i++) {
        uint64_t output = message->inputs.items[i];
        if (output >= stage->first_output)
            return fail(err, TREADLE_PROTOCOL, "a step's input is not an earlier stage's");
        add_dependency(stage, step_of_output(stage->job, output)->stage, DEPENDENCY_DATA);
    }
    for (size_t i = 0; i < message->overwrites.count; i++) {
        uint64_t output = message->overwrites.items[i];
        if (output >= stage->first_output)
            return fail(err, TREADLE_PROTOCOL, "a step overwrites what no earlier stage has read");
        step_of_output(stage->job, output)->overwriter = step;
    }
    return true;
}

static bool read_step(struct reader *reader, const struct msg_step *message, struct error *err)
{
    struct job *job = reader->job;
    if (job->stage_count == 0)
        return fail(err, TREADLE_PROTOCOL, "a step has no stage");
    struct stage *stage = &job->stages[job->stage_count - 1];
    struct step *step = &job->steps[job->step_count++];
    *step = (struct step){.stage = stage,
                          .message = reader->message,
                          .label = must_copy_text(message->label),
                          .state = STEP_WAITING};
    list_push_back(&job->changes, &step->entry);
    job->counts[STEP_WAITING]++;
    stage->counts[STEP_WAITING]++;
    stage->step_count++;

    reader->output_count += stage->submit.output_count;
    if (reader->output_count > 1 << OUTPUT_BITS || message->inputs.count > INPUT_LIMIT ||
        stage->submit.args.size + message->args.size > ARGS_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a step's inputs, outputs or arguments break a limit");
    return link_step(step, message, err) && check_name(message->label, err);
}

static bool read_next(struct reader *reader, struct span *rest, struct error *err)
{
    struct message message;
    reader->message = *rest;
    if (!message_decode(&reader->scheduler->jobs->decoder, rest, &message, err))
        return false;
    reader->message.size -= rest->size;

    switch (message.type) {
    case MSG_job_spec:
        return read_header(reader->job, &message.job_spec, err);
    case MSG_stage:
        return read_stage(reader, &message.stage, err);
    case MSG_step:
        return read_step(reader, &message.step, err);
    default:
        return message_unexpected(&message, err);
    }
}

/* ---- The whole ---- */

struct totals {
    size_t stage_count, step_count;
};

static bool count_message(void *context, const struct message *message, struct error *err)
{
    struct totals *totals = context;
    if (message->type == MSG_stage)
        totals->stage_count++;
    if (message->type == MSG_step)
        totals->step_count++;
    if (totals->stage_count > STEP_LIMIT || totals->step_count > STEP_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a job has too many steps");
    return true;
}

static struct job *allocate_job(struct client *client, struct totals totals)
{
    struct job *job = NEW(struct job);
    job->spec = client->job_spec;
    client->job_spec = (struct bytes){0};
    job->name = must_copy_text("");
    list_init(&job->changes);
    list_init(&job->ended_entry);

    size_t stage_bytes = totals.stage_count * sizeof *job->stages;
    size_t step_bytes = totals.step_count * sizeof *job->steps;
    job->stages = must_alloc(stage_bytes);
    job->steps = must_alloc(step_bytes);
    /* The spec counts twice, to allow for the names and labels that are copied from it. */
    job->size = 2 * job->spec.size + stage_bytes + step_bytes;
    vec_each(code, &client->codes)
        job->size += (*code)->contents.size;
    return job;
}

static bool check_groups(const struct job *job, struct error *err)
{
    for (const struct stage *stage = job->stages; stage < job->stages + job->stage_count; stage++)
        if (stage->ranks > 0 && stage->step_count % stage->ranks != 0)
            return fail(err, TREADLE_PROTOCOL, "a stage's last group lacks some ranks");
    return true;
}

struct job *job_spec_read(struct scheduler *scheduler, struct client *client, struct error *err)
{
    struct totals totals = {0};
    if (!message_each(&scheduler->jobs->decoder, bytes_span(&client->job_spec), count_message,
                      &totals, err))
        return NULL;

    struct job *job = allocate_job(client, totals);
    struct reader reader = {.scheduler = scheduler, .client = client, .job = job};
    struct span rest = bytes_span(&job->spec);
    bool ok = true;
    while (ok && rest.size > 0)
        ok = read_next(&reader, &rest, err);
    if (ok && check_groups(job, err))
        return job;
    job_spec_free_job(scheduler, job);
    return NULL;
}

void job_spec_free_job(struct scheduler *scheduler, struct job *job)
{
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++) {
        step_log_forget(scheduler, step);
        free(step->label);
        free(step->worker);
        free(step->cause);
    }
    for (struct stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
        list_remove(&stage->due_entry);
        vec_free(&stage->prerequisites);
        vec_free(&stage->dependents);
        free(stage->name);
    }
    bytes_free(&job->spec);
    free(job->steps);
    free(job->stages);
    free(job->name);
    free(job);
}
