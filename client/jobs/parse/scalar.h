/*
 * What the text of a single value in a job file means. YAML leaves that to the program that reads
 * it. These functions report no errors, since only their callers know what was expected.
 */
#pragma once

#include "common/base/base.h"

/* Each returns whether all of `text` is such a number, and if so stores it. */
bool scalar_parse_integer(const char *text, int64_t *value); /* in decimal */
bool scalar_parse_real(const char *text, double *value);     /* in decimal, and finite */
bool scalar_parse_fraction(const char *text, double *value); /* "0.25", "25%" or "1/4" */

/* Returns whether all of `text` is a priority, and if so stores it. */
bool scalar_parse_priority(const char *text, int32_t *priority);

/* Completes a sentence that says what a priority is. */
#define PRIORITY_RULE "is a whole number of up to 9 digits, such as 5 or -1"

/* The length of the variable name with which `text` starts, or 0 if it starts with none. */
size_t scalar_identifier_length(const char *text);

bool scalar_has_control_character(const char *text);

/*
 * Makes a valid name of any text: cuts it to `limit` bytes without splitting a character, and turns
 * control characters into spaces. If nothing is left, the name is "job". The caller frees it.
 */
char *scalar_to_name(const char *text, size_t limit);
