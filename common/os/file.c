#include "common/os/file.h"

#include "common/text/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_read_all(int fd, const char *path, size_t limit, struct bytes *contents,
                   struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);

    while ((size_t)status.st_size <= limit && contents->size <= limit) {
        if (!bytes_reserve(contents, 64 * KIB))
            return fail_memory(err);
        ssize_t count = read(fd, contents->data + contents->size, 64 * KIB);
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

bool file_make_folders(const char *path, mode_t mode, struct error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        /* Some network file systems refuse to make one that exists with another code. */
        if (access(folder, F_OK) < 0 && mkdir(folder, mode) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot make the folder %s", folder);
    }
    return true;
}

bool file_replace(const char *path, struct span contents, mode_t mode, struct error *err)
{
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%.*s.treadle-XXXXXX", (int)(basename(path) - path), path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", path);
    (void)fchmod(fd, mode); /* not every file system has modes */
    bool ok = (file_write_all(fd, contents) && fsync(fd) == 0 && rename(draft, path) == 0) ||
              fail_errno(err, "cannot write %s", path);
    close(fd);
    if (!ok)
        unlink(draft);
    return ok;
}
