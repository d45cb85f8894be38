/* A table keeps all of its cells until the end, when the width of each column is known. */
#include "client/cli/ui/table.h"

#include "client/cli/ui/console.h"
#include "common/base/must.h"
#include "common/text/safe_text.h"

#include <stdarg.h>

/* A longer cell pushes the rest of its own row to the right, and leaves the other rows alone. */
enum {
    COLUMN_WIDTH_LIMIT = 48
};

struct table table_start(const char *headings)
{
    struct table table = {0};
    while (*headings) {
        int length = (int)strcspn(headings, " ");
        table_add(&table, "%.*s", length, headings);
        table.column_count++;
        headings += length;
        if (*headings == ' ')
            headings++;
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
    must(vec_push(&table->cells, printable_copy(cell)));
    free(cell);
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        if (console_takes_column(*text))
            width++;
    return width;
}

/* The last cell that has text is not padded, so that no line ends in spaces. */
static void print_row(FILE *out, char *const *cells, const size_t *widths, size_t count)
{
    while (count > 1 && !*cells[count - 1])
        count--;
    for (size_t i = 0; i + 1 < count; i++) {
        size_t padding = widths[i] - min_u64(width_of(cells[i]), widths[i]);
        fprintf(out, "%s%*s  ", cells[i], (int)padding, "");
    }
    fprintf(out, "%s\n", cells[count - 1]);
}

void table_finish(struct table *table, FILE *out)
{
    size_t *widths = must_alloc(table->column_count * sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->column_count;
        size_t width = min_u64(width_of(table->cells.items[i]), COLUMN_WIDTH_LIMIT);
        widths[column] = max_u64(widths[column], width);
    }
    for (size_t i = 0; i < table->cells.count; i += table->column_count)
        print_row(out, table->cells.items + i, widths, table->column_count);

    vec_each(cell, &table->cells)
        free(*cell);
    vec_free(&table->cells);
    free(widths);
}
