#include "common/base/must.h"

#include <stdarg.h>
#include <stdio.h>

void out_of_memory(void)
{
    fputs("treadle: out of memory\n", stderr);
    abort();
}

char *must_copy_text(const char *text)
{
    char *copy = strdup(text);
    must(copy != NULL);
    return copy;
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    return text;
}

struct span must_copy(struct span bytes)
{
    if (bytes.size == 0)
        return (struct span){0};
    return (struct span){memcpy(must_alloc(bytes.size), bytes.data, bytes.size), bytes.size};
}
