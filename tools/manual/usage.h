/*
 * Describes how a program is used, in one form for `treadle`, its subcommands and the daemons. The
 * descriptions come from the tables by which the programs parse their arguments, so the pages that
 * are written from them cannot go stale.
 */
#pragma once

#include "common/config/settings.h"
#include "common/config/settings_table.h"

struct usage_flag {
    const char *name;        /* without the dashes */
    char letter;             /* the short form, or 0 if there is none */
    const char *placeholder; /* stands for the value; NULL if the flag takes none */
    const char *help;
    const char *default_value; /* NULL or "" if there is none, or if the help gives it */
};

enum {
    MAX_USAGE_FLAGS = MAX_SETTINGS + 2 /* a daemon's settings, --help and --version */
};

/* A program, or a subcommand of `treadle`. A text that it does not have is NULL. */
struct usage {
    const char *program, *subcommand;
    const char *operands, *summary;
    const char *description, *examples, *exit_codes; /* whole lines, with their newlines */
    struct usage_flag flags[MAX_USAGE_FLAGS];
    size_t flag_count;
    const struct usage *subcommands;
    size_t subcommand_count;
};

/* These return descriptions that last as long as the process. */
const struct usage *usage_of_treadle(void);
const struct usage *usage_of_daemon(enum program program);

struct usage_flag usage_flag_of_setting(const struct setting *setting);

/* The pages list a setting in the section that has exactly the programs that take the setting. */
struct usage_section {
    unsigned programs; /* a mask of enum program */
    const char *title;
};

extern const struct usage_section usage_sections[];
extern const size_t usage_section_count;
