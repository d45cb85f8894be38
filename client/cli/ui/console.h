/* Questions about what standard output and standard error are connected to. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether the stream goes to a terminal that understands escape sequences. */
bool console_is_terminal(FILE *stream);

/* Whether the descriptor is a character device, such as a terminal or /dev/null. */
bool console_is_device(int fd);

/* Whether the descriptor is a pipe that its reader has closed, or a terminal that has hung up. */
bool console_reader_has_left(int fd);

/* Whether standard output and standard error go to the same terminal, pipe or file. */
bool console_streams_are_merged(void);

/* Whether a byte of text takes a column of a terminal. UTF-8's continuation bytes take none. */
static inline bool console_takes_column(char byte)
{
    return (byte & 0xc0) != 0x80;
}
