/* All that `treadle` can do. Its --help, its man pages and its completion are made from this. */
#pragma once

#include "client/cli/base/subcommand.h"

enum {
    MAX_SUBCOMMANDS = 32
};

/* The subcommands, in the order in which --help lists them. */
extern const struct subcommand *const commands_table[];
extern const size_t commands_count;

/* What --help says about `treadle` as a whole. Each text is whole lines, with their newlines. */
struct commands_overview {
    const char *description, *exit_codes, *examples;
};

extern const struct commands_overview commands_overview;
