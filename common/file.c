#include "common/file.h"

#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_all(int fd, const char *path, size_t limit, struct bytes *contents,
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
    bool ok = read_all(fd, path, limit, contents, err);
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
