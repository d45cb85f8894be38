/* Parses a daemon's command line, which has a flag for each setting, --help and --version. */
#pragma once

#include "common/config/settings.h"

/*
 * Loads a daemon's settings, with the flags in `argv` as the overrides. If it returns true, the
 * caller must call settings_free().
 *
 * If it returns false, it has printed something, and the program should exit with `*exit_code`.
 * That is 0 after --help or --version, 2 after a mistake in the flags or settings, and 1 if
 * standard output could not be written.
 */
bool command_line_load(struct settings *settings, enum program program, int argc, char **argv,
                       int *exit_code);

/* The parts of --help and of the man page that do not come from the table of settings. */
struct daemon_help {
    const char *summary; /* one sentence on what the program does */
    const char *example; /* a typical command line */
};

struct daemon_help daemon_help(enum program program);
