/* Reading and writing whole files. All of these functions block, and their errors name the path. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

#include <sys/types.h>

/*
 * Reads a whole file or pipe into `contents`, which must be empty. Fails if there are more than
 * `limit` bytes. On success the caller frees `contents`; on failure it is left empty.
 */
bool file_read(const char *path, size_t limit, struct bytes *contents, struct error *err);

/*
 * Like file_read(), but reads an open descriptor to its end, and uses `path` only in errors. The
 * caller frees `contents` even on failure.
 */
bool file_read_all(int fd, const char *path, size_t limit, struct bytes *contents,
                   struct error *err);

/* Writes all of `contents` to a blocking descriptor. On failure, errno says why. */
bool file_write_all(int fd, struct span contents);

/* Creates each missing folder on the way to `path`, with `mode`. It does not create `path`. */
bool file_make_folders(const char *path, mode_t mode, struct error *err);

/*
 * Creates or replaces a file atomically, so that a reader sees either the old contents or all of
 * the new. The new contents are synced to disk, but the folder is not.
 */
bool file_replace(const char *path, struct span contents, mode_t mode, struct error *err);
