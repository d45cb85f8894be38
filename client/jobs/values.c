/* Single values of a job file: numbers, names and keys. */
#include "client/jobs/reader.h"
#include "common/text/units.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

struct nodes items_of(const struct yaml_node *const *node)
{
    if (*node && (*node)->kind == YAML_LIST)
        return (struct nodes){(*node)->list.items, (*node)->list.count};
    return (struct nodes){node, *node != NULL};
}

/* ---- Numbers ---- */

bool read_count(struct reader *reader, const struct yaml_node *node, uint64_t least, uint64_t most,
                uint64_t *value)
{
    if (!node)
        return true;
    if (!expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_count(node->text, value, reader->err))
        return fail_within_at(reader, node);
    return (*value >= least && *value <= most) ||
           fail_at(reader, node, "%" PRIu64 " is not from %" PRIu64 " to %" PRIu64, *value, least,
                   most);
}

bool read_size(struct reader *reader, const struct yaml_node *node, uint64_t *value)
{
    struct amount amount;
    if (!node)
        return true;
    if (!expect(reader, node, YAML_SCALAR))
        return false;
    if (strchr(node->text, '%'))
        return fail_at(reader, node, "expected a size such as 4GB, since workers may differ");
    if (!parse_amount(node->text, &amount, reader->err))
        return fail_within_at(reader, node);
    *value = amount.bytes;
    return *value <= ALLOCATION_LIMIT ||
           fail_at(reader, node, "no worker can hold %s", format_size(*value).text);
}

bool is_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end > text && !*end && errno == 0;
}

bool is_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end > text && !*end && !text[strspn(text, DIGITS "+-.eE")] && isfinite(*value);
}

/* ---- Names ---- */

size_t identifier_length(const char *text)
{
    return strspn(text, DIGITS) > 0 ? 0 : strspn(text, LETTERS DIGITS);
}

static bool is_control(char c)
{
    return (unsigned char)c < ' ' || c == '\x7f';
}

bool check_name(struct reader *reader, const struct yaml_node *node, const char *name, size_t limit)
{
    if (!*name || strlen(name) > limit)
        return fail_at(reader, node, "this name has %zu bytes; it may have 1 to %zu", strlen(name),
                       limit);
    for (; *name; name++)
        if (is_control(*name))
            return fail_at(reader, node, "a name cannot have a line break or a control character");
    return true;
}

char *name_from(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--; /* to the start of a character */
    char *name = length > 0 ? must_format("%.*s", (int)length, text) : must_copy_text("job");
    for (char *c = name; *c; c++)
        if (is_control(*c))
            *c = ' ';
    return name;
}

/* ---- Keys ---- */

/* As in Compose files, these are there to hold anchors. */
static bool is_extension(const char *key)
{
    return strncmp(key, "x-", 2) == 0;
}

bool read_keys(struct reader *reader, const struct yaml_node *map, const char *const *names,
               size_t count, const struct yaml_node **values)
{
    if (!expect(reader, map, YAML_MAP))
        return false;
    vec_each(pair, &map->map) {
        if (is_extension(pair->key->text))
            continue;
        size_t i = 0;
        while (i < count && !word_equal(pair->key->text, names[i]))
            i++;
        if (i == count)
            return fail_unknown_key(reader->yaml, pair->key, names, count, reader->err);
        if (values[i])
            return fail_at(reader, pair->key, "'%s' is given twice", names[i]);
        values[i] = pair->value;
    }
    return true;
}

/* ---- Text ---- */

void free_texts(text_list *texts)
{
    vec_each(text, texts)
        free((char *)*text);
    vec_free(texts);
}
