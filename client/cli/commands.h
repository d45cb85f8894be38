/* All that `treadle` can do. Its --help, its man pages and its completion are made from this. */
#pragma once

#include "client/cli/cli.h"

enum {
    MAX_SUBCOMMANDS = 32
};

/* In the order of --help. */
extern const struct subcommand *const subcommands[];
extern const size_t subcommand_count;

/* Of the command as a whole. Each text is whole lines. */
extern const struct overview {
    const char *description, *exit_codes, *examples;
} overview;
