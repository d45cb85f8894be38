/* Aligned columns of text, made safe for a terminal. */
#pragma once

#include "common/base/vec.h"

#include <stdio.h>

struct table {
    size_t column_count;
    VEC(char *) cells; /* row by row */
};

/* A table whose first row is `headings`, which are separated by spaces. */
struct table table_start(const char *headings);

/* Adds the next cell. */
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2);

/* Prints it, and frees it. */
void table_finish(struct table *table, FILE *out);
