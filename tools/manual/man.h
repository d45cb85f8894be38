/* Writes man pages. The caller checks the stream for write errors. */
#pragma once

#include "tools/manual/usage.h"

#include <stdio.h>

/* Writes the page of a program or of a subcommand, for section 1. */
void man_write_program_page(FILE *out, const struct usage *usage);

/* Writes treadle-config(5), which lists every setting. */
void man_write_config_page(FILE *out);
