/*
 * Writes the man pages, the shells' completion and the manual's table of settings, from the tables
 * that the programs themselves parse by.
 */
#pragma once

#include "common/config/settings_table.h"

#include <stdio.h>

struct flag {
    const char *name;
    char letter;             /* or 0 */
    const char *placeholder; /* NULL if it takes no value */
    const char *help;
    const char *fallback; /* NULL or "" if the help says */
};

/* A program, or a subcommand of `treadle`. Texts that it lacks are NULL. */
struct usage {
    const char *program, *subcommand;
    const char *operands, *summary;
    const char *description, *examples, *exit_codes; /* whole lines */
    struct flag flags[MAX_SETTINGS + 2];             /* ending with a zeroed one */
    const struct usage *subcommands;
    size_t subcommand_count;
};

/* usage.c. They last as long as the process. */
const struct usage *usage_of_treadle(void);
const struct usage *usage_of_daemon(enum program program);
struct flag flag_of(const struct setting *row);

/* man.c */
void write_man_page(FILE *out, const struct usage *usage);
void write_config_man_page(FILE *out);

/* completion.c, for a program and its subcommands */
void write_bash_completion(FILE *out, const struct usage *usage);
void write_zsh_completion(FILE *out, const struct usage *usage);
void write_fish_completion(FILE *out, const struct usage *usage);

/* settings_page.c: copies a Markdown page, with the part between its two marks written afresh. */
bool refresh_settings_page(FILE *out, const char *page, struct error *err);

/* Settings, grouped for the reader by the programs that have them. */
struct section {
    unsigned programs;
    const char *title;
};
extern const struct section sections[];
extern const size_t section_count;
