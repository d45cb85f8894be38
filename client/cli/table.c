#include "client/cli/table.h"

#include "client/cli/output.h"
#include "common/base/must.h"

#include <stdarg.h>

/* A longer cell pushes the rest of its own row to the right, rather than all rows. */
enum {
    WIDTH_LIMIT = 48
};

struct table table_start(const char *headings)
{
    struct table table = {0};
    while (*headings) {
        int length = (int)strcspn(headings, " ");
        table_add(&table, "%.*s", length, headings);
        table.column_count++;
        headings += length + (headings[length] == ' ');
    }
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    char *cell;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&cell, format, arguments) >= 0);
    va_end(arguments);
    must(vec_push(&table->cells, printable(cell)));
    free(cell);
}

/* In characters: UTF-8's continuation bytes take no room. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_row(FILE *out, char *const *cells, const size_t *widths, size_t count)
{
    while (count > 1 && !*cells[count - 1])
        count--;
    for (size_t i = 0; i + 1 < count; i++)
        fprintf(out, "%s%*s  ", cells[i], (int)(widths[i] - min_u64(width_of(cells[i]), widths[i])),
                "");
    fprintf(out, "%s\n", cells[count - 1]);
}

void table_finish(struct table *table, FILE *out)
{
    size_t *widths = must_alloc(table->column_count * sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t *width = &widths[i % table->column_count];
        *width = max_u64(*width, min_u64(width_of(table->cells.items[i]), WIDTH_LIMIT));
    }
    for (size_t i = 0; i < table->cells.count; i += table->column_count)
        print_row(out, table->cells.items + i, widths, table->column_count);
    vec_each(cell, &table->cells)
        free(*cell);
    vec_free(&table->cells);
    free(widths);
}
