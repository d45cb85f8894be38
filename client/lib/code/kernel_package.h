/*
 * Packages CUDA source as the code of a function. The source is not compiled here, since the result
 * would depend on the worker's GPU. These functions need no client and no lock.
 */
#pragma once

#include "proto/codec/code.h"
#include "proto/codec/definition.h"

#define KERNEL_SOURCE_LIMIT (16 * MIB)

struct kernel_source {
    struct span text;
    const char *file;    /* the file that compile errors are to name */
    uint32_t first_line; /* the line of that file on which `text` starts */
    const char *entry;   /* such as "scale" or "ops::scale<float>"; NULL if there is one kernel */
};

/* A package owns all that it points at. */
struct kernel_package {
    char *entry;            /* the kernel to launch */
    VEC(char *) parameters; /* the names of its parameters; "" for one that has no name */
    struct bytes code;      /* an encoded `kernel` message */
};

/*
 * Finds the entry in the source, and builds its package, which keeps no pointer into `source`. The
 * caller must free the package, even after a failure.
 */
bool kernel_package_build(const struct kernel_source *source, struct kernel_package *package,
                          struct error *err);
void kernel_package_free(struct kernel_package *package);

/* The message that defines the package's function. Its name points into the package. */
static inline struct msg_function kernel_package_function(const struct kernel_package *package)
{
    return (struct msg_function){
        .name = package->entry,
        .language = "c",
        .form = FORM_KERNEL,
        .has_cuda = true,
        .needs_gpu = true,
    };
}
