/* CUDA source as it is shipped. Compiling waits for the worker, whose GPU it depends on. */
#pragma once

#include "proto/codec/code.h"

enum {
    KERNEL_SOURCE_LIMIT = 16 << 20 /* bytes */
};

struct kernel_source {
    struct span text;
    const char *file; /* with `first_line`, where compile errors are to say that it is */
    uint32_t first_line;
    const char *entry; /* such as "scale" or "ops::scale<float>"; NULL for its only kernel */
};

/* It owns all of this. */
struct kernel_package {
    char *entry;
    VEC(char *) parameters; /* their names; "" for one that has none */
    struct bytes code;      /* an encoded `kernel` */
};

/* The caller frees the package, even after a failure. */
bool kernel_pack(const struct kernel_source *source, struct kernel_package *package,
                 struct error *err);
void kernel_package_free(struct kernel_package *package);

static inline struct msg_function kernel_function(const struct kernel_package *package)
{
    return (struct msg_function){.name = package->entry,
                                 .needs_gpu = true,
                                 .language = "c",
                                 .has_cuda = true,
                                 .form = FORM_KERNEL};
}
