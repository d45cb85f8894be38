/* Writing text into fixed arrays. */
#pragma once

#include "common/base/must.h"

#include <stdio.h>

/*
 * Opens a stream that writes into `text`. Once the caller has closed it, `text` ends with a NUL,
 * and whatever did not fit has been cut off.
 */
static inline FILE *text_open(char *text, size_t capacity)
{
    text[0] = text[capacity - 1] = '\0';
    FILE *out = fmemopen(text, capacity - 1, "w");
    must(out != NULL);
    return out;
}
