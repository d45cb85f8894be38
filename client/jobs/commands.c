/* `run` tasks. A sweep's values become variables, and never part of the command's text. */
#include "client/jobs/reader.h"

/* Durations are learned by function, so each task has its own, unless there are more than this. */
enum {
    OWN_FUNCTION_LIMIT = 256
};

/*
 * Bash, since other shells lack pipefail, and drop exported functions from the environment. Without
 * --norc it reads ~/.bashrc if the submitter's variables make it look as if sshd had started it.
 */
static const char *const script_shell[] = {"/bin/bash", "--norc", "-e", "-o", "pipefail", "-c"};

static uint64_t function_of(struct reader *reader, const struct task *task)
{
    if (reader->tasks.count > OWN_FUNCTION_LIMIT)
        return share_function(reader, "shell", 0, "command");
    return add_function(reader, (struct msg_function){.name = task->name, .language = "shell"},
                        bytes_span(&reader->job->context));
}

/* ---- What all steps share ---- */

static bool read_argv(struct reader *reader, const struct yaml_node *run, text_list *argv)
{
    if (run->kind == YAML_MAP)
        return fail_at(reader, run,
                       "expected a command; quote one that has ': ' or starts with '{'");
    if (run->kind == YAML_SCALAR) {
        for (size_t i = 0; i < COUNT_OF(script_shell); i++)
            must(vec_push(argv, script_shell[i]));
        must(vec_push(argv, run->text));
        return run->text[strspn(run->text, " \t\n")] ||
               fail_at(reader, run, "the command is empty");
    }
    vec_each(word, &run->list) {
        if ((*word)->kind != YAML_NULL && !expect(reader, *word, YAML_SCALAR))
            return false;
        must(vec_push(argv, (*word)->text));
    }
    return (argv->count > 0 && *argv->items[0]) || fail_at(reader, run, "the command is empty");
}

static bool read_env(struct reader *reader, const struct yaml_node *env, text_list *variables)
{
    if (!env)
        return true;
    if (!expect(reader, env, YAML_MAP))
        return false;
    vec_each(pair, &env->map) {
        if (!*pair->key->text || strchr(pair->key->text, '='))
            return fail_at(reader, pair->key, "expected a variable as 'NAME: value'");
        if (pair->value->kind != YAML_NULL && !expect(reader, pair->value, YAML_SCALAR))
            return false;
        must(vec_push(variables, must_format("%s=%s", pair->key->text, pair->value->text)));
    }
    return true;
}

/* Of two variables with one name, the later counts. */
static bool encode_command(struct reader *reader, const struct task *task, struct bytes *args)
{
    const struct yaml_node *env = task->values[KEY_ENV], *default_env = reader->defaults[KEY_ENV];
    text_list argv = {0}, variables = {0};
    bool ok = read_argv(reader, task->values[KEY_RUN], &argv) &&
              (!env || env == default_env || read_env(reader, default_env, &variables)) &&
              read_env(reader, env, &variables);
    if (ok)
        must(ENCODE(args, command, .argv = {argv.items, argv.count},
                    .variables = {variables.items, variables.count}));
    vec_free(&argv);
    free_texts(&variables);
    return ok;
}

/* ---- What each adds ---- */

/* One file may take both streams, and is then spelled alike for both. */
static bool read_streams(struct reader *reader, const struct task *task, const struct sweep *sweep,
                         char **out_path, char **err_path)
{
    const struct yaml_node *out = task->values[KEY_STDOUT], *err = task->values[KEY_STDERR];
    if (out && !((*out_path = path_expand(reader, task, sweep, out)) &&
                 path_claim(reader, task, out, *out_path)))
        return false;
    if (!err)
        return true;
    if (!(*err_path = path_expand(reader, task, sweep, err)))
        return false;
    if (!out || !path_equal(reader, *out_path, *err_path))
        return path_claim(reader, task, err, *err_path);
    free(*err_path);
    *err_path = must_copy_text(*out_path);
    return true;
}

static bool encode_step(struct reader *reader, const struct task *task, const struct sweep *sweep,
                        struct bytes *args)
{
    text_list variables = {0};
    vec_each(axis, &sweep->axes)
        must(vec_push(&variables, must_format("%s=%s", axis->name, axis->value)));
    char *out_path = NULL, *err_path = NULL;
    bool ok = read_streams(reader, task, sweep, &out_path, &err_path);
    if (variables.count > 0 || out_path || err_path)
        must(ENCODE(args, command, .variables = {variables.items, variables.count},
                    .stdout_path = out_path, .stderr_path = err_path));
    free_texts(&variables);
    free(out_path);
    free(err_path);
    return ok;
}

bool plan_command(struct reader *reader, struct task *task, struct sweep *sweep)
{
    struct bytes args = {0};
    task->function = function_of(reader, task);
    task->output_count = 1;
    bool ok =
        encode_command(reader, task, &args) && add_main_stage(reader, task, bytes_span(&args));
    for (uint64_t i = 0; ok && i < sweep->count; i++) {
        sweep_go_to(sweep, i);
        args.size = 0;
        ok = encode_step(reader, task, sweep, &args) &&
             add_step(reader, task,
                      &(struct msg_step){.label = sweep->label, .args = bytes_span(&args)});
    }
    bytes_free(&args);
    return ok;
}
