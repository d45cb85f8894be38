/* Prints lines for people, and JSON documents for programs. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

/* The significant digits of a number in JSON. With more, 0.1 would show its rounding error. */
enum {
    PRINT_JSON_DIGITS = 15
};

/*
 * Prints a formatted line and a newline. Names and messages come from users and their tasks, and
 * may hold any bytes, so each control character and each byte that is not UTF-8 becomes '?'.
 */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
void print_vline(FILE *stream, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Prints an indented document on standard output, and takes over the caller's reference to it. */
void print_json(json_t *document);

/* Prints a document on one line of standard output, and takes over the caller's reference to it. */
void print_json_line(json_t *document);

/* Flushes standard output. Fails if anything written there has been lost, as on a full disk. */
bool print_flush(struct error *err);

/* The ending of a noun that follows `count`: "%zu worker%s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
