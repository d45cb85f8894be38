#include "scheduler/driver/journal.h"

#include "common/base/bytes.h"
#include "common/base/must.h"
#include "common/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define APPLICATION_ID 0x5452444c /* "TRDL" */
#define ROW_LIMIT (4 * MIB)

enum row_flag {
    ROW_STARTS = 1,    /* nothing that came before it is needed */
    ROW_CONTINUES = 2, /* in the next */
};

enum {
    HEAD_SIZE = 21
};

static uint64_t checksum_of(uint64_t number, unsigned flags, struct span records)
{
    return XXH3_64bits_withSeed(records.data, records.size, number << 2 | flags);
}

/* ---- SQLite ---- */

/* Older SQLites leave sqlite3_system_errno() unset when a commit fails. */
static bool fail_database(const struct journal *journal, struct error *err)
{
    int code = sqlite3_errcode(journal->database);
    int cause = code == SQLITE_IOERR ? errno : 0;
    bool is_damage = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
    return fail(err, is_damage ? TREADLE_INVALID : TREADLE_SYSTEM, "%s",
                cause ? strerror(cause) : sqlite3_errmsg(journal->database));
}

static bool execute(const struct journal *journal, const char *sql, struct error *err)
{
    return sqlite3_exec(journal->database, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail_database(journal, err);
}

static bool prepare(const struct journal *journal, const char *sql, sqlite3_stmt **statement,
                    struct error *err)
{
    return sqlite3_prepare_v2(journal->database, sql, -1, statement, NULL) == SQLITE_OK ||
           fail_database(journal, err);
}

static bool query_number(const struct journal *journal, const char *sql, int64_t *number,
                         struct error *err)
{
    sqlite3_stmt *statement;
    bool ok = prepare(journal, sql, &statement, err) &&
              (sqlite3_step(statement) == SQLITE_ROW || fail_database(journal, err));
    *number = ok ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return ok;
}

/* ---- Writing ---- */

static bool insert(const struct journal *journal, uint64_t *number, struct span records,
                   unsigned flags, struct error *err)
{
    sqlite3_stmt *statement;
    bool ok = prepare(journal, "INSERT INTO rows VALUES (?, ?, ?, ?)", &statement, err);
    for (; ok && records.size > 0; flags = 0) {
        struct span part = {records.data, min_u64(records.size, ROW_LIMIT)};
        span_skip(&records, part.size);
        flags |= records.size > 0 ? ROW_CONTINUES : 0;
        sqlite3_bind_int64(statement, 1, (int64_t)++ * number);
        sqlite3_bind_int(statement, 2, (int)flags);
        sqlite3_bind_int64(statement, 3, (int64_t)checksum_of(*number, flags, part));
        sqlite3_bind_blob(statement, 4, part.data, (int)part.size, SQLITE_STATIC);
        ok = sqlite3_step(statement) == SQLITE_DONE || fail_database(journal, err);
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
    return ok;
}

/*
 * SQLite takes damage in its log for the log's end, and says nothing. This is how that is noticed.
 */
static bool write_head(const struct journal *journal)
{
    char text[HEAD_SIZE + 1];
    snprintf(text, sizeof text, "%20lu\n", journal->last_row);
    return pwrite(journal->head, text, HEAD_SIZE, 0) == HEAD_SIZE;
}

bool journal_write(struct journal *journal, struct span records, bool is_snapshot,
                   struct error *err)
{
    uint64_t number = journal->last_row;
    if (execute(journal, is_snapshot ? "BEGIN; DELETE FROM rows" : "BEGIN", err) &&
        insert(journal, &number, records, is_snapshot || number == 0 ? ROW_STARTS : 0, err) &&
        execute(journal, "COMMIT", err)) {
        journal->last_row = number;
        write_head(journal); /* if that fails, it only lags */
        return true;
    }
    sqlite3_exec(journal->database, "ROLLBACK", NULL, NULL, NULL);
    return fail_within(err, "the scheduler cannot write its journal, %s", journal->path);
}

/* ---- Reading ---- */

struct reading {
    journal_reader *read;
    void *context;
    struct bytes partial;
};

static bool read_row(struct journal *journal, sqlite3_stmt *row, struct reading *reading,
                     struct error *err)
{
    uint64_t number = sqlite3_column_int64(row, 0);
    unsigned flags = sqlite3_column_int(row, 1);
    struct span records = {sqlite3_column_blob(row, 3), 0};
    records.size = sqlite3_column_bytes(row, 3);
    if (journal->last_row ? number != journal->last_row + 1 : !(flags & ROW_STARTS))
        return fail(err, TREADLE_INVALID, "rows are missing before row %lu", number);
    if (checksum_of(number, flags, records) != (uint64_t)sqlite3_column_int64(row, 2))
        return fail(err, TREADLE_INVALID, "row %lu fails its checksum", number);
    journal->last_row = number;

    must(bytes_append(&reading->partial, records.data, records.size));
    if (flags & ROW_CONTINUES)
        return true;
    bool ok = reading->read(reading->context, bytes_span(&reading->partial), err) ||
              fail_within(err, "row %lu", number);
    bytes_clear(&reading->partial);
    return ok;
}

static bool read_rows(struct journal *journal, struct reading *reading, struct error *err)
{
    sqlite3_stmt *row;
    int code = SQLITE_DONE;
    bool ok = prepare(journal, "SELECT number, flags, checksum, records FROM rows ORDER BY number",
                      &row, err);
    while (ok && (code = sqlite3_step(row)) == SQLITE_ROW)
        ok = read_row(journal, row, reading, err);
    ok = ok && (code == SQLITE_DONE || fail_database(journal, err)) &&
         (reading->partial.size == 0 || fail(err, TREADLE_INVALID, "its last row is missing"));
    sqlite3_finalize(row);
    bytes_free(&reading->partial);
    return ok;
}

static bool check_head(const struct journal *journal, struct error *err)
{
    char text[HEAD_SIZE + 1] = "";
    uint64_t expected = pread(journal->head, text, HEAD_SIZE, 0) > 0 ? strtoull(text, NULL, 10) : 0;
    return expected <= journal->last_row ||
           fail(err, TREADLE_INVALID, "it ends at row %lu, but %lu were written", journal->last_row,
                expected);
}

/* ---- Opening ---- */

static bool create_schema(const struct journal *journal, struct error *err)
{
    char sql[512];
    snprintf(sql, sizeof sql,
             "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN;"
             "PRAGMA application_id = %d; PRAGMA user_version = %d;"
             "CREATE TABLE rows (number INTEGER PRIMARY KEY, flags INTEGER, checksum INTEGER, "
             "records BLOB);"
             "COMMIT",
             APPLICATION_ID, JOURNAL_VERSION);
    return execute(journal, sql, err);
}

/* An exclusive database needs no shared memory, and so works on a network file system too. */
static bool load(struct journal *journal, struct reading *reading, struct error *err)
{
    int64_t application, version, tables;
    if (sqlite3_open(journal->path, &journal->database) != SQLITE_OK)
        return fail_database(journal, err);
    sqlite3_db_config(journal->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (!execute(journal,
                 "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;"
                 "PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 8388608",
                 err) ||
        !query_number(journal, "PRAGMA application_id", &application, err) ||
        !query_number(journal, "PRAGMA user_version", &version, err) ||
        !query_number(journal, "SELECT count(*) FROM sqlite_master", &tables, err))
        return false;
    if (tables == 0)
        return check_head(journal, err) && create_schema(journal, err);
    if (application != APPLICATION_ID)
        return fail(err, TREADLE_INVALID, "it is not Treadle's");
    if (version > JOURNAL_VERSION)
        return fail(err, TREADLE_UNSUPPORTED, "its version is %ld, and this release reads up to %d",
                    version, JOURNAL_VERSION);
    return read_rows(journal, reading, err) && check_head(journal, err);
}

/* Readable by its owner alone, whatever it was before. SQLite gives its log the database's mode. */
static int open_private(const char *path, struct error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set_errno(err, "cannot open %s", path);
    else
        fchmod(fd, 0600);
    return fd;
}

static bool take_folder(struct journal *journal, const char *folder, struct error *err)
{
    char head[PATH_MAX];
    if ((size_t)snprintf(journal->path, sizeof journal->path, "%s/journal.db", folder) >=
        sizeof journal->path)
        return fail(err, TREADLE_INVALID, "the path of the state folder is too long");
    snprintf(head, sizeof head, "%s/head", folder);
    if (!file_make_folders(head, 0700, err) || (journal->head = open_private(head, err)) < 0)
        return false;
    if (flock(journal->head, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? fail(err, TREADLE_INVALID,
                                           "another scheduler is using the state folder %s", folder)
                                    : fail_errno(err, "cannot lock %s", head);
    int fd = open_private(journal->path, err);
    return fd >= 0 && close(fd) == 0;
}

bool journal_open(struct journal *journal, const char *folder, journal_reader *read, void *context,
                  struct error *err)
{
    *journal = (struct journal){.head = -1};
    if (!take_folder(journal, folder, err))
        return false;
    if (load(journal, &(struct reading){read, context}, err)) {
        sqlite3_db_config(journal->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        return write_head(journal) || fail_errno(err, "cannot write in %s", folder);
    }
    if (err->status == TREADLE_SYSTEM)
        return fail_within(err, "cannot open the journal %s", journal->path);
    struct error cause = *err;
    return fail(
        err, cause.status, "the journal %s is %s: %s. To start without what it holds, move %s away",
        journal->path, cause.status == TREADLE_UNSUPPORTED ? "from a newer release" : "damaged",
        cause.message, folder);
}

void journal_close(struct journal *journal)
{
    sqlite3_close(journal->database);
    if (journal->head >= 0)
        close(journal->head);
}
