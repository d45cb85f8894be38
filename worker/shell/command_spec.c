/*
 * The environment is built by appending, and the last variable of each name wins. First come the
 * worker's machine variables, then the submitter's other variables, then those of each `command`
 * message, and last the variables that Treadle sets.
 */
#include "worker/shell/command_spec.h"

#include "common/base/must.h"
#include "common/os/allocation.h"
#include "proto/codec/message.h"

/* ---- Strings ---- */

/* The list takes over `text`. */
static void append_owned(string_list *list, char *text)
{
    must(vec_push(list, text));
}

static void append_copies(string_list *list, struct texts texts)
{
    for (size_t i = 0; i < texts.count; i++)
        append_owned(list, must_copy_text(texts.items[i]));
}

static void free_strings(string_list *list)
{
    vec_each(text, list)
        free(*text);
    vec_free(list);
}

/* An empty text in a message means that the message does not set the field. */
static void replace_if_given(char **field, const char *text)
{
    if (!*text)
        return;
    free(*field);
    *field = must_copy_text(text);
}

/* ---- The environment. A variable is a string "NAME=value". ---- */

/* Such a variable describes a machine or a Slurm allocation, so the submitter's would be wrong. */
static bool is_machine_variable(const char *variable)
{
    static const char *const prefixes[] = {"HOSTNAME=", "HOST=", "SLURM_", "SLURMD_", "CUDA_MPS_"};
    if (starts_with(variable, "SLURM_CONF="))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(variable, prefixes[i]))
            return true;
    return false;
}

/* Any order will do that brings equal names together, so this puts shorter names first. */
static int compare_names(const char *a, const char *b)
{
    size_t a_length = strcspn(a, "=");
    size_t b_length = strcspn(b, "=");
    if (a_length != b_length)
        return a_length < b_length ? -1 : 1;
    return memcmp(a, b, a_length);
}

/* Orders pointers to the slots of a list by the variable's name, and then by place in the list. */
static int compare_slots(const void *a, const void *b)
{
    char **first = *(char **const *)a;
    char **second = *(char **const *)b;
    int order = compare_names(*first, *second);
    if (order != 0)
        return order;
    return first < second ? -1 : 1;
}

/* Keeps only the last variable of each name, and leaves the order as it is. */
static void drop_overridden(string_list *variables)
{
    char ***slots = must_alloc(variables->count * sizeof *slots);
    for (size_t i = 0; i < variables->count; i++)
        slots[i] = &variables->items[i];
    qsort(slots, variables->count, sizeof *slots, compare_slots);
    for (size_t i = 1; i < variables->count; i++) {
        if (compare_names(*slots[i - 1], *slots[i]) == 0) {
            free(*slots[i - 1]);
            *slots[i - 1] = NULL;
        }
    }
    free(slots);

    size_t kept = 0;
    vec_each(variable, variables)
        if (*variable)
            variables->items[kept++] = *variable;
    variables->count = kept;
}

/* Replaces `list` with a string of the GPUs among `devices`, separated by commas. */
static void join_gpus(struct bytes *list, struct texts devices)
{
    bytes_clear(list);
    for (size_t i = 0; i < devices.count; i++) {
        const char *device = devices.items[i];
        if (strcmp(device, "cpu") == 0)
            continue;
        if (list->size > 0)
            must(bytes_append(list, ",", 1));
        must(bytes_append(list, device, strlen(device)));
    }
    must(bytes_append(list, "", 1));
}

/* ---- Reading the messages ---- */

struct spec_reader {
    struct command_spec *spec;
    char *const *worker_environment;
    struct bytes visible_gpus; /* the value for CUDA_VISIBLE_DEVICES */
    bool is_sharing;
};

static bool on_context(void *context, const struct message *message, struct error *err)
{
    if (message->type != MSG_context)
        return message_unexpected(message, err);
    struct spec_reader *reader = context;
    struct command_spec *spec = reader->spec;

    struct texts variables = message->context.environment;
    for (size_t i = 0; i < variables.count; i++)
        if (!is_machine_variable(variables.items[i]))
            append_owned(&spec->environment, must_copy_text(variables.items[i]));
    environment_remove_rank(&spec->environment);
    environment_remove_threads(&spec->environment);
    environment_repair_paths(&spec->environment, reader->worker_environment);
    replace_if_given(&spec->folder, message->context.folder);
    spec->umask = message->context.umask;
    return true;
}

static bool on_command(void *context, const struct message *message, struct error *err)
{
    if (message->type != MSG_command)
        return message_unexpected(message, err);
    const struct msg_command *command = &message->command;
    struct spec_reader *reader = context;
    struct command_spec *spec = reader->spec;

    if (command->argv.count > 0) {
        free_strings(&spec->argv);
        append_copies(&spec->argv, command->argv);
    }
    append_copies(&spec->environment, command->variables);

    /* These two paths are ignored, because in this process they would lead to the worker's log. */
    if (strcmp(command->stdout_path, "/dev/stdout") != 0)
        replace_if_given(&spec->output_paths[STREAM_STDOUT], command->stdout_path);
    if (strcmp(command->stderr_path, "/dev/stderr") != 0)
        replace_if_given(&spec->output_paths[STREAM_STDERR], command->stderr_path);

    if (command->following != FOLLOW_NOTHING)
        spec->following = (enum following)command->following;
    if (command->is_sharing)
        reader->is_sharing = true;
    if (command->try > 0)
        spec->attempt_number = command->try;
    if (command->devices.count > 0)
        join_gpus(&reader->visible_gpus, command->devices);
    return true;
}

/* JAX would take 75% of the GPU at its first use. A user's own choice is left alone. */
static void keep_jax_from_preallocating(string_list *environment)
{
    static const char *const choices[] = {
        "XLA_PYTHON_CLIENT_PREALLOCATE=", "XLA_PYTHON_CLIENT_MEM_FRACTION=",
        "XLA_CLIENT_MEM_FRACTION="};
    vec_each(variable, environment)
        for (size_t i = 0; i < COUNT_OF(choices); i++)
            if (starts_with(*variable, choices[i]))
                return;
    append_owned(environment, must_copy_text("XLA_PYTHON_CLIENT_PREALLOCATE=false"));
}

static bool read_messages(struct command_spec *spec, struct span context, struct span commands,
                          const char *worker_device, char *const *worker_environment,
                          struct error *err)
{
    struct spec_reader reader = {.spec = spec, .worker_environment = worker_environment};
    join_gpus(&reader.visible_gpus, (struct texts){&worker_device, 1});

    struct decoder decoder = {0};
    bool ok = message_each(&decoder, context, on_context, &reader, err) &&
              message_each(&decoder, commands, on_command, &reader, err);
    decoder_free(&decoder);

    append_owned(&spec->environment,
                 must_format("CUDA_VISIBLE_DEVICES=%s", reader.visible_gpus.data));
    bool has_gpu = reader.visible_gpus.data[0] != '\0';
    if (has_gpu && reader.is_sharing)
        keep_jax_from_preallocating(&spec->environment);
    bytes_free(&reader.visible_gpus);
    return ok;
}

/* The worker has put the count in this executor's environment. It is 0 for all the cores. */
static uint64_t thread_count(char *const *worker_environment)
{
    for (char *const *variable = worker_environment; *variable; variable++)
        if (starts_with(*variable, THREADS_VARIABLE "="))
            return strtoull(*variable + strlen(THREADS_VARIABLE "="), NULL, 10);
    return 0;
}

bool command_spec_read(struct command_spec *spec, struct span context, struct span commands,
                       const struct worker_identity *worker, char *const *worker_environment,
                       struct error *err)
{
    *spec = (struct command_spec){.attempt_number = 1};
    for (char *const *variable = worker_environment; *variable; variable++)
        if (is_machine_variable(*variable))
            append_owned(&spec->environment, must_copy_text(*variable));

    if (!read_messages(spec, context, commands, worker->device, worker_environment, err))
        return fail_within(err, "cannot read the command");
    if (!spec->folder)
        return fail(err, TREADLE_INVALID, "the command has no folder");
    if (spec->argv.count == 0)
        return fail(err, TREADLE_INVALID, "the command has no program");

    uint64_t threads = thread_count(worker_environment);
    environment_set_threads(&spec->environment, threads);
    uint64_t cpus = threads > 0 ? threads : allocation_cpus().value;
    append_owned(&spec->environment, must_format("TREADLE_CPUS=%lu", cpus));
    append_owned(&spec->environment, must_format("PWD=%s", spec->folder));
    append_owned(&spec->environment, must_format("TREADLE_ATTEMPT=%lu", spec->attempt_number));
    append_owned(&spec->environment, must_format("TREADLE_WORKER=%s", worker->name));
    drop_overridden(&spec->environment);
    append_owned(&spec->environment, NULL);
    append_owned(&spec->argv, NULL);
    return true;
}

void command_spec_free(struct command_spec *spec)
{
    free_strings(&spec->argv);
    free_strings(&spec->environment);
    free(spec->folder);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        free(spec->output_paths[stream]);
}
