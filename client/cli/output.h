/* Printing. Names and messages come from users and their tasks, so they may hold any bytes. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdio.h>

/* Prints one line, with '?' for each control character and for each byte that is not UTF-8. */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

/* A copy of `text` that is safe in the same way. The caller frees it. */
char *printable(const char *text);

/* Like json_string(), but with '?' for each byte that is not UTF-8. For json_pack()'s "o". */
json_t *json_text(const char *text);
json_t *json_span(struct span text);

/* Fails if any of standard output has been lost, as on a full disk. */
bool flush_output(struct error *err);

/* Prints a document on standard output, and gives up the reference to it. */
void print_json(json_t *document);
