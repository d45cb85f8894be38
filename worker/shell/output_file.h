/*
 * A file that a command's stdout or stderr is written to. No two attempts ever share a file, even
 * if they have the same path and one of them is still running on a worker that has been cut off.
 */
#pragma once

#include "common/base/error.h"

struct output_file {
    int fd;     /* -1 if it is not open */
    char *path; /* as the task gave it; NULL if it is not open */
};

#define NO_OUTPUT_FILE ((struct output_file){.fd = -1})

static inline bool output_file_is_open(const struct output_file *file)
{
    return file->fd >= 0;
}

/*
 * Opens the file so that writes do not block, and makes its folders. A regular file starts empty.
 * If another attempt's file had to be renamed, `*earlier_path` is set to its new path. Even after a
 * failure, the caller must free `*earlier_path` and call output_file_close().
 */
bool output_file_open(struct output_file *file, const char *path, uint64_t attempt_number,
                      char **earlier_path, struct error *err);

/* Whether `path` leads to this same file. */
bool output_file_is_at(const struct output_file *file, const char *path);

/*
 * Closes the file, if it is open. Fails if another attempt has renamed the file in the meantime, or
 * if the close itself fails, which is when a network file system may first report a full disk.
 */
bool output_file_close(struct output_file *file, struct error *err);
