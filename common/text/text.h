/* Comparing and building C strings. The results do not depend on the locale. */
#pragma once

#include "common/base/base.h"

/*
 * Whether two words are equal, ignoring ASCII case and the difference between '_' and '-'. This is
 * how keys, units and choices that users type are compared.
 */
bool word_equal(const char *a, const char *b);

/* Respells `name` in place in the style of an environment variable: "log-level" as "LOG_LEVEL". */
void text_to_variable_name(char *name);

/* Appends to the string in `text`, a buffer of `capacity` bytes. What does not fit is dropped. */
void text_append(char *text, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
