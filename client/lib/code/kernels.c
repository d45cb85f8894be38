/* Functions made of CUDA source. */
#include "client/lib/client.h"
#include "client/lib/code/kernel_source.h"
#include "common/os/file.h"

static bool ship(treadle_client *client, const struct kernel_source *source,
                 treadle_function **function, struct error *err)
{
    struct kernel_package package;
    bool ok = (kernel_pack(source, &package, err) || fail_within(err, "%s", source->file)) &&
              function_register(client, kernel_function(&package), bytes_span(&package.code),
                                function, err);
    kernel_package_free(&package);
    return ok;
}

static bool load(treadle_client *client, const treadle_kernel *given, treadle_function **function,
                 struct error *err)
{
    treadle_kernel kernel;
    if (!check_client(client, err) || !require(function, "the place for the function", err) ||
        !struct_read(&kernel, sizeof kernel, given, "treadle_kernel", err))
        return false;
    *function = NULL;
    if (!kernel.source && !kernel.path)
        return fail(err, TREADLE_INVALID, "a kernel needs its source, or the path of that");

    struct bytes contents = {0};
    if (!kernel.source && !file_read(kernel.path, KERNEL_SOURCE_LIMIT, &contents, err))
        return false;
    struct kernel_source source = {
        .text = kernel.source ? (struct span){kernel.source, strlen(kernel.source)}
                              : bytes_span(&contents),
        .file = kernel.path ? kernel.path : "source",
        .first_line = 1,
        .entry = kernel.entry,
    };
    bool ok = ship(client, &source, function, err);
    bytes_free(&contents);
    return ok;
}

treadle_status treadle_load_kernel(treadle_client *client, const treadle_kernel *kernel,
                                   treadle_function **function)
{
    struct error err;
    return status_of(load(client, kernel, function, &err), &err);
}
