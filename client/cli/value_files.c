#include "client/cli/value_files.h"

#include "client/cli/cli.h"
#include "common/base/must.h"
#include "common/os/file.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#define PIECE_SIZE (16 * MIB)
#define HEADER_LIMIT (4 * KIB)

/* What is left free on a disk, which the journal may share. */
#define SPARE_ROOM MIB

struct value_path value_path(const char *folder, struct value_key key)
{
    struct value_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "-%016" PRIx64, folder, key.epoch,
             key.stamp);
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

struct draft {
    char path[PATH_MAX + HOST_NAME_MAX + 8];
    int fd;
    XXH3_state_t *checksum;
};

static bool append(const struct draft *draft, struct span bytes, struct error *err)
{
    XXH3_64bits_update(draft->checksum, bytes.data, bytes.size);
    return file_write_all(draft->fd, bytes) || fail_errno(err, "cannot write %s", draft->path);
}

static bool append_header(const struct draft *draft, const struct msg_saved_value *header,
                          struct error *err)
{
    struct bytes encoded = {0};
    must(message_encode(&encoded, MSG_saved_value, header));
    bool ok = append(draft, bytes_span(&encoded), err);
    bytes_free(&encoded);
    return ok;
}

static bool append_value(const struct draft *draft, treadle_client *client, treadle_future *future,
                         uint64_t size, struct error *err)
{
    char *piece = must_alloc(min_u64(size, PIECE_SIZE));
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < size; offset += PIECE_SIZE) {
        size_t length = min_u64(size - offset, PIECE_SIZE);
        ok = succeeded(treadle_get_part(client, future, piece, length,
                                        &TREADLE_GET(.offset = offset), REQUEST_TIMEOUT_MS),
                       err) &&
             append(draft, (struct span){piece, length}, err);
    }
    free(piece);
    return ok;
}

static bool append_checksum(const struct draft *draft, struct error *err)
{
    uint64_t checksum = htole64(XXH3_64bits_digest(draft->checksum));
    return append(draft, (struct span){&checksum, sizeof checksum}, err);
}

static bool check_room(int folder, const char *path, uint64_t size, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(folder, &disk) < 0 || disk.f_blocks == 0) /* writing will tell */
        return true;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    return size + SPARE_ROOM <= room ||
           fail(err, TREADLE_SYSTEM, "the disk of %s is full: it takes %s, and %s is free", path,
                format_size(size).text, format_size(room).text);
}

/* Some network file systems cannot sync a folder. */
static bool commit(const struct draft *draft, int folder, const char *path, struct error *err)
{
    return (fsync(draft->fd) == 0 && rename(draft->path, path) == 0 &&
            (fsync(folder) == 0 || errno == EINVAL)) ||
           fail_errno(err, "cannot write %s", path);
}

/* Hosts may share the folder, so each has drafts of its own. */
static bool open_draft(struct draft *draft, const char *path, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    snprintf(draft->path, sizeof draft->path, "%s.%s.part", path, host);
    draft->fd = open(draft->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return draft->fd >= 0 || fail_errno(err, "cannot write %s", draft->path);
}

bool value_file_write(const char *folder, struct value_key key, struct msg_saved_value header,
                      treadle_client *client, treadle_future *future, struct error *err)
{
    struct value_path path = value_path(folder, key);
    if (!file_make_folders(path.text, 0700, err))
        return false;
    int parent = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return fail_errno(err, "cannot open %s", folder);

    header.version = VALUE_FILE_VERSION;
    header.stamp = key.stamp;
    struct draft draft = {.fd = -1, .checksum = start_checksum()};
    bool ok = open_draft(&draft, path.text, err) && check_room(parent, folder, header.size, err) &&
              append_header(&draft, &header, err) &&
              append_value(&draft, client, future, header.size, err) &&
              append_checksum(&draft, err) && commit(&draft, parent, path.text, err);
    if (draft.fd >= 0)
        close(draft.fd);
    if (!ok)
        unlink(draft.path);
    XXH3_freeState(draft.checksum);
    close(parent);
    return ok;
}

/* ---- Reading ---- */

/* It reads, since a failing disk would raise SIGBUS in a mapping. */
static bool verify(int fd, const char *path, uint64_t size, struct error *err)
{
    uint64_t stored = 0, end = size - min_u64(size, sizeof stored), offset = 0;
    XXH3_state_t *checksum = start_checksum();
    char *piece = must_alloc(min_u64(end, MIB));
    ssize_t count = 1;
    for (; offset < end && (count = read(fd, piece, min_u64(end - offset, MIB))) > 0;
         offset += count)
        XXH3_64bits_update(checksum, piece, count);
    if (count > 0)
        count = read(fd, &stored, sizeof stored);
    bool ok = (count >= 0 || fail_errno(err, "cannot read %s", path)) &&
              ((count == sizeof stored && le64toh(stored) == XXH3_64bits_digest(checksum)) ||
               fail(err, TREADLE_INVALID, "%s is damaged: it fails its checksum", path));
    free(piece);
    XXH3_freeState(checksum);
    return ok;
}

static bool map(struct value_file *file, int fd, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!verify(fd, path, status.st_size, err))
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
    if (file->header.version > VALUE_FILE_VERSION)
        return fail(err, TREADLE_UNSUPPORTED,
                    "%s is from a newer release: its version is %" PRIu64
                    ", and this one reads up to %d",
                    path, file->header.version, VALUE_FILE_VERSION);
    uint64_t header_size = (const char *)file->data - (const char *)file->mapping.data;
    return (file->header.stamp == stamp &&
            header_size + file->header.size + sizeof(uint64_t) == file->mapping.size) ||
           fail(err, TREADLE_INVALID, "%s holds another value", path);
}

bool value_file_open(struct value_file *file, const char *folder, struct value_key key,
                     struct error *err)
{
    *file = (struct value_file){0};
    struct value_path path = value_path(folder, key);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", path.text);
    bool ok = map(file, fd, path.text, err) && read_header(file, path.text, key.stamp, err);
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

static bool parse_name(const char *name, struct value_key *key)
{
    char *rest;
    key->epoch = strtoull(name, &rest, 10);
    if (rest == name || *rest != '-')
        return false;
    const char *digits = rest + 1;
    key->stamp = strtoull(digits, &rest, 16);
    return rest - digits == 16 && (!*rest || word_equal(strrchr(rest, '.') ?: "", ".part"));
}

value_entries value_files_list(const char *folder)
{
    value_entries entries = {0};
    DIR *listing = opendir(folder);
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        struct value_entry entry;
        snprintf(entry.name, sizeof entry.name, "%s", file->d_name);
        if (parse_name(entry.name, &entry.key))
            must(vec_push(&entries, entry));
    }
    if (listing)
        closedir(listing);
    return entries;
}

void value_file_remove(const char *folder, const struct value_entry *entry)
{
    char *path = must_format("%s/%s", folder, entry->name);
    unlink(path);
    free(path);
}
