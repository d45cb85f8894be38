/*
 * A file is named EPOCH-STAMP. It holds a `saved_value` message, the value's bytes, and an XXH3
 * checksum of both. It is written as EPOCH-STAMP.HOST.part, and renamed only once it is complete.
 */
#include "client/cli/values/value_file.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "common/base/must.h"
#include "common/os/file.h"
#include "common/text/text.h"
#include "common/text/units.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    FILE_VERSION = 1,  /* a release reads every version up to its own */
    STAMP_DIGITS = 16, /* hexadecimal, in a file's name */
};

#define PARTIAL_SUFFIX ".part"
#define HEADER_LIMIT (4 * KIB)
#define CHECKSUM_SIZE sizeof(uint64_t)
#define DOWNLOAD_PIECE_SIZE (16 * MIB)
#define READ_PIECE_SIZE MIB

/* Saving leaves this much of a disk free, since the journal may be on the same disk. */
#define SPARE_ROOM MIB

struct value_path {
    char text[PATH_MAX];
};

static struct value_path path_of(const char *folder, struct value_key key)
{
    struct value_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "-%0*" PRIx64, folder, key.epoch,
             STAMP_DIGITS, key.stamp);
    return path;
}

static XXH3_state_t *start_checksum(void)
{
    XXH3_state_t *state = XXH3_createState();
    must(state != NULL);
    XXH3_64bits_reset(state);
    return state;
}

/* ---- Writing ---- */

struct partial_file {
    char path[PATH_MAX + HOST_NAME_MAX + sizeof "." PARTIAL_SUFFIX];
    int fd;
    XXH3_state_t *checksum; /* of what has been written so far */
};

/* Several machines may share the folder, so the name of a partial file includes the host name. */
static bool open_partial_file(struct partial_file *file, const char *final_path, struct error *err)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, sizeof host_name);
    snprintf(file->path, sizeof file->path, "%s.%s" PARTIAL_SUFFIX, final_path, host_name);
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return fail_errno(err, "cannot write %s", file->path);
    return true;
}

static bool check_room(int folder_fd, const char *folder, uint64_t size, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(folder_fd, &disk) < 0 || disk.f_blocks == 0)
        return true; /* the room is unknown, and a write will fail if there is none */
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (size + SPARE_ROOM > room)
        return fail(err, TREADLE_SYSTEM, "the disk of %s is full: it takes %s, and %s is free",
                    folder, format_size(size).text, format_size(room).text);
    return true;
}

static bool append_bytes(const struct partial_file *file, struct span bytes, struct error *err)
{
    XXH3_64bits_update(file->checksum, bytes.data, bytes.size);
    if (!file_write_all(file->fd, bytes))
        return fail_errno(err, "cannot write %s", file->path);
    return true;
}

static bool append_header(const struct partial_file *file, const struct msg_saved_value *header,
                          struct error *err)
{
    struct bytes encoded = {0};
    must(message_encode(&encoded, MSG_saved_value, header));
    bool ok = append_bytes(file, bytes_span(&encoded), err);
    bytes_free(&encoded);
    return ok;
}

static bool append_value(const struct partial_file *file, treadle_client *client,
                         treadle_future *future, uint64_t size, struct error *err)
{
    char *piece = must_alloc(min_u64(size, DOWNLOAD_PIECE_SIZE));
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < size; offset += DOWNLOAD_PIECE_SIZE) {
        size_t length = min_u64(size - offset, DOWNLOAD_PIECE_SIZE);
        treadle_status status = treadle_get_part(
            client, future, piece, length, &TREADLE_GET(.offset = offset), REQUEST_TIMEOUT_MS);
        ok = cli_error_check(status, err) && append_bytes(file, (struct span){piece, length}, err);
    }
    free(piece);
    return ok;
}

static bool append_checksum(const struct partial_file *file, struct error *err)
{
    uint64_t checksum = htole64(XXH3_64bits_digest(file->checksum));
    return append_bytes(file, (struct span){&checksum, sizeof checksum}, err);
}

/* Gives a complete file its final name, and makes both the contents and the name durable. */
static bool commit_file(const struct partial_file *file, int folder_fd, const char *final_path,
                        struct error *err)
{
    if (fsync(file->fd) < 0 || rename(file->path, final_path) < 0)
        return fail_errno(err, "cannot write %s", final_path);
    /* Some network file systems cannot sync a folder, and give EINVAL. */
    if (fsync(folder_fd) < 0 && errno != EINVAL)
        return fail_errno(err, "cannot write %s", final_path);
    return true;
}

bool value_file_write(const char *folder, struct value_key key, struct msg_saved_value header,
                      treadle_client *client, treadle_future *future, struct error *err)
{
    struct value_path path = path_of(folder, key);
    if (!file_make_folders(path.text, 0700, err))
        return false;
    int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return fail_errno(err, "cannot open %s", folder);

    header.version = FILE_VERSION;
    header.stamp = key.stamp;
    struct partial_file file = {.fd = -1, .checksum = start_checksum()};
    bool ok = open_partial_file(&file, path.text, err);
    ok = ok && check_room(folder_fd, folder, header.size, err);
    ok = ok && append_header(&file, &header, err);
    ok = ok && append_value(&file, client, future, header.size, err);
    ok = ok && append_checksum(&file, err);
    ok = ok && commit_file(&file, folder_fd, path.text, err);

    if (file.fd >= 0)
        close(file.fd);
    if (!ok)
        unlink(file.path);
    XXH3_freeState(file.checksum);
    close(folder_fd);
    return ok;
}

/* ---- Reading ---- */

bool value_file_exists(const char *folder, struct value_key key)
{
    return access(path_of(folder, key).text, F_OK) == 0;
}

/* Computes the checksum of the next `size` bytes of a file, or of fewer if the file ends. */
static bool compute_checksum(int fd, const char *path, uint64_t size, uint64_t *checksum,
                             struct error *err)
{
    XXH3_state_t *state = start_checksum();
    char *piece = must_alloc(min_u64(size, READ_PIECE_SIZE));
    bool ok = true;
    for (uint64_t left = size; left > 0;) {
        ssize_t count = read(fd, piece, min_u64(left, READ_PIECE_SIZE));
        if (count < 0)
            ok = fail_errno(err, "cannot read %s", path);
        if (count <= 0)
            break;
        XXH3_64bits_update(state, piece, count);
        left -= count;
    }
    *checksum = XXH3_64bits_digest(state);
    free(piece);
    XXH3_freeState(state);
    return ok;
}

/* The file is read, and not mapped, since a failing disk would raise SIGBUS in a mapping. */
static bool verify_checksum(int fd, const char *path, uint64_t file_size, struct error *err)
{
    uint64_t computed, stored;
    if (!compute_checksum(fd, path, file_size - min_u64(file_size, CHECKSUM_SIZE), &computed, err))
        return false;
    ssize_t count = read(fd, &stored, sizeof stored);
    if (count < 0)
        return fail_errno(err, "cannot read %s", path);
    if (count != sizeof stored || le64toh(stored) != computed)
        return fail(err, TREADLE_INVALID, "%s is damaged: it fails its checksum", path);
    return true;
}

static bool verify_and_map(struct value_file *file, int fd, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!verify_checksum(fd, path, status.st_size, err))
        return false;
    void *start = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return fail_errno(err, "cannot map %s", path);
    file->mapping = (struct span){start, status.st_size};
    return true;
}

static bool read_header(struct value_file *file, const char *path, uint64_t stamp,
                        struct error *err)
{
    struct span rest = {file->mapping.data, min_u64(file->mapping.size, HEADER_LIMIT)};
    struct message message;
    if (!message_decode(&file->decoder, &rest, &message, err) || message.type != MSG_saved_value)
        return fail(err, TREADLE_INVALID, "%s is not a saved value", path);
    file->header = message.saved_value;
    file->data = rest.data;
    if (file->header.version > FILE_VERSION)
        return fail(err, TREADLE_UNSUPPORTED,
                    "%s is from a newer release: its version is %" PRIu64
                    ", and this one reads up to %d",
                    path, file->header.version, FILE_VERSION);

    uint64_t header_size = (const char *)file->data - (const char *)file->mapping.data;
    uint64_t expected_size = header_size + file->header.size + CHECKSUM_SIZE;
    if (file->header.stamp != stamp || file->mapping.size != expected_size)
        return fail(err, TREADLE_INVALID, "%s holds another value", path);
    return true;
}

bool value_file_open(struct value_file *file, const char *folder, struct value_key key,
                     struct error *err)
{
    *file = (struct value_file){0};
    struct value_path path = path_of(folder, key);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", path.text);
    bool ok =
        verify_and_map(file, fd, path.text, err) && read_header(file, path.text, key.stamp, err);
    close(fd);
    return ok;
}

void value_file_close(struct value_file *file)
{
    if (file->mapping.data)
        munmap((void *)file->mapping.data, file->mapping.size);
    decoder_free(&file->decoder);
}

/* ---- The folder ---- */

/* Returns false if the name is neither a value file's nor a partial file's. */
static bool parse_file_name(const char *name, struct value_key *key)
{
    char *rest;
    key->epoch = strtoull(name, &rest, 10);
    if (rest == name || *rest != '-')
        return false;
    const char *digits = rest + 1;
    key->stamp = strtoull(digits, &rest, 16);
    if (rest - digits != STAMP_DIGITS)
        return false;
    if (*rest == '\0')
        return true;
    const char *suffix = strrchr(rest, '.');
    return suffix && word_equal(suffix, PARTIAL_SUFFIX);
}

value_entries value_file_list(const char *folder)
{
    value_entries entries = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return entries;
    for (const struct dirent *file = readdir(listing); file; file = readdir(listing)) {
        struct value_entry entry;
        snprintf(entry.file_name, sizeof entry.file_name, "%s", file->d_name);
        if (parse_file_name(entry.file_name, &entry.key))
            must(vec_push(&entries, entry));
    }
    closedir(listing);
    return entries;
}

bool value_file_any_exists(const char *folder)
{
    value_entries entries = value_file_list(folder);
    bool has_any = entries.count > 0;
    vec_free(&entries);
    return has_any;
}

void value_file_remove(const char *folder, const struct value_entry *entry)
{
    char *path = must_format("%s/%s", folder, entry->file_name);
    unlink(path);
    free(path);
}
