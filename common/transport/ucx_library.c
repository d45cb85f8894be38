#include "common/transport/ucx_library.h"

#include "common/transport/ucx_internal.h"

#include "common/os/entry_points.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* UCX's header uses this without declaring it in every release. */
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

enum {
    OLDEST_MINOR_VERSION = 13
};

/* Loading and logging are per process in UCX, so they cannot help being so here. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static bool handler_installed;
static bool loaded_by_us; /* and not by the program, whose use of UCX we must not silence */
static _Thread_local struct {
    bool is_ours;
    const struct logger *log;
    char complaint[256];
} thread;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
on_log(const char *file, unsigned line, const char *function, ucs_log_level_t level,
       const ucs_log_component_config_t *component, const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)component;
    if (level == UCS_LOG_LEVEL_FATAL || !(thread.is_ours || loaded_by_us))
        return UCS_LOG_FUNC_RC_CONTINUE;

    char text[sizeof thread.complaint];
    vsnprintf(text, sizeof text, format, arguments);
    if (level == UCS_LOG_LEVEL_ERROR)
        memcpy(thread.complaint, text, sizeof text);
    bool is_news = level <= UCS_LOG_LEVEL_WARN && !ucx_complains_only_of_tuning(text);
    log_at(thread.log, is_news ? LOG_WARNING : LOG_DEBUG, "UCX: %s", text);
    return UCS_LOG_FUNC_RC_STOP;
}

/* Left to the loader, a libucp of the user's would get the lower layers of Treadle's own UCX. */
static void open_layers_beside(const char *path)
{
    static const char *const layers[] = {"libucm", "libucs", "libuct"};
    const char *slash = strrchr(path, '/'), *suffix = slash ? strstr(slash, ".so") : NULL;
    for (size_t i = 0; suffix && i < COUNT_OF(layers); i++) {
        char layer[PATH_MAX];
        snprintf(layer, sizeof layer, "%.*s/%s%s", (int)(slash - path), path, layers[i], suffix);
        void *handle = dlopen(layer, RTLD_LAZY | RTLD_NODELETE);
        if (handle)
            dlclose(handle);
    }
}

/* UCX's constructors take over these signals, which are the program's to handle. */
static void *open_keeping_signals(const char *path)
{
    static const int numbers[] = {SIGHUP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    struct sigaction before[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], NULL, &before[i]);
    open_layers_beside(path);
    void *handle = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &before[i], NULL);
    return handle;
}

static void *open_library(const char *path, struct error *err)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    if (!handle) {
        handle = open_keeping_signals(path);
        loaded_by_us = handle != NULL;
    }
    if (!handle) {
        error_set(err, TREADLE_UNSUPPORTED, "cannot load UCX: %s", dlerror());
    } else if (!handler_installed && !getenv("UCX_LOG_LEVEL")) {
        __typeof__(&ucs_log_push_handler) push_handler = dlsym(handle, "ucs_log_push_handler");
        if (push_handler)
            push_handler(on_log);
        handler_installed = push_handler != NULL;
    }
    return handle;
}

static bool resolve(struct ucx_library *library, void *handle, const char *path, struct error *err)
{
    static const struct entry_point entry_points[] = {
#define X(name) {#name, offsetof(struct ucx_library, name)},
        UCX_FUNCTIONS(X)
#undef X
    };
    const char *missing = entry_points_find(handle, entry_points, COUNT_OF(entry_points), library);
    if (missing)
        return fail(err, TREADLE_UNSUPPORTED, "%s is not UCX 1.%d or later: it lacks %s", path,
                    OLDEST_MINOR_VERSION, missing);

    library->ucp_get_version(&library->major, &library->minor, &library->release);
    if (library->major == 1 && library->minor < OLDEST_MINOR_VERSION)
        return fail(err, TREADLE_UNSUPPORTED, "%s is UCX 1.%u; Treadle needs 1.%d or later", path,
                    library->minor, OLDEST_MINOR_VERSION);
    return true;
}

static bool load_chosen(struct ucx_library *library, const struct ucx_choice *choice,
                        struct error *err)
{
    const struct ucx_candidate *candidate = choice->candidates;
    void *handle = open_library(candidate->path, err);
    if (!handle && choice->count > 1)
        handle = open_library((++candidate)->path, err);
    if (!handle)
        return false;
    bool ok = resolve(library, handle, candidate->path, err);
    if (ok)
        library->reason = ucx_reason_for(choice, candidate, ucx_file_of(library->ucp_cleanup));
    dlclose(handle);
    return ok;
}

bool ucx_library_load(struct ucx_library *library, const char *setting, struct error *err)
{
    struct ucx_choice choice;
    pthread_mutex_lock(&loading);
    ucx_choose(setting, &choice);
    bool ok = load_chosen(library, &choice, err);
    pthread_mutex_unlock(&loading);
    return ok;
}

const char *ucx_file_of(const void *function)
{
    Dl_info info;
    return dladdr(function, &info) ? info.dli_fname : "";
}

void ucx_library_log_to(const struct logger *log)
{
    thread.is_ours = true;
    thread.log = log;
    thread.complaint[0] = '\0';
}

const char *ucx_library_last_complaint(void)
{
    return thread.complaint;
}
