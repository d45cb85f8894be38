#pragma once

#include "common/config/settings.h"

/*
 * Loads a daemon's settings with its command line on top. False means that the program is to end
 * with `*exit_code`: --help or --version was answered (0), or a mistake was reported (2).
 */
bool command_line_load(struct settings *settings, enum program program, int argc, char **argv,
                       int *exit_code);

/* What --help and the man page say besides the settings. */
struct daemon_help {
    const char *summary, *example;
};

struct daemon_help daemon_help(enum program program);
