#include "worker/shell/shell.h"

/* Takes the text. */
static void add(strings *list, char *text)
{
    must(vec_push(list, text));
}

static void add_copy(strings *list, const char *text)
{
    add(list, must_copy_text(text));
}

static void clear(strings *list)
{
    vec_each(text, list)
        free(*text);
    vec_free(list);
}

static void replace_text(char **text, const char *other)
{
    if (*other) {
        free(*text);
        *text = must_copy_text(other);
    }
}

/* ---- The environment ---- */

/* Such a variable describes a machine or an allocation, so the submitter's would be false here. */
static bool is_local(const char *variable)
{
    static const char *const starts[] = {"HOSTNAME=", "HOST=", "SLURM_", "SLURMD_", "CUDA_MPS_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(variable, starts[i]))
            return !starts_with(variable, "SLURM_CONF=");
    return false;
}

static int compare_names(const char *a, const char *b)
{
    size_t a_size = strcspn(a, "=");
    size_t b_size = strcspn(b, "=");
    return a_size == b_size ? memcmp(a, b, a_size) : a_size < b_size ? -1 : 1;
}

static int compare_places(const void *a, const void *b)
{
    char **first = *(char **const *)a;
    char **second = *(char **const *)b;
    int order = compare_names(*first, *second);
    return order ? order : first < second ? -1 : 1;
}

/* Of those with one name, the last counts. */
static void drop_overridden(strings *variables)
{
    char ***places = must_alloc(variables->count * sizeof *places);
    for (size_t i = 0; i < variables->count; i++)
        places[i] = &variables->items[i];
    qsort(places, variables->count, sizeof *places, compare_places);
    for (size_t i = 1; i < variables->count; i++) {
        if (compare_names(*places[i - 1], *places[i]) == 0) {
            free(*places[i - 1]);
            *places[i - 1] = NULL;
        }
    }
    free(places);

    size_t kept = 0;
    vec_each(variable, variables)
        if (*variable)
            variables->items[kept++] = *variable;
    variables->count = kept;
}

static void name_devices(struct bytes *list, struct texts devices)
{
    bytes_clear(list);
    for (size_t i = 0; i < devices.count; i++)
        if (strcmp(devices.items[i], "cpu") != 0)
            must(bytes_append(list, ",", list->size > 0) &&
                 bytes_append(list, devices.items[i], strlen(devices.items[i])));
    must(bytes_append(list, "", 1));
}

/* ---- Reading ---- */

struct reading {
    struct recipe *recipe;
    struct bytes devices;
};

static bool on_context(void *context, const struct message *message, struct error *err)
{
    struct recipe *recipe = context;
    if (message->type != MSG_context)
        return message_unexpected(message, err);
    const struct texts *variables = &message->context.environment;
    for (size_t i = 0; i < variables->count; i++)
        if (!is_local(variables->items[i]))
            add_copy(&recipe->environment, variables->items[i]);
    replace_text(&recipe->folder, message->context.folder);
    recipe->umask = message->context.umask;
    return true;
}

static bool on_command(void *context, const struct message *message, struct error *err)
{
    struct reading *reading = context;
    struct recipe *recipe = reading->recipe;
    const struct msg_command *command = &message->command;
    if (message->type != MSG_command)
        return message_unexpected(message, err);
    if (command->argv.count > 0)
        clear(&recipe->argv);
    for (size_t i = 0; i < command->argv.count; i++)
        add_copy(&recipe->argv, command->argv.items[i]);
    for (size_t i = 0; i < command->variables.count; i++)
        add_copy(&recipe->environment, command->variables.items[i]);
    /* Opened here, these two names would mean the worker's own log. */
    if (strcmp(command->stdout_path, "/dev/stdout") != 0)
        replace_text(&recipe->paths[STREAM_STDOUT], command->stdout_path);
    if (strcmp(command->stderr_path, "/dev/stderr") != 0)
        replace_text(&recipe->paths[STREAM_STDERR], command->stderr_path);
    if (command->following)
        recipe->following = (enum following)command->following;
    if (command->try)
        recipe->try = command->try;
    if (command->devices.count > 0)
        name_devices(&reading->devices, command->devices);
    return true;
}

static bool read_commands(struct recipe *recipe, struct decoder *decoder, struct span commands,
                          const struct place *place, struct error *err)
{
    struct reading reading = {recipe};
    name_devices(&reading.devices, (struct texts){(const char *[]){place->device}, 1});
    bool ok = message_each(decoder, commands, on_command, &reading, err);
    add(&recipe->environment, must_format("CUDA_VISIBLE_DEVICES=%s", reading.devices.data));
    bytes_free(&reading.devices);
    return ok;
}

bool recipe_read(struct recipe *recipe, struct span context, struct span commands,
                 const struct place *place, char *const *own, struct error *err)
{
    *recipe = (struct recipe){.try = 1};
    for (; *own; own++)
        if (is_local(*own))
            add_copy(&recipe->environment, *own);

    struct decoder decoder = {0};
    bool ok = message_each(&decoder, context, on_context, recipe, err) &&
              read_commands(recipe, &decoder, commands, place, err);
    decoder_free(&decoder);
    if (!ok)
        return fail_within(err, "cannot read the command");
    if (!recipe->folder || recipe->argv.count == 0)
        return fail(err, TREADLE_INVALID, "the command has no %s",
                    recipe->folder ? "program" : "folder");

    add(&recipe->environment, must_format("PWD=%s", recipe->folder));
    add(&recipe->environment, must_format("TREADLE_ATTEMPT=%lu", recipe->try));
    add(&recipe->environment, must_format("TREADLE_WORKER=%s", place->worker));
    drop_overridden(&recipe->environment);
    must(vec_push(&recipe->environment, NULL) && vec_push(&recipe->argv, NULL));
    return true;
}

void recipe_free(struct recipe *recipe)
{
    clear(&recipe->argv);
    clear(&recipe->environment);
    free(recipe->folder);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        free(recipe->paths[stream]);
}
