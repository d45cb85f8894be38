/* Fills a struct of function pointers from a library that was loaded at run time. */
#pragma once

#include "common/base/base.h"

#include <dlfcn.h>

struct entry_point {
    const char *name;
    size_t offset; /* in the struct */
};

/* Returns the name of the first that `library` lacks, or NULL. */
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
