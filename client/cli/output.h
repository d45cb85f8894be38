/* Printing. Names and messages come from users and their tasks, so they may hold any bytes. */
#pragma once

#include "common/base/error.h"
#include "common/text/safe_text.h"

#include <stdio.h>

/* Prints one line, with '?' for each control character and for each byte that is not UTF-8. */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

/* One that understands escape sequences. */
bool is_terminal(FILE *stream);

/* Whether it is a pipe that has been closed, or a terminal that has hung up. */
bool reader_has_left(int fd);

/* Fails if any of standard output has been lost, as on a full disk. */
bool flush_output(struct error *err);

/* Prints a document on standard output, and gives up the reference to it. */
void print_json(json_t *document);
