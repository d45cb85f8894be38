/* Adds functions, stages and steps to the job, within the protocol's limits. */
#include "client/jobs/reader.h"
#include "common/text/units.h"

enum {
    STAGE_OVERHEAD = 128,    /* bytes in its message, beyond its name and lists */
    ARGS_HEADROOM = 16 << 10 /* for what the scheduler adds to a command */
};

/* ---- Functions ---- */

uint64_t add_function(struct reader *reader, struct msg_function message, struct span code)
{
    message.name = must_copy_text(message.name);
    message.import_path = must_copy_text(message.import_path ? message.import_path : "");
    must(vec_push(&reader->job->functions, (struct job_function){message, code}));
    return reader->job->functions.count - 1;
}

uint64_t share_function(struct reader *reader, const char *language, enum code_form form,
                        const char *name)
{
    uint64_t position = reader->job->functions.count;
    if (index_add(&reader->functions, name, &position))
        add_function(reader,
                     (struct msg_function){.name = name, .language = language, .form = form},
                     bytes_span(&reader->job->context));
    return position;
}

/* ---- A task's options ---- */

static bool read_timeout(struct reader *reader, const struct yaml_node *node, uint64_t *limit)
{
    if (!node)
        return true;
    if (!expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_duration(node->text, limit, reader->err))
        return fail_within_at(reader, node);
    *limit = *limit == NEVER ? 0 : *limit;
    return true;
}

static bool read_flag(struct reader *reader, const struct yaml_node *node, bool *flag)
{
    return !node ||
           (expect(reader, node, YAML_SCALAR) &&
            (parse_boolean(node->text, flag, reader->err) || fail_within_at(reader, node)));
}

static bool read_priority(struct reader *reader, const struct yaml_node *node, uint64_t *bits)
{
    int64_t priority;
    if (!node)
        return true;
    if (!is_integer(node->text, &priority) || priority < INT32_MIN || priority > INT32_MAX)
        return fail_at(reader, node,
                       "'priority' is a whole number of up to 9 digits, such as 5 or -1");
    *bits = (uint32_t)priority;
    return true;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* To wait for a task is also to wait for its files. */
static struct numbers stages_before(const struct reader *reader, const struct task *task)
{
    struct nodes after = items_of(&task->values[KEY_AFTER]);
    uint64_t *stages = must_alloc(2 * after.count * sizeof *stages);
    for (size_t i = 0; i < after.count; i++) {
        const struct task *earlier = task_named(reader, after.items[i]->text);
        stages[2 * i] = earlier->stage;
        stages[2 * i + 1] = earlier->last_stage;
    }
    qsort(stages, 2 * after.count, sizeof *stages, compare_numbers);

    size_t count = 0;
    for (size_t i = 0; i < 2 * after.count; i++)
        if (count == 0 || stages[i] != stages[count - 1])
            stages[count++] = stages[i];
    return (struct numbers){stages, count};
}

/* ---- Stages ---- */

/* Takes the name. The result lasts until the next one is begun. */
static struct msg_stage *begin_stage(struct reader *reader, const struct task *task,
                                     const char *name, uint64_t function)
{
    struct job *job = reader->job;
    struct msg_stage stage = {.name = name,
                              .after = stages_before(reader, task),
                              .function = function,
                              .output_count = 1};
    must(vec_push(&job->stages, (struct job_stage){stage, job->steps.size}));
    reader->stage_bytes += STAGE_OVERHEAD + strlen(name) + stage.after.count * 5;
    return &job->stages.items[job->stages.count - 1].message;
}

static bool read_common_options(struct reader *reader, const struct task *task,
                                struct msg_stage *stage)
{
    struct bytes needs = {0};
    bool ok = read_needs(reader, task, &needs);
    stage->needs = must_copy(bytes_span(&needs));
    reader->stage_bytes += needs.size;
    bytes_free(&needs);
    return ok && read_priority(reader, task->values[KEY_PRIORITY], &stage->priority) &&
           read_count(reader, task->values[KEY_RETRIES], 0, RETRY_LIMIT, &stage->retries);
}

bool add_main_stage(struct reader *reader, struct task *task, struct span args)
{
    task->stage = task->last_stage = reader->job->stages.count;
    task->first_output = reader->output_count;
    struct msg_stage *stage = begin_stage(reader, task, must_copy_text(task->name), task->function);
    stage->output_count = task->output_count;
    stage->args = must_copy(args);

    reader->stage_bytes += args.size;
    return read_common_options(reader, task, stage) &&
           read_timeout(reader, task->values[KEY_TIMEOUT], &stage->time_limit) &&
           read_flag(reader, task->values[KEY_RUNS_ONCE], &stage->runs_once) &&
           read_size(reader, task->values[KEY_MEMORY], &stage->memory);
}

bool add_file_stage(struct reader *reader, struct task *task, const char *verb)
{
    task->last_stage = reader->job->stages.count;
    struct msg_stage *stage = begin_stage(reader, task, must_format("%s:%s", task->name, verb),
                                          share_function(reader, "c", FORM_BUILT_IN, verb));
    if (strcmp(verb, "load") == 0)
        stage->output_count = 2; /* the contents, and their checksum */
    const struct task *namesake = task_named(reader, stage->name);
    if (namesake)
        return fail_at(reader, namesake->node, "the name '%s' is taken by the files of '%s'",
                       stage->name, task->name);

    /* The file may be only where the task may run. It takes no more of a worker than any task. */
    struct task mover = {.kind = KEY_CALL};
    mover.values[KEY_WORKERS] = task->values[KEY_WORKERS];
    mover.values[KEY_PRIORITY] = task->values[KEY_PRIORITY];
    mover.values[KEY_RETRIES] = task->values[KEY_RETRIES];
    return read_common_options(reader, &mover, stage);
}

/* ---- Steps ---- */

bool add_step(struct reader *reader, const struct task *task, const struct msg_step *step)
{
    struct job *job = reader->job;
    struct job_stage *stage = &job->stages.items[job->stages.count - 1];
    if (stage->message.args.size + step->args.size > ARGS_LIMIT - ARGS_HEADROOM)
        return fail_at(reader, task->node, "the arguments and variables of '%s' take more than %s",
                       task->name, format_size(ARGS_LIMIT - ARGS_HEADROOM).text);

    must(message_encode(&job->steps, MSG_step, step));
    stage->steps_end = job->steps.size;
    reader->output_count += stage->message.output_count;
    if (++reader->step_count > STEP_LIMIT)
        return fail_at(reader, task->node, "'%s' takes the job past the limit of %d runs",
                       task->name, STEP_LIMIT);
    if (reader->output_count > JOB_OUTPUT_LIMIT)
        return fail_at(reader, task->node, "'%s' takes the job past the limit of %d outputs",
                       task->name, JOB_OUTPUT_LIMIT);
    return reader->stage_bytes + job->steps.size <= JOB_LIMIT ||
           fail_at(reader, task->node, "'%s' takes the job, written out, past the limit of %s",
                   task->name, format_size(JOB_LIMIT).text);
}
