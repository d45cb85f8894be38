/* Wraps the POSIX file calls, retrying after short transfers and interruptions by signals. */
#include "common/os/file.h"

#include "common/text/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)

bool file_read_all(int fd, const char *path, size_t limit, struct bytes *contents,
                   struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);

    /* The size refuses a large file at once. A pipe has no size, so the bytes are counted too. */
    while ((size_t)status.st_size <= limit && contents->size <= limit) {
        if (!bytes_reserve(contents, READ_SIZE))
            return fail_memory(err);
        ssize_t count = read(fd, contents->data + contents->size, READ_SIZE);
        if (count == 0)
            return true;
        if (count > 0)
            contents->size += (size_t)count;
        else if (errno != EINTR)
            return fail_errno(err, "cannot read %s", path);
    }
    return fail(err, TREADLE_INVALID, "%s is larger than the limit of %s", path,
                format_size(limit).text);
}

bool file_read(const char *path, size_t limit, struct bytes *contents, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", path);
    bool ok = file_read_all(fd, path, limit, contents, err);
    close(fd);
    if (!ok)
        bytes_free(contents);
    return ok;
}

bool file_write_all(int fd, struct span contents)
{
    for (size_t done = 0; done < contents.size;) {
        ssize_t count = write(fd, (const char *)contents.data + done, contents.size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool make_folder_if_missing(const char *folder, mode_t mode, struct error *err)
{
    /* On some network file systems, mkdir() of an existing folder fails, but not with EEXIST. */
    if (access(folder, F_OK) == 0)
        return true;
    if (mkdir(folder, mode) < 0 && errno != EEXIST)
        return fail_errno(err, "cannot make the folder %s", folder);
    return true;
}

bool file_make_folders(const char *path, mode_t mode, struct error *err)
{
    if (!*path)
        return true;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);

    /* The path is cut short at each slash in turn, except a leading one. */
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!make_folder_if_missing(folder, mode, err))
            return false;
        *slash = '/';
    }
    return true;
}

bool file_replace(const char *path, struct span contents, mode_t mode, struct error *err)
{
    /* The temporary file is in the same folder, because rename() cannot cross file systems. */
    char temporary[PATH_MAX + 32];
    int folder_length = (int)(basename(path) - path);
    snprintf(temporary, sizeof temporary, "%.*s.treadle-XXXXXX", folder_length, path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", path);
    (void)fchmod(fd, mode); /* not every file system has modes */

    bool ok = file_write_all(fd, contents) && fsync(fd) == 0 && rename(temporary, path) == 0;
    if (!ok)
        error_set_errno(err, "cannot write %s", path);
    close(fd);
    if (!ok)
        unlink(temporary);
    return ok;
}
