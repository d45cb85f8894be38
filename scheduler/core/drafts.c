/* A draft is read twice: to count its stages and steps, and to fill in their records. */
#include "scheduler/core/jobs.h"

struct reader {
    struct scheduler *scheduler;
    const struct client *client;
    struct job *job;
    struct span message; /* the one that is being read */
    uint64_t output_count;
};

struct msg_step step_message(struct scheduler *scheduler, const struct step *step)
{
    struct message message;
    struct span encoded = step->message;
    struct error err;
    must(message_decode(&scheduler->job_decoder, &encoded, &message, &err));
    return message.step;
}

struct step *step_making(const struct job *job, uint64_t output)
{
    size_t low = 0;
    for (size_t high = job->stage_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (job->stages[middle].first_output <= output)
            low = middle;
        else
            high = middle;
    }
    const struct stage *stage = &job->stages[low];
    return &stage->steps[(output - stage->first_output) / stage->submit.output_count];
}

static bool check_name(const char *name, struct error *err)
{
    return strlen(name) <= STEP_NAME_LIMIT ||
           fail(err, TREADLE_PROTOCOL, "a name in a job is too long");
}

/* The stages are read in order, so a repeat is among the last two dependents. */
static void depend(struct stage *stage, struct stage *earlier, bool is_for_data)
{
    for (size_t i = earlier->dependents.count;
         i-- > 0 && earlier->dependents.items[i].stage == stage;)
        if (earlier->dependents.items[i].is_for_data == is_for_data)
            return;
    must(vec_push(&stage->needs, (struct dependency){earlier, is_for_data}));
    must(vec_push(&earlier->dependents, (struct dependency){stage, is_for_data}));
}

static bool read_stage(struct reader *reader, const struct msg_stage *message, struct error *err)
{
    struct job *job = reader->job;
    struct stage *stage = &job->stages[job->stage_count++];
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
        if (message->after.items[i] >= job->stage_count - 1)
            return fail(err, TREADLE_PROTOCOL, "a stage comes after one that is not earlier");
        depend(stage, &job->stages[message->after.items[i]], false);
    }

    uint64_t id = id_for(reader->client->peer.id, local_part_of_id(message->function));
    const struct function *function = map_get(&reader->scheduler->functions, id);
    if (!function)
        return fail(err, TREADLE_PROTOCOL, "a stage's function has not been defined");
    return check_name(message->name, err) && submit_check_limits(&stage->submit, err) &&
           needs_check(reader->scheduler, message->needs, function->definition.message.needs_gpu,
                       err);
}

static bool read_step(struct reader *reader, const struct msg_step *message, struct error *err)
{
    struct job *job = reader->job;
    if (job->stage_count == 0)
        return fail(err, TREADLE_PROTOCOL, "a step has no stage");
    struct stage *stage = &job->stages[job->stage_count - 1];
    struct step *step = &job->steps[job->step_count++];
    *step = (struct step){stage, reader->message, must_copy_text(message->label)};
    list_push_back(&job->changes, &step->entry);
    job->counts[STEP_WAITING]++;
    stage->counts[STEP_WAITING]++;
    stage->step_count++;
    reader->output_count += stage->submit.output_count;
    if (reader->output_count > 1 << OUTPUT_BITS || message->inputs.count > INPUT_LIMIT ||
        stage->submit.args.size + message->args.size > ARGS_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "a step's inputs, outputs or arguments break a limit");

    for (size_t i = 0; i < message->inputs.count; i++) {
        if (message->inputs.items[i] >= stage->first_output)
            return fail(err, TREADLE_PROTOCOL, "a step's input is not an earlier stage's");
        depend(stage, step_making(job, message->inputs.items[i])->stage, true);
    }
    for (size_t i = 0; i < message->overwrites.count; i++) {
        if (message->overwrites.items[i] >= stage->first_output)
            return fail(err, TREADLE_PROTOCOL, "a step overwrites what no earlier stage has read");
        step_making(job, message->overwrites.items[i])->overwriter = step;
    }
    return check_name(message->label, err);
}

static bool read_next(struct reader *reader, struct span *rest, struct error *err)
{
    struct message message;
    reader->message = *rest;
    if (!message_decode(&reader->scheduler->job_decoder, rest, &message, err))
        return false;
    reader->message.size -= rest->size;
    if (message.type == MSG_stage)
        return read_stage(reader, &message.stage, err);
    if (message.type == MSG_step)
        return read_step(reader, &message.step, err);
    reader->job->follower = message.job_spec.follower;
    reader->job->following = (enum following)message.job_spec.following;
    free(reader->job->name);
    reader->job->name = must_copy_text(message.job_spec.name);
    return check_name(reader->job->name, err);
}

static bool count(void *context, const struct message *message, struct error *err)
{
    struct job *totals = context;
    totals->stage_count += message->type == MSG_stage;
    totals->step_count += message->type == MSG_step;
    return max_u64(totals->stage_count, totals->step_count) <= STEP_LIMIT ||
           fail(err, TREADLE_PROTOCOL, "a job has too many steps");
}

struct job *job_read(struct scheduler *scheduler, struct client *client, struct error *err)
{
    struct job totals = {0};
    if (!message_each(&scheduler->job_decoder, bytes_span(&client->draft), count, &totals, err))
        return NULL;
    struct job *job = NEW(struct job);
    job->definition = client->draft;
    client->draft = (struct bytes){0};
    job->name = must_copy_text("");
    job->stages = must_alloc(totals.stage_count * sizeof *job->stages);
    job->steps = must_alloc(totals.step_count * sizeof *job->steps);
    job->size = 2 * job->definition.size + totals.stage_count * sizeof *job->stages +
                totals.step_count * sizeof *job->steps;
    vec_each(code, &client->codes)
        job->size += (*code)->contents.size;
    list_init(&job->changes);

    struct reader reader = {scheduler, client, job};
    for (struct span rest = bytes_span(&job->definition); rest.size > 0;) {
        if (!read_next(&reader, &rest, err)) {
            job_free(scheduler, job);
            return NULL;
        }
    }
    return job;
}

void job_free(struct scheduler *scheduler, struct job *job)
{
    for (struct step *step = job->steps; step < job->steps + job->step_count; step++) {
        step_forget_log(scheduler, step);
        free(step->label);
        free(step->worker);
        free(step->cause);
    }
    for (struct stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
        list_remove(&stage->due_entry);
        vec_free(&stage->needs);
        vec_free(&stage->dependents);
        free(stage->name);
    }
    bytes_free(&job->definition);
    free(job->steps);
    free(job->stages);
    free(job->name);
    free(job);
}
