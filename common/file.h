#pragma once

#include "common/bytes.h"
#include "common/error.h"

/*
 * Reads a whole file, or pipe, into the empty `contents`, which the caller frees on success. One of
 * more than `limit` bytes is refused. Errors name the path.
 */
bool file_read(const char *path, size_t limit, struct bytes *contents, struct error *err);

/* Writes all of `contents` to a blocking descriptor. On failure errno says why. */
bool file_write_all(int fd, struct span contents);
