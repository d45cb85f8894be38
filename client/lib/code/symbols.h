/*
 * Reads the symbols that a plugin exports, without loading it: none of a plugin's code may run in a
 * client. The file's bytes may be anything. These functions allocate nothing and need no lock.
 */
#pragma once

#include "proto/codec/message.h"

/* A cursor over the dynamic symbols of a shared library. */
struct symbols {
    struct span table; /* the symbols' entries, inside the file */
    struct span names; /* their strings, inside the file */
    size_t next;       /* the index of the entry to read next */
};

/* Finds the symbols of a 64-bit shared library. The bytes of `file` must outlive the cursor. */
bool symbols_open(struct symbols *symbols, struct span file, struct error *err);

/* Moves to the next function that the file defines, and returns its name; or NULL at the end. */
const char *symbols_next(struct symbols *symbols);

/*
 * Looks for the CPU and CUDA versions of the task function `function->name`, and sets `has_cuda`
 * and `needs_gpu` to match. Fails, and suggests the nearest name, if the plugin has neither
 * version.
 */
bool symbols_find_versions(struct span plugin, struct msg_function *function, struct error *err);
