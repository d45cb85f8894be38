/*
 * Encodes commands. A step's arguments are two `command` messages, which the executor combines. The
 * stage's has the argv and the task's `env`. The step's has the sweep's variables, and the files
 * for its output.
 */
#include "client/jobs/plan/command_task.h"

#include "client/jobs/parse/path_template.h"
#include "common/base/must.h"

enum {
    /*
     * The scheduler learns durations for each function, so each task gets a function of its own. In
     * a job with more tasks than this, all commands share one.
     */
    OWN_FUNCTION_LIMIT = 256
};

/*
 * The shell for a command that is given as one string. It is bash, since other shells lack
 * pipefail, and drop exported functions from the environment. Without --norc, bash would read
 * ~/.bashrc if the submitter's variables made it look as if sshd had started it.
 */
static const char *const shell_argv[] = {"/bin/bash", "--norc", "-e", "-o", "pipefail", "-c"};

typedef VEC(const char *) text_list;

static struct texts as_texts(const text_list *list)
{
    return (struct texts){list->items, list->count};
}

static void add_variable(text_list *variables, const char *name, const char *value)
{
    must(vec_push(variables, must_format("%s=%s", name, value)));
}

static void free_variables(text_list *variables)
{
    vec_each(variable, variables)
        free((void *)*variable);
    vec_free(variables);
}

/* ---- What all steps share ---- */

static bool read_script(const struct reader *reader, const struct yaml_node *run, text_list *argv)
{
    bool is_blank = strspn(run->text, " \t\n") == strlen(run->text);
    if (is_blank)
        return reader_fail(reader, run, "the command is empty");
    for (size_t i = 0; i < COUNT_OF(shell_argv); i++)
        must(vec_push(argv, shell_argv[i]));
    must(vec_push(argv, run->text));
    return true;
}

static bool read_words(const struct reader *reader, const struct yaml_node *run, text_list *argv)
{
    vec_each(word, &run->list) {
        if (!reader_expect_text(reader, *word))
            return false;
        must(vec_push(argv, (*word)->text));
    }
    if (argv->count == 0 || !*argv->items[0])
        return reader_fail(reader, run, "the command is empty");
    return true;
}

/* `argv` only borrows its strings. */
static bool read_argv(const struct reader *reader, const struct yaml_node *run, text_list *argv)
{
    if (run->kind == YAML_MAP)
        return reader_fail(reader, run,
                           "expected a command; quote one that has ': ' or starts with '{'");
    if (run->kind == YAML_SCALAR)
        return read_script(reader, run, argv);
    return read_words(reader, run, argv);
}

static bool read_env(const struct reader *reader, const struct yaml_node *env, text_list *variables)
{
    if (!reader_expect(reader, env, YAML_MAP))
        return false;
    vec_each(pair, &env->map) {
        const char *name = pair->key->text;
        if (!*name || strchr(name, '='))
            return reader_fail(reader, pair->key, "expected a variable as 'NAME: value'");
        if (!reader_expect_text(reader, pair->value))
            return false;
        add_variable(variables, name, pair->value->text);
    }
    return true;
}

/* A task's own `env` adds to the default. It goes last, since the later of two variables counts. */
static bool read_variables(const struct reader *reader, const struct job_task *task,
                           text_list *variables)
{
    const struct yaml_node *env = task->values[KEY_ENV];
    if (!env)
        return true;
    bool adds_to_default = task->default_env && task->default_env != env;
    if (adds_to_default && !read_env(reader, task->default_env, variables))
        return false;
    return read_env(reader, env, variables);
}

static bool encode_stage_args(const struct reader *reader, const struct job_task *task,
                              struct bytes *args)
{
    text_list argv = {0};
    text_list variables = {0};
    bool ok =
        read_argv(reader, task->values[KEY_RUN], &argv) && read_variables(reader, task, &variables);
    if (ok)
        must(ENCODE(args, command, .argv = as_texts(&argv), .variables = as_texts(&variables)));
    vec_free(&argv);
    free_variables(&variables);
    return ok;
}

/* ---- What each step adds ---- */

/* The files to which a step's output goes. Each is NULL if the task names none. */
struct redirections {
    char *stdout_path, *stderr_path;
};

/* The caller frees the paths, even after a failure. */
static bool read_redirections(struct file_uses *files, const struct job_task *task,
                              const struct sweep *sweep, struct redirections *to)
{
    const struct yaml_node *stdout_node = task->values[KEY_STDOUT];
    if (stdout_node) {
        to->stdout_path = path_template_expand(files->reader, task, sweep, stdout_node);
        if (!to->stdout_path || !file_uses_add_write(files, task, stdout_node, to->stdout_path))
            return false;
    }

    const struct yaml_node *stderr_node = task->values[KEY_STDERR];
    if (!stderr_node)
        return true;
    to->stderr_path = path_template_expand(files->reader, task, sweep, stderr_node);
    if (!to->stderr_path)
        return false;

    /* One file may take both streams. The executor recognises that by their having equal paths. */
    if (to->stdout_path && file_uses_is_same_file(files, to->stdout_path, to->stderr_path)) {
        free(to->stderr_path);
        to->stderr_path = must_copy_text(to->stdout_path);
        return true;
    }
    return file_uses_add_write(files, task, stderr_node, to->stderr_path);
}

/* Appends nothing if the step has nothing to add. */
static bool encode_step_args(struct file_uses *files, const struct job_task *task,
                             const struct sweep *sweep, struct bytes *args)
{
    text_list variables = {0};
    vec_each(variable, &sweep->variables)
        add_variable(&variables, variable->name, variable->value);
    struct redirections to = {0};
    bool ok = read_redirections(files, task, sweep, &to);

    bool is_empty = variables.count == 0 && !to.stdout_path && !to.stderr_path;
    if (ok && !is_empty)
        must(ENCODE(args, command, .variables = as_texts(&variables), .stdout_path = to.stdout_path,
                    .stderr_path = to.stderr_path));
    free_variables(&variables);
    free(to.stdout_path);
    free(to.stderr_path);
    return ok;
}

/* ---- The stage ---- */

static uint64_t add_function(struct builder *builder, const struct job_task *task)
{
    if (builder->tasks->all.count > OWN_FUNCTION_LIMIT) {
        struct msg_function shared = {.name = "command", .language = "shell"};
        return builder_share_function(builder, shared);
    }
    struct msg_function own = {.name = task->name, .language = "shell"};
    return job_add_function(builder->job, own, bytes_span(&builder->job->context));
}

static bool add_step(struct builder *builder, struct file_uses *files, const struct job_task *task,
                     const struct sweep *sweep, struct bytes *args)
{
    args->size = 0;
    if (!encode_step_args(files, task, sweep, args))
        return false;
    struct msg_step step = {.label = sweep->label, .args = bytes_span(args)};
    return builder_add_step(builder, task, &step);
}

bool command_task_plan(struct builder *builder, struct file_uses *files, struct task_plan *plan,
                       struct sweep *sweep)
{
    const struct job_task *task = plan->task;
    plan->function = add_function(builder, task);
    plan->outputs_per_step = 1;

    struct bytes args = {0};
    bool ok = encode_stage_args(builder->reader, task, &args) &&
              builder_add_main_stage(builder, plan, bytes_span(&args));
    for (uint64_t step = 0; ok && step < sweep->step_count; step++) {
        sweep_go_to(sweep, step);
        ok = add_step(builder, files, task, sweep, &args);
    }
    bytes_free(&args);
    return ok;
}
