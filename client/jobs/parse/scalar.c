/* Numbers and names, read from the text of single values. */
#include "client/jobs/parse/scalar.h"

#include "common/base/must.h"

#include <errno.h>
#include <math.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* ---- Numbers ---- */

bool scalar_parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end > text && *end == '\0' && errno == 0;
}

bool scalar_parse_priority(const char *text, int32_t *priority)
{
    int64_t value;
    if (!scalar_parse_integer(text, &value) || value < INT32_MIN || value > INT32_MAX)
        return false;
    *priority = (int32_t)value;
    return true;
}

bool scalar_parse_real(const char *text, double *value)
{
    /* strtod() alone would also accept hexadecimal, "inf" and "nan". */
    if (strspn(text, DIGITS "+-.eE") != strlen(text))
        return false;
    char *end;
    *value = strtod(text, &end);
    return end > text && *end == '\0' && isfinite(*value);
}

/* `suffix` is what follows the number at the start of a fraction: "", "%", or such as "/4". */
static bool parse_denominator(const char *suffix, double *denominator)
{
    if (*suffix == '/')
        return scalar_parse_real(suffix + 1, denominator) && *denominator > 0;
    if (strcmp(suffix, "%") == 0) {
        *denominator = 100;
        return true;
    }
    *denominator = 1;
    return *suffix == '\0';
}

bool scalar_parse_fraction(const char *text, double *value)
{
    size_t length = strcspn(text, "%/");
    char *numerator = must_format("%.*s", (int)length, text);
    double denominator;
    bool ok = scalar_parse_real(numerator, value) && parse_denominator(text + length, &denominator);
    free(numerator);
    if (ok)
        *value /= denominator;
    return ok;
}

/* ---- Names ---- */

size_t scalar_identifier_length(const char *text)
{
    bool starts_with_digit = strspn(text, DIGITS) > 0;
    return starts_with_digit ? 0 : strspn(text, LETTERS DIGITS "_");
}

static bool is_control_character(char c)
{
    return (unsigned char)c < ' ' || c == '\x7f';
}

bool scalar_has_control_character(const char *text)
{
    for (const char *c = text; *c; c++)
        if (is_control_character(*c))
            return true;
    return false;
}

static bool is_utf8_continuation(char c)
{
    return (c & 0xc0) == 0x80;
}

char *scalar_to_name(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && is_utf8_continuation(text[length]))
        length--;
    if (length == 0)
        return must_copy_text("job");

    char *name = must_format("%.*s", (int)length, text);
    for (char *c = name; *c; c++)
        if (is_control_character(*c))
            *c = ' ';
    return name;
}
