/* Prints text in aligned columns. The text is made safe for a terminal, as by print_line(). */
#pragma once

#include "common/base/vec.h"

#include <stdio.h>

struct table {
    size_t column_count;
    VEC(char *) cells; /* row by row; the table owns them */
};

/* Starts a table with a column for each of `headings`, which are separated by spaces. */
struct table table_start(const char *headings);

/* Adds the next cell. A new row begins when the last row is full. */
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table, whose last row must be full, and frees it. */
void table_finish(struct table *table, FILE *out);
