/* Reads a plugin's symbol table without loading it, since none of its code may run in a client. */
#pragma once

#include "common/error.h"

struct symbols {
    struct span table, names; /* in the file */
    size_t next;
};

/* `file` must outlive the symbols. */
bool symbols_open(struct symbols *symbols, struct span file, struct error *err);

/* The name of the next function that the file defines and exports, or NULL. */
const char *symbols_next(struct symbols *symbols);
