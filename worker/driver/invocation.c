#include "worker/driver/invocation.h"

#include "common/base/must.h"
#include "proto/codec/code.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>
#include <uv.h>

/* "-c" puts the worker's folder first on the import path, where it has no business. */
#define PYTHON_PROGRAM                         \
    "import sys\n"                             \
    "sys.path = [p for p in sys.path if p]\n"  \
    "try:\n"                                   \
    "    from treadle._executor import main\n" \
    "except Exception:\n"                      \
    "    sys.excepthook(*sys.exc_info())\n"    \
    "    sys.exit(%d)\n"                       \
    "main()"

#define ADD(list, ...) must(vec_push(list, must_format(__VA_ARGS__)))

static void add_search_path(struct invocation *invocation, const char *name, const char *first)
{
    const char *inherited = getenv(name);
    inherited = inherited ? inherited : "";
    ADD(&invocation->environment, "%s=%s%s%s", name, first, *first && *inherited ? ":" : "",
        inherited);
}

/* Adds the worker's own variables, but for those that have been set. */
static void inherit_environment(struct invocation *invocation)
{
    size_t set_count = invocation->environment.count;
    for (char **entry = environ; *entry; entry++) {
        bool is_set = false;
        for (size_t i = 0; i < set_count; i++)
            is_set |=
                strncmp(*entry, invocation->environment.items[i], strcspn(*entry, "=") + 1) == 0;
        if (!is_set)
            ADD(&invocation->environment, "%s", *entry);
    }
}

/* As a command does, it sees only its worker's GPU, so that is every library's default one. */
static void add_python(struct invocation *invocation, const struct msg_function *runtime,
                       const struct settings *settings, const char *folder,
                       const struct device *device)
{
    ADD(&invocation->argv, "%s", *settings->python ? settings->python : runtime->interpreter);
    ADD(&invocation->argv, "-c");
    ADD(&invocation->argv, PYTHON_PROGRAM, NO_PACKAGE_STATUS);
    ADD(&invocation->argv, "%s/../lib/libtreadle-executor.so", folder);
    ADD(&invocation->environment, "CUDA_VISIBLE_DEVICES=%s", device->is_gpu ? device->id : "");
    ADD(&invocation->environment, "PYTHONHASHSEED=%lu", runtime->hash_seed);

    /* By this a task finds its own cluster, from whichever folder it runs in. */
    char cluster_file[PATH_MAX];
    if (realpath(settings->cluster_file, cluster_file))
        ADD(&invocation->environment, "TREADLE_CLUSTER_FILE=%s", cluster_file);
}

bool invocation_for(struct invocation *invocation, const struct msg_function *runtime,
                    const struct settings *settings, const struct device *device, struct error *err)
{
    char self[PATH_MAX];
    size_t size = sizeof self;
    int code = uv_exepath(self, &size);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot find the worker's program: %s", uv_strerror(code));
    const char *folder = dirname(self);

    if (is_python(runtime))
        add_python(invocation, runtime, settings, folder, device);
    else if (is_command(runtime) || strcmp(runtime->language, "c") == 0)
        ADD(&invocation->argv, "%s/treadle-%s", folder, is_command(runtime) ? "shell" : "executor");
    else
        return fail(err, TREADLE_UNSUPPORTED, "this worker cannot run '%s' tasks",
                    runtime->language);
    ADD(&invocation->argv, "%d", getpid());
    add_search_path(invocation, is_python(runtime) ? "PYTHONPATH" : "LD_LIBRARY_PATH",
                    runtime->import_path);
    inherit_environment(invocation);
    must(vec_push(&invocation->argv, NULL) && vec_push(&invocation->environment, NULL));
    return true;
}

void invocation_free(struct invocation *invocation)
{
    vec_each(word, &invocation->argv)
        free(*word);
    vec_each(entry, &invocation->environment)
        free(*entry);
    vec_free(&invocation->argv);
    vec_free(&invocation->environment);
}
