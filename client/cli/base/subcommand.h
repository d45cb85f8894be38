/*
 * The description of a subcommand of `treadle`. The parsing of its arguments, its --help, its man
 * page and its shell completion all come from this. commands/commands.c lists the subcommands.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct cli;

struct subcommand_option {
    const char *name;        /* without the dashes */
    const char *placeholder; /* stands for the value in --help; NULL if the option takes none */
    const char *help;        /* one line, of at most 54 columns */
    char letter;             /* the short form, or 0 if there is none */
    bool is_repeatable;      /* otherwise an option that takes a value may be given only once */
};

struct subcommand {
    const char *name;
    const char *operands; /* for the usage line, such as "ID [TASK]"; NULL if there are none */
    size_t min_operands, max_operands;
    const char *summary;     /* one line, for the list of commands */
    const char *description; /* whole lines, each with its newline */
    const char *examples;    /* whole lines, each with its newline */

    /* The subcommand's own options, ending with a zeroed entry; or NULL if it has none. */
    const struct subcommand_option *options;
    bool has_json;      /* it takes --json */
    bool takes_command; /* "-- COMMAND..." may follow the options */

    /* Does the subcommand's work, prints any error, and returns the exit code. */
    int (*run)(struct cli *cli);
};

enum {
    MAX_OPTIONS = 32
};

struct option_list {
    struct subcommand_option items[MAX_OPTIONS];
    size_t count;
};

/* The subcommand's own options, followed by the options that subcommands have in common. */
struct option_list subcommand_all_options(const struct subcommand *subcommand);

/* Prints the text of --help on standard output. */
void subcommand_print_help(const struct subcommand *subcommand);
