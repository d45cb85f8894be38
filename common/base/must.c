/* The allocating helpers of must.h that are too large, or too rarely run, to be inline. */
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
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    must(length >= 0);
    return text;
}

struct span must_copy(struct span bytes)
{
    if (bytes.size == 0)
        return (struct span){0};
    void *copy = must_alloc(bytes.size);
    memcpy(copy, bytes.data, bytes.size);
    return (struct span){copy, bytes.size};
}
