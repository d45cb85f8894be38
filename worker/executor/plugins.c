#include "common/os/file.h"
#include "worker/executor/executor.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void function_add(struct executor *executor, const struct msg_function *message)
{
    struct loaded_function *function = NEW(struct loaded_function);
    struct error err;
    must(map_put(&executor->functions, message->id, function));
    if (!definition_init(&function->definition, &executor->codes, message, &err))
        die(executor, &err);
}

void function_forget(struct executor *executor, uint64_t id)
{
    struct loaded_function *function = map_remove(&executor->functions, id);
    definition_free(&function->definition);
    free(function);
}

/* From memory, so that no file system is needed and nothing is left behind. */
static void *load(const struct code *code, struct error *err)
{
    int fd = memfd_create("treadle-plugin", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    void *handle = NULL;
    if (fd < 0 || !file_write_all(fd, bytes_span(&code->contents)))
        error_set_errno(err, "cannot load the plugin");
    else if (!(handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        error_set(err, TREADLE_FAILED, "cannot load the plugin: %s", dlerror());

    /* The loader knows a library by its path, so a loaded one's number must not be used again. */
    if (!handle && fd >= 0)
        close(fd);
    return handle;
}

static void *plugin_of(struct executor *executor, const struct code *code, struct error *err)
{
    vec_each(plugin, &executor->plugins)
        if (plugin->code == code)
            return plugin->handle;
    void *handle = load(code, err);
    if (handle)
        must(vec_push(&executor->plugins, (struct plugin){code, handle}));
    return handle;
}

static task_function *find(void *plugin, const char *prefix, const char *name)
{
    char *symbol = must_format("%s%s", prefix, name);
    task_function *entry = dlsym(plugin, symbol);
    free(symbol);
    return entry;
}

bool function_resolve(struct executor *executor, struct loaded_function *function,
                      struct error *err)
{
    if (function->entry)
        return true;
    if (executor->run_python) {
        function->entry = executor->run_python;
        function->closure = function;
        return true;
    }
    if (function->definition.message.form == FORM_BUILT_IN)
        return built_in_resolve(function, err);
    if (function->definition.message.form == FORM_KERNEL)
        return kernel_resolve(executor, function, err);
    void *plugin = plugin_of(executor, function->definition.code, err);
    if (!plugin)
        return false;

    const char *name = function->definition.message.name;
    function->entry = executor->device->is_gpu ? find(plugin, CUDA_SYMBOL_PREFIX, name) : NULL;
    function->is_cuda = function->entry != NULL;
    if (!function->entry)
        function->entry = find(plugin, CPU_SYMBOL_PREFIX, name);
    return function->entry ||
           fail(err, TREADLE_NOT_FOUND, "the plugin has no version of '%s' for this device", name);
}
