/*
 * Writes the script with which a shell completes a program's subcommands, flags and values. The
 * caller checks the stream for write errors.
 */
#pragma once

#include "tools/manual/usage.h"

#include <stdio.h>

void completion_write_bash(FILE *out, const struct usage *usage);
void completion_write_zsh(FILE *out, const struct usage *usage);
void completion_write_fish(FILE *out, const struct usage *usage);
