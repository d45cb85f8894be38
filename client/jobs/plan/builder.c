/* Makes the messages of stages from their tasks' options, and counts what the job has so far. */
#include "client/jobs/plan/builder.h"

#include "client/jobs/parse/task_needs.h"
#include "common/base/must.h"
#include "common/text/units.h"
#include "proto/codec/definition.h"

enum {
    /* These are for all of a job's steps together. */
    JOB_INPUT_LIMIT = 10000000,
    JOB_OUTPUT_LIMIT = 4000000,

    /* A step's arguments leave room for what the scheduler adds to those of a command. */
    STEP_ARGS_LIMIT = ARGS_LIMIT - (16 << 10),

    STAGE_OVERHEAD = 128,  /* the most bytes that a stage takes, beyond its name and lists */
    STAGE_NUMBER_SIZE = 5, /* the most bytes that an item of its `after` takes */
    OUTPUTS_PER_LOAD = 2,
};

void builder_init(struct builder *builder, const struct reader *reader,
                  const struct task_list *tasks, struct job *job)
{
    *builder = (struct builder){.reader = reader, .tasks = tasks, .job = job};
    builder->plans = must_alloc(tasks->all.count * sizeof *builder->plans);
    vec_each(task, &tasks->all)
        builder_plan_of(builder, task)->task = task;
}

void builder_free(struct builder *builder)
{
    free(builder->plans);
    text_index_free(&builder->shared_functions);
}

struct task_plan *builder_plan_of(const struct builder *builder, const struct job_task *task)
{
    return &builder->plans[task->position];
}

/* ---- Functions ---- */

uint64_t builder_share_function(struct builder *builder, struct msg_function message)
{
    uint64_t position;
    if (!text_index_find(&builder->shared_functions, message.name, &position)) {
        position = job_add_function(builder->job, message, bytes_span(&builder->job->context));
        text_index_add(&builder->shared_functions, message.name, position);
    }
    return position;
}

bool builder_add_code(struct builder *builder, const struct yaml_node *node, struct bytes code)
{
    must(vec_push(&builder->job->codes, bytes_span(&code)));
    builder->size_without_steps += code.size;
    if (builder->size_without_steps > JOB_LIMIT)
        return reader_fail(builder->reader, node, "this takes the job past the limit of %s",
                           format_size(JOB_LIMIT).text);
    return true;
}

/* ---- A stage's options ---- */

/* Reads the options that a task's file stages have too: needs, priority and retries. */
static bool read_common_options(struct builder *builder, const struct job_task *task,
                                struct msg_stage *stage)
{
    const struct reader *reader = builder->reader;
    bool has_only_cuda = builder->job->functions.items[stage->function].message.needs_gpu;
    struct bytes needs = {0};
    if (!task_needs_encode(reader, task, has_only_cuda, &needs))
        return false;
    stage->needs = must_copy(bytes_span(&needs));
    builder->size_without_steps += needs.size;
    bytes_free(&needs);

    int32_t priority = 0;
    if (!reader_priority(reader, task->values[KEY_PRIORITY], &priority))
        return false;
    stage->priority = (uint32_t)priority;
    return reader_count(reader, task->values[KEY_RETRIES], 0, RETRY_LIMIT, &stage->retries);
}

static bool read_main_options(const struct reader *reader, const struct job_task *task,
                              struct msg_stage *stage)
{
    if (!reader_duration(reader, task->values[KEY_TIMEOUT], &stage->time_limit))
        return false;
    if (stage->time_limit == NEVER)
        stage->time_limit = 0; /* which is how the message says that there is no limit */
    if (!reader_flag(reader, task->values[KEY_RUNS_ONCE], &stage->runs_once))
        return false;
    return reader_size(reader, task->values[KEY_MEMORY], &stage->memory);
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t left_number = *(const uint64_t *)left;
    uint64_t right_number = *(const uint64_t *)right;
    if (left_number == right_number)
        return 0;
    return left_number < right_number ? -1 : 1;
}

/* Sorts numbers and removes repeats. Returns how many are left. */
static size_t sort_unique(uint64_t *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    size_t unique_count = 0;
    for (size_t i = 0; i < count; i++)
        if (unique_count == 0 || numbers[i] != numbers[unique_count - 1])
            numbers[unique_count++] = numbers[i];
    return unique_count;
}

/*
 * The stages that a task's `after` makes it wait for, in memory that the caller owns. Waiting for a
 * task includes waiting until its outputs have been saved.
 */
static struct numbers list_stages_before(const struct builder *builder, const struct job_task *task)
{
    struct node_list names = reader_items(&task->values[KEY_AFTER]);
    uint64_t *stages = must_alloc(2 * names.count * sizeof *stages);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        const struct job_task *earlier = task_list_find(builder->tasks, names.items[i]->text);
        const struct task_plan *plan = builder_plan_of(builder, earlier);
        stages[count++] = plan->main_stage;
        stages[count++] = plan->last_stage;
    }
    return (struct numbers){stages, sort_unique(stages, count)};
}

/* ---- Stages ---- */

/* The job takes `name`. The message that this returns is valid until the next stage is added. */
static struct msg_stage *add_stage(struct builder *builder, struct task_plan *plan, char *name,
                                   uint64_t function, uint64_t outputs_per_step)
{
    struct job *job = builder->job;
    struct job_stage stage = {
        .message.name = name,
        .message.after = list_stages_before(builder, plan->task),
        .message.function = function,
        .message.output_count = outputs_per_step,
        .steps_end = job->steps.size,
    };
    plan->last_stage = job->stages.count;
    must(vec_push(&job->stages, stage));
    builder->size_without_steps +=
        STAGE_OVERHEAD + strlen(name) + stage.message.after.count * STAGE_NUMBER_SIZE;
    return &job->stages.items[plan->last_stage].message;
}

bool builder_add_main_stage(struct builder *builder, struct task_plan *plan, struct span args)
{
    const struct job_task *task = plan->task;
    plan->main_stage = builder->job->stages.count;
    plan->first_output = builder->output_count;
    struct msg_stage *stage = add_stage(builder, plan, must_copy_text(task->name), plan->function,
                                        plan->outputs_per_step);
    stage->args = must_copy(args);
    builder->size_without_steps += args.size;

    if (!read_common_options(builder, task, stage))
        return false;
    return read_main_options(builder->reader, task, stage);
}

/* `built_in` is "load" or "save": a function of the executor's own, and the end of the name. */
static bool add_file_stage(struct builder *builder, struct task_plan *plan, const char *built_in,
                           uint64_t outputs_per_step)
{
    const struct job_task *task = plan->task;
    struct msg_function message = {.name = built_in, .language = "c", .form = FORM_BUILT_IN};
    uint64_t function = builder_share_function(builder, message);
    char *name = must_format("%s:%s", task->name, built_in);
    struct msg_stage *stage = add_stage(builder, plan, name, function, outputs_per_step);

    const struct job_task *same_name = task_list_find(builder->tasks, name);
    if (same_name)
        return reader_fail(builder->reader, same_name->node,
                           "the name '%s' is taken by the files of '%s'", name, task->name);

    /*
     * The stage keeps to the task's workers, since the file may be reachable only from those. It
     * does not need the task's GPUs, share or resources.
     */
    struct job_task options = {
        .kind = KEY_CALL,
        .values[KEY_WORKERS] = task->values[KEY_WORKERS],
        .values[KEY_PRIORITY] = task->values[KEY_PRIORITY],
        .values[KEY_RETRIES] = task->values[KEY_RETRIES],
    };
    return read_common_options(builder, &options, stage);
}

bool builder_add_load_stage(struct builder *builder, struct task_plan *plan)
{
    return add_file_stage(builder, plan, "load", OUTPUTS_PER_LOAD);
}

bool builder_add_save_stage(struct builder *builder, struct task_plan *plan)
{
    return add_file_stage(builder, plan, "save", 1);
}

/* ---- Steps ---- */

bool builder_count_inputs(struct builder *builder, struct task_plan *plan,
                          const struct yaml_node *node, uint64_t count)
{
    plan->inputs_per_step += count;
    builder->input_count += count * plan->step_count;
    if (plan->inputs_per_step > INPUT_LIMIT || builder->input_count > JOB_INPUT_LIMIT)
        return reader_fail(builder->reader, node,
                           "a run may have %d inputs, and a job's runs %d together", INPUT_LIMIT,
                           JOB_INPUT_LIMIT);
    return true;
}

static bool check_totals(const struct builder *builder, const struct job_task *task)
{
    const struct reader *reader = builder->reader;
    if (builder->step_count > STEP_LIMIT)
        return reader_fail(reader, task->node, "'%s' takes the job past the limit of %d runs",
                           task->name, STEP_LIMIT);
    if (builder->output_count > JOB_OUTPUT_LIMIT)
        return reader_fail(reader, task->node, "'%s' takes the job past the limit of %d outputs",
                           task->name, JOB_OUTPUT_LIMIT);
    if (builder->size_without_steps + builder->job->steps.size > JOB_LIMIT)
        return reader_fail(reader, task->node,
                           "'%s' takes the job, written out, past the limit of %s", task->name,
                           format_size(JOB_LIMIT).text);
    return true;
}

bool builder_add_step(struct builder *builder, const struct job_task *task,
                      const struct msg_step *step)
{
    struct job *job = builder->job;
    struct job_stage *stage = &job->stages.items[job->stages.count - 1];
    if (stage->message.args.size + step->args.size > STEP_ARGS_LIMIT)
        return reader_fail(builder->reader, task->node,
                           "the arguments and variables of '%s' take more than %s", task->name,
                           format_size(STEP_ARGS_LIMIT).text);

    must(message_encode(&job->steps, MSG_step, step));
    stage->steps_end = job->steps.size;
    builder->step_count++;
    builder->output_count += stage->message.output_count;
    return check_totals(builder, task);
}
