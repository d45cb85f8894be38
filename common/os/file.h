#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

#include <sys/types.h>

/*
 * Reads a whole file, or pipe, into the empty `contents`, which the caller frees on success. One of
 * more than `limit` bytes is refused. Errors name the path.
 */
bool file_read(const char *path, size_t limit, struct bytes *contents, struct error *err);

/* The same from a descriptor, which errors call `path`. The caller always frees `contents`. */
bool file_read_all(int fd, const char *path, size_t limit, struct bytes *contents,
                   struct error *err);

/* Writes all of `contents` to a blocking descriptor. On failure errno says why. */
bool file_write_all(int fd, struct span contents);

/* Makes the missing folders above `path`. */
bool file_make_folders(const char *path, mode_t mode, struct error *err);

/* Writes a file under another name and renames it, so that no one ever reads a part of it. */
bool file_replace(const char *path, struct span contents, mode_t mode, struct error *err);
