/*
 * The public calls that make a function of a plugin or of CUDA source. They read and check the code
 * here, without running or compiling it, and register it with the scheduler.
 */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/code/function.h"
#include "client/lib/code/kernel_package.h"
#include "client/lib/code/symbols.h"
#include "common/os/file.h"

#include <limits.h>

/* ---- Plugins ---- */

static bool register_plugin(treadle_client *client, const char *path, struct msg_function message,
                            treadle_function **function, struct error *err)
{
    struct bytes plugin = {0};
    if (!file_read(path, CODE_LIMIT, &plugin, err))
        return false;
    bool ok = symbols_find_versions(bytes_span(&plugin), &message, err);
    if (ok)
        ok = function_register(client, message, bytes_span(&plugin), function, err);
    else
        error_add_context(err, "plugin %s", path);
    bytes_free(&plugin);
    return ok;
}

static bool load_plugin(treadle_client *client, const char *path, const char *name,
                        const treadle_load_options *given, treadle_function **function,
                        struct error *err)
{
    treadle_load_options options;
    if (!client_check(client, err) || !api_require(path, "the plugin's path", err) ||
        !api_require(name, "the function's name", err) ||
        !api_require(function, "the place for the function", err))
        return false;
    if (!api_read_struct(&options, sizeof options, given, "treadle_load_options", err))
        return false;
    *function = NULL;

    size_t library_path_length = options.library_path ? strlen(options.library_path) : 0;
    if (strlen(name) > NAME_MAX || library_path_length > PATH_MAX)
        return fail(err, TREADLE_INVALID,
                    "a function's name may have %d bytes, and its library path %d", NAME_MAX,
                    PATH_MAX);

    struct msg_function message = {
        .name = name,
        .language = "c",
        .import_path = options.library_path,
    };
    return register_plugin(client, path, message, function, err);
}

treadle_status treadle_load_with(treadle_client *client, const char *path, const char *name,
                                 const treadle_load_options *options, treadle_function **function)
{
    struct error err;
    return api_finish(load_plugin(client, path, name, options, function, &err), &err);
}

treadle_status treadle_load(treadle_client *client, const char *path, const char *name,
                            treadle_function **function)
{
    return treadle_load_with(client, path, name, NULL, function);
}

/* ---- Kernels ---- */

static bool register_kernel(treadle_client *client, const treadle_kernel *kernel, struct span text,
                            treadle_function **function, struct error *err)
{
    struct kernel_source source = {
        .text = text,
        .file = kernel->path ? kernel->path : "source",
        .first_line = 1,
        .entry = kernel->entry,
    };
    struct kernel_package package;
    bool ok = kernel_package_build(&source, &package, err);
    if (ok)
        ok = function_register(client, kernel_package_function(&package), bytes_span(&package.code),
                               function, err);
    else
        error_add_context(err, "%s", source.file);
    kernel_package_free(&package);
    return ok;
}

static bool load_kernel(treadle_client *client, const treadle_kernel *given,
                        treadle_function **function, struct error *err)
{
    treadle_kernel kernel;
    if (!client_check(client, err) || !api_require(function, "the place for the function", err))
        return false;
    if (!api_read_struct(&kernel, sizeof kernel, given, "treadle_kernel", err))
        return false;
    *function = NULL;

    if (kernel.source) {
        struct span text = {kernel.source, strlen(kernel.source)};
        return register_kernel(client, &kernel, text, function, err);
    }
    if (!kernel.path)
        return fail(err, TREADLE_INVALID, "a kernel needs its source, or the path of that");

    struct bytes contents = {0};
    if (!file_read(kernel.path, KERNEL_SOURCE_LIMIT, &contents, err))
        return false;
    bool ok = register_kernel(client, &kernel, bytes_span(&contents), function, err);
    bytes_free(&contents);
    return ok;
}

treadle_status treadle_load_kernel(treadle_client *client, const treadle_kernel *kernel,
                                   treadle_function **function)
{
    struct error err;
    return api_finish(load_kernel(client, kernel, function, &err), &err);
}
