/* Fills a struct of function pointers from a library that was loaded with dlopen(). */
#pragma once

#include "common/base/base.h"

#include <dlfcn.h>

struct entry_point {
    const char *name; /* of the symbol */
    size_t offset;    /* of its function pointer in the struct */
};

/*
 * Looks up each of the `count` entry points in `library`, and stores its address in the struct at
 * `functions`. Returns NULL on success, or else the name of the first symbol that is missing.
 */
static inline const char *entry_points_find(void *library, const struct entry_point *wanted,
                                            size_t count, void *functions)
{
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, wanted[i].name);
        if (!function)
            return wanted[i].name;
        memcpy((char *)functions + wanted[i].offset, &function, sizeof function);
    }
    return NULL;
}
