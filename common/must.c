#include "common/must.h"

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

struct span must_copy(struct span bytes)
{
    if (bytes.size == 0)
        return (struct span){0};
    return (struct span){memcpy(must_alloc(bytes.size), bytes.data, bytes.size), bytes.size};
}
