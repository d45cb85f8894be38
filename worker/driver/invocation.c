/*
 * The executors for C and for commands are programs beside the worker's own. A Python executor is
 * the client's interpreter, which loads the executor as a library. The last argument of each is the
 * worker's process id.
 */
#include "worker/driver/invocation.h"

#include "common/base/must.h"
#include "proto/codec/definition.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>
#include <uv.h>

/* The second line undoes an effect of "-c", which puts the current folder on the import path. */
#define PYTHON_PROGRAM                         \
    "import sys\n"                             \
    "sys.path = [p for p in sys.path if p]\n"  \
    "try:\n"                                   \
    "    from treadle._executor import main\n" \
    "except Exception:\n"                      \
    "    sys.excepthook(*sys.exc_info())\n"    \
    "    sys.exit(%d)\n"                       \
    "main()"

/* Both take a format and its arguments, as printf() does. */
#define ADD_ARGUMENT(invocation, ...) must(vec_push(&(invocation)->argv, must_format(__VA_ARGS__)))
#define ADD_VARIABLE(invocation, ...) \
    must(vec_push(&(invocation)->environment, must_format(__VA_ARGS__)))

/* Sets the variable `name` to the folders in `front`, followed by the worker's own value. */
static void add_search_path(struct invocation *invocation, const char *name, const char *front)
{
    const char *inherited = getenv(name);
    if (!inherited)
        inherited = "";
    const char *separator = *front && *inherited ? ":" : "";
    ADD_VARIABLE(invocation, "%s=%s%s%s", name, front, separator, inherited);
}

/* Whether one of the invocation's first `count` variables has the name of `entry`, "NAME=value". */
static bool has_variable(const struct invocation *invocation, size_t count, const char *entry)
{
    size_t name_and_sign = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < count; i++)
        if (strncmp(entry, invocation->environment.items[i], name_and_sign) == 0)
            return true;
    return false;
}

/*
 * Adds the worker's own variables, apart from those that the invocation sets. A launcher such as
 * srun may have made the worker a rank, and brought it the paths of another machine.
 */
static void inherit_environment(struct invocation *invocation)
{
    size_t set_count = invocation->environment.count;
    for (char **entry = environ; *entry; entry++)
        if (!has_variable(invocation, set_count, *entry))
            ADD_VARIABLE(invocation, "%s", *entry);
    environment_remove_rank(&invocation->environment);
    environment_remove_threads(&invocation->environment);
    environment_repair_paths(&invocation->environment, (char *[]){NULL});
}

static void add_python(struct invocation *invocation, const struct msg_function *runtime,
                       const struct settings *settings, const char *program_folder)
{
    ADD_ARGUMENT(invocation, "%s", *settings->python ? settings->python : runtime->interpreter);
    ADD_ARGUMENT(invocation, "-c");
    ADD_ARGUMENT(invocation, PYTHON_PROGRAM, NO_PACKAGE_STATUS);
    ADD_ARGUMENT(invocation, "%s/../lib/libtreadle-executor.so", program_folder);

    ADD_VARIABLE(invocation, "PYTHONHASHSEED=%lu", runtime->hash_seed);
}

/* An absolute path lets a task connect to its own cluster from any folder. */
static void add_cluster_file(struct invocation *invocation, const struct settings *settings)
{
    char cluster_file[PATH_MAX];
    if (realpath(settings->cluster_file, cluster_file))
        ADD_VARIABLE(invocation, "TREADLE_CLUSTER_FILE=%s", cluster_file);
}

/* A Python task sees only its worker's GPU, which is therefore every library's default device. */
static void add_visible_gpus(struct invocation *invocation, const struct worker_action *start,
                             const struct device *device)
{
    bool has_gpu = device->is_gpu && !start->is_cpu_only;
    if (is_python(start->function) || start->is_cpu_only)
        ADD_VARIABLE(invocation, "CUDA_VISIBLE_DEVICES=%s", has_gpu ? device->id : "");
}

/* A command has its submitter's environment, to which the shell executor adds the counts. */
static void add_threads(struct invocation *invocation, const struct msg_function *runtime,
                        uint64_t threads)
{
    if (is_command(runtime))
        ADD_VARIABLE(invocation, THREADS_VARIABLE "=%lu", threads);
    else
        environment_set_threads(&invocation->environment, threads);
}

bool invocation_for(struct invocation *invocation, const struct worker_action *start,
                    uint64_t threads, const struct settings *settings, const struct device *device,
                    struct error *err)
{
    const struct msg_function *runtime = start->function;
    char program[PATH_MAX];
    size_t size = sizeof program;
    int code = uv_exepath(program, &size);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot find the worker's program: %s", uv_strerror(code));
    const char *program_folder = dirname(program);

    if (is_python(runtime))
        add_python(invocation, runtime, settings, program_folder);
    else if (is_command(runtime))
        ADD_ARGUMENT(invocation, "%s/treadle-shell", program_folder);
    else if (strcmp(runtime->language, "c") == 0)
        ADD_ARGUMENT(invocation, "%s/treadle-executor", program_folder);
    else
        return fail(err, TREADLE_UNSUPPORTED, "this worker cannot run '%s' tasks",
                    runtime->language);
    ADD_ARGUMENT(invocation, "%d", getpid());

    const char *search_path = is_python(runtime) ? "PYTHONPATH" : "LD_LIBRARY_PATH";
    add_search_path(invocation, search_path, runtime->import_path);
    add_visible_gpus(invocation, start, device);
    if (!is_command(runtime))
        add_cluster_file(invocation, settings);
    inherit_environment(invocation);
    add_threads(invocation, runtime, threads);

    must(vec_push(&invocation->argv, NULL));
    must(vec_push(&invocation->environment, NULL));
    return true;
}

void invocation_free(struct invocation *invocation)
{
    vec_each(argument, &invocation->argv)
        free(*argument);
    vec_each(variable, &invocation->environment)
        free(*variable);
    vec_free(&invocation->argv);
    vec_free(&invocation->environment);
}
