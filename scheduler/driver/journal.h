/*
 * The journal on disk: a folder with an SQLite database of numbered rows, which hold the core's
 * records. All of these block. One thread at a time may use a journal.
 */
#pragma once

#include "common/base/error.h"

#include <limits.h>

/* Of the database and its records. A release reads every version up to its own. */
enum {
    JOURNAL_VERSION = 1
};

struct journal {
    char path[PATH_MAX]; /* of the database */
    int head;            /* a locked file with the number of the last row */
    struct sqlite3 *database;
    uint64_t last_row;
};

typedef bool journal_reader(void *context, struct span records, struct error *err);

/*
 * Creates the folder if need be, takes it for this process, and hands `read` all that it holds. A
 * journal that is damaged, or too new, is refused and left as it is. The caller ends with
 * journal_close(), even on failure.
 */
bool journal_open(struct journal *journal, const char *folder, journal_reader *read, void *context,
                  struct error *err);

/* All or nothing, and on the disk when it returns. A snapshot replaces what was there. */
bool journal_write(struct journal *journal, struct span records, bool is_snapshot,
                   struct error *err);

void journal_close(struct journal *journal);
