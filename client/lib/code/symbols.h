/* Reads a plugin's symbol table without loading it, since none of its code may run in a client. */
#pragma once

#include "proto/codec/message.h"

struct symbols {
    struct span table, names; /* in the file */
    size_t next;
};

/* `file` must outlive the symbols. */
bool symbols_open(struct symbols *symbols, struct span file, struct error *err);

/* The name of the next function that the file defines and exports, or NULL. */
const char *symbols_next(struct symbols *symbols);

/* Sets `has_cuda` and `needs_gpu` by what the plugin defines under the function's name. */
bool plugin_find_versions(struct span plugin, struct msg_function *function, struct error *err);
