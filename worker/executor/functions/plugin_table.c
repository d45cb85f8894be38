/* Loads plugins from memory files, so that no file system is needed and nothing is left behind. */
#include "worker/executor/functions/plugin_table.h"

#include "common/base/must.h"
#include "common/os/file.h"
#include "proto/codec/definition.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void *write_and_open(int fd, const struct code *code, struct error *err)
{
    if (!file_write_all(fd, bytes_span(&code->contents))) {
        error_set_errno(err, "cannot load the plugin");
        return NULL;
    }

    /* A debugger opens a library by the same path, so the path must not go through /proc/self. */
    char folder[PATH_MAX];
    if (!realpath("/proc/self/fd", folder)) {
        error_set_errno(err, "cannot load the plugin");
        return NULL;
    }
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%d", folder, fd);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        error_set(err, TREADLE_FAILED, "cannot load the plugin: %s", dlerror());
    return handle;
}

/*
 * The descriptor of a loaded plugin stays open. The dynamic loader identifies a library by its
 * path, so it would take the next plugin with the same descriptor for this one.
 */
static void *load_plugin(const struct code *code, struct error *err)
{
    int fd = memfd_create("treadle-plugin", MFD_CLOEXEC);
    if (fd < 0) {
        error_set_errno(err, "cannot load the plugin");
        return NULL;
    }
    void *handle = write_and_open(fd, code, err);
    if (!handle)
        close(fd);
    return handle;
}

static void *get_or_load_plugin(struct plugin_table *table, const struct code *code,
                                struct error *err)
{
    void *handle = digest_map_get(&table->handles, code->hash.bytes);
    if (handle)
        return handle;
    handle = load_plugin(code, err);
    if (handle)
        must(digest_map_add(&table->handles, code->hash.bytes, handle));
    return handle;
}

static task_function *find_symbol(void *plugin, const char *prefix, const char *name)
{
    char *symbol = must_format("%s%s", prefix, name);
    task_function *function = dlsym(plugin, symbol);
    free(symbol);
    return function;
}

/*
 * nvcc links a plugin with a private copy of the CUDA runtime, which only the function from
 * <treadle/task.h> can reach. Other compilers' plugins usually depend on the shared runtime.
 */
static void *find_cuda_error_getter(void *plugin)
{
    void *getter = dlsym(plugin, "treadle_take_cuda_error");
    return getter ? getter : dlsym(plugin, "cudaGetLastError");
}

bool plugin_table_find_entry(struct plugin_table *table, const struct definition *function,
                             bool has_gpu, struct function_entry *entry, struct error *err)
{
    void *plugin = get_or_load_plugin(table, function->code, err);
    if (!plugin)
        return false;

    const char *name = function->message.name;
    task_function *cuda_version = has_gpu ? find_symbol(plugin, CUDA_SYMBOL_PREFIX, name) : NULL;
    task_function *run = cuda_version ? cuda_version : find_symbol(plugin, CPU_SYMBOL_PREFIX, name);
    if (!run)
        return fail(err, TREADLE_NOT_FOUND, "the plugin has no version of '%s' for this device",
                    name);
    *entry = (struct function_entry){
        .run = run,
        .is_cuda = cuda_version != NULL,
        .take_cuda_error = has_gpu ? find_cuda_error_getter(plugin) : NULL,
    };
    return true;
}
