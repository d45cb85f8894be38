/* Case is converted without <ctype.h>, whose functions follow the locale of the user's program. */
#include "common/text/text.h"

#include <stdarg.h>
#include <stdio.h>

static char to_variable_character(char c)
{
    if (c == '-')
        return '_';
    if (c >= 'a' && c <= 'z')
        return (char)(c - 'a' + 'A');
    return c;
}

bool word_equal(const char *a, const char *b)
{
    while (*a && to_variable_character(*a) == to_variable_character(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

void text_to_variable_name(char *name)
{
    for (char *c = name; *c; c++)
        *c = to_variable_character(*c);
}

void text_append(char *text, size_t capacity, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, capacity - length, format, arguments);
    va_end(arguments);
}
