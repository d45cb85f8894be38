/*
 * The files in which named values are saved: one folder, with a file for each value.
 *
 * A file stays for as long as a name has its value, even after the value has been restored. So
 * there is no moment, in saving or in restoring, at which a crash would lose a value. Values that
 * are small enough to be inline need no file, since the journal holds them with their names.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"

#include <limits.h>
#include <treadle/treadle.h>

/* Identifies a saved value, and gives its file its name. */
struct value_key {
    uint64_t epoch; /* tells one journal of a cluster from another */
    uint64_t stamp; /* the number with which the scheduler ties a name to this value */
};

/* ---- One file ---- */

/*
 * Downloads the value of a ready future into its file, a piece at a time. The file is on the disk
 * when this returns. The version and the stamp in `header` are filled in here.
 */
bool value_file_write(const char *folder, struct value_key key, struct msg_saved_value header,
                      treadle_client *client, treadle_future *future, struct error *err);

bool value_file_exists(const char *folder, struct value_key key);

/* An open file. `header` and `data` are valid until value_file_close(). */
struct value_file {
    struct msg_saved_value header;
    const void *data; /* `header.size` bytes */
    struct span mapping;
    struct decoder decoder;
};

/* Verifies a whole file, and maps it. The caller ends with value_file_close(), even on failure. */
bool value_file_open(struct value_file *file, const char *folder, struct value_key key,
                     struct error *err);
void value_file_close(struct value_file *file);

/* ---- The folder ---- */

struct value_entry {
    struct value_key key;
    char file_name[NAME_MAX + 1];
};
typedef VEC(struct value_entry) value_entries;

/*
 * Lists the folder's value files, including partial files that are being written or were never
 * finished. A folder that cannot be read counts as empty. The caller ends with vec_free().
 */
value_entries value_file_list(const char *folder);

/* Whether value_file_list() would find anything. */
bool value_file_any_exists(const char *folder);

void value_file_remove(const char *folder, const struct value_entry *entry);
