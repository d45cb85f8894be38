/*
 * Saved values on the disk: a folder with a file for each. A file is a `saved_value` message, the
 * value's bytes, and an XXH3 checksum of both. It has its name only once it is whole.
 */
#pragma once

#include "proto/codec/message.h"

#include <limits.h>
#include <treadle/treadle.h>

/* A release reads every version up to its own. */
enum {
    VALUE_FILE_VERSION = 1
};

struct value_key {
    uint64_t epoch; /* tells one journal of a cluster from another */
    uint64_t stamp;
};

struct value_path {
    char text[PATH_MAX];
};
struct value_path value_path(const char *folder, struct value_key key);

/* ---- Writing ---- */

/* Copies a ready future's value, a piece at a time. The file is on the disk when this returns. */
bool value_file_write(const char *folder, struct value_key key, struct msg_saved_value header,
                      treadle_client *client, treadle_future *future, struct error *err);

/* ---- Reading ---- */

struct value_file {
    struct msg_saved_value header;
    const void *data; /* mapped, with `header.size` bytes */
    struct span mapping;
    struct decoder decoder;
};

/* Checks all of it. The caller ends with value_file_close(), even on failure. */
bool value_file_open(struct value_file *file, const char *folder, struct value_key key,
                     struct error *err);
void value_file_close(struct value_file *file);

/* ---- The folder ---- */

struct value_entry {
    struct value_key key;
    char name[NAME_MAX + 1];
};
typedef VEC(struct value_entry) value_entries;

/* Its files, with the drafts of those that are being written, or never were finished. */
value_entries value_files_list(const char *folder);
void value_file_remove(const char *folder, const struct value_entry *entry);
