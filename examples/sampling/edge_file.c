/*
 * Parses an edge list. A line holds a source, a target and any further columns. The fields are
 * separated by blanks, commas or semicolons, and may be quoted. A header may come first, and # or %
 * starts a comment. A file that could be misread as some other graph is rejected.
 */
#include "edge_file.h"

#include "../common/must.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t"
#define PUNCTUATION ",;"
#define COMMENT_MARKS "#%"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_SHOWN_LENGTH = 40, /* of a field that an error message quotes */
    LAST_ASCII = 127
};

struct reader {
    const char *path;
    size_t line_number;
    bool is_past_header;
    struct edge_list edges;
};

struct field {
    const char *text;
    size_t length;
    /* what follows the field: ' ' for any blanks, ',', ';', or 0 at the line's end */
    char separator;
};

/* Exits with a message that names the file and the current line. */
__attribute__((noreturn, format(printf, 2, 3))) static void reject_line(const struct reader *reader,
                                                                        const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    errx(EXIT_FAILURE, "%s:%zu: %s", reader->path, reader->line_number, cause);
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_line_end(const char *text)
{
    return *text == '\0' || is_one_of(*text, COMMENT_MARKS);
}

/* Returns the field at `*cursor`, without its quotes, and moves the cursor past its separator. */
static struct field next_field(const struct reader *reader, const char **cursor)
{
    const char *at = *cursor + strspn(*cursor, BLANKS);
    struct field field = {.text = at};
    if (is_one_of(*at, "\"'")) {
        field.text = at + 1;
        const char *closing = strchr(field.text, *at);
        if (!closing)
            reject_line(reader, "a quote is not closed");
        field.length = (size_t)(closing - field.text);
        at = closing + 1;
    } else {
        field.length = strcspn(at, BLANKS PUNCTUATION);
        at += field.length;
    }

    at += strspn(at, BLANKS);
    if (is_one_of(*at, PUNCTUATION))
        field.separator = *at++;
    else if (!is_line_end(at))
        field.separator = ' ';
    *cursor = at;
    return field;
}

static uint32_t parse_vertex(const struct reader *reader, struct field field, const char *role)
{
    int shown = field.length < MAX_SHOWN_LENGTH ? (int)field.length : MAX_SHOWN_LENGTH;
    if (field.length == 0)
        reject_line(reader, "the %s is missing", role);
    if (strspn(field.text, "0123456789") < field.length)
        reject_line(reader, "the %s \"%.*s\" is not a vertex id, which has only digits", role,
                    shown, field.text);
    unsigned long long id = strtoull(field.text, NULL, 10); /* an overflow gives ULLONG_MAX */
    if (id > MAX_VERTEX_ID)
        reject_line(reader, "the %s %.*s is above the limit on vertex ids, %u", role, shown,
                    field.text, MAX_VERTEX_ID);
    return (uint32_t)id;
}

static struct edge parse_edge(const struct reader *reader, const char *line)
{
    struct edge edge;
    struct field source = next_field(reader, &line);
    edge.source = parse_vertex(reader, source, "source");
    struct field target = next_field(reader, &line);
    edge.target = parse_vertex(reader, target, "target");
    /* Without this check, "1,004 7" would be read as an edge from 1 to 4. */
    if (target.separator && target.separator != source.separator)
        reject_line(reader, "the columns are separated by both '%c' and '%c'", source.separator,
                    target.separator);
    return edge;
}

static bool is_named(struct field field, const char *name)
{
    return field.length == strlen(name) && strncasecmp(field.text, name, field.length) == 0;
}

/*
 * Tells whether a field starts as a column's name would. Anything beyond ASCII counts as a letter.
 */
static bool is_word(struct field field)
{
    if (field.length == 0)
        return false;
    unsigned char initial = (unsigned char)*field.text;
    return isalpha(initial) || initial > LAST_ASCII || is_one_of(*field.text, "_:");
}

/*
 * Returns true if the file's first line is a header, and exits if it shows that the source is not
 * the first column. A header needs two words, so that a mistyped first edge is not skipped as one.
 */
static bool check_header(const struct reader *reader, const char *line)
{
    struct field field = next_field(reader, &line);
    bool starts_with_word = is_word(field);
    if (field.length == 0 || is_named(field, "target"))
        reject_line(reader, "the first column must be the source");

    bool has_more_words = false;
    while (starts_with_word && field.separator) {
        field = next_field(reader, &line);
        if (is_named(field, "source"))
            reject_line(reader, "the first column must be the source");
        if (is_word(field))
            has_more_words = true;
    }
    return has_more_words;
}

static void read_line(struct reader *reader, char *line, size_t length)
{
    if (memchr(line, '\0', length))
        reject_line(reader, "this is not plain text; decompress it, or save it as UTF-8");
    while (length > 0 && is_one_of(line[length - 1], "\r\n"))
        line[--length] = '\0';
    if (strchr(line, '\r'))
        reject_line(reader, "lines end in a bare CR; save the file with LF or CRLF");
    if (starts_with(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    /* The line that gives such a file's dimensions would be read as an edge. */
    if (starts_with(line, "%%MatrixMarket"))
        reject_line(reader,
                    "this is a Matrix Market file; remove this line and that of the dimensions");

    /* A spreadsheet saves an empty row as separators, and may quote a comment. */
    if (is_line_end(line + strspn(line, BLANKS PUNCTUATION "\"")))
        return;
    bool is_first = !reader->is_past_header;
    reader->is_past_header = true;
    if (is_first && check_header(reader, line))
        return;

    if (reader->edges.count == MAX_EDGES)
        reject_line(reader, "there are more than %u edges", MAX_EDGES);
    *edge_list_extend(&reader->edges, 1) = parse_edge(reader, line);
}

struct graph edge_file_read(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);

    struct reader reader = {.path = path};
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;
    while ((length = getline(&line, &capacity, file)) >= 0) {
        reader.line_number++;
        read_line(&reader, line, (size_t)length);
    }
    if (!feof(file))
        err(EXIT_FAILURE, "%s", path);
    free(line);
    fclose(file);

    if (reader.edges.count == 0)
        errx(EXIT_FAILURE, "%s: there are no edges", path);
    return graph_from_edges(reader.edges);
}
