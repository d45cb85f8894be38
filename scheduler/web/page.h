/* The files of page/, which are built into the program. */
#pragma once

#include "common/base/base.h"

struct page_file {
    const char *name, *type;
    const char *start, *end;
};

/* NULL if there is none of that name. */
const struct page_file *page_file_named(const char *name);
