/* The files of the dashboard's page. They are built into the program from the folder page/. */
#pragma once

#include "common/base/base.h"

struct page_file {
    const char *name;
    const char *content_type;
    const char *start, *end; /* of the contents, which do not end with a NUL */
};

/* Returns a static record, or NULL if the page has no such file. */
const struct page_file *page_file_named(const char *name);
