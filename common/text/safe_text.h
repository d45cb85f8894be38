/* Names and messages come from users and their tasks, so they may hold any bytes. */
#pragma once

#include "common/base/base.h"

#include <jansson.h>

/*
 * A copy, for the caller to free, with '?' for each control character and byte that is not UTF-8.
 */
char *printable(const char *text);

/* Like json_string(), but with '?' for each byte that is not UTF-8. For json_pack()'s "o". */
json_t *json_text(const char *text);
json_t *json_span(struct span text);

static inline json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}
