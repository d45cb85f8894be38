/*
 * A try never shares its file with another. An earlier try's is renamed, so if that try has only
 * been cut off, and goes on writing, it writes there. A try holds a lock on its file, by which the
 * first try of another job can tell that the file is not merely left over.
 */
#include "common/os/file.h"
#include "worker/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A FIFO with no reader fails at once. */
static bool open_for_writing(const char *path, int *fd, struct stat *status, struct error *err)
{
    *fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_APPEND, 0666);
    return (*fd >= 0 && fstat(*fd, status) == 0) || fail_errno(err, "cannot write to %s", path);
}

/* As /dev/stderr is. */
static bool is_workers_log(const struct stat *file)
{
    struct stat log;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &log) == 0 && is_same_file(&log, file))
            return true;
    return false;
}

/* False only if another has it: some file systems have no locks. */
static bool lock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* A hidden one, so that a wildcard which gathers the results does not take in a failed try's. */
static char *earlier_name(const char *path, unsigned number)
{
    const char *base = basename(path);
    return must_format("%.*s.%.200s.earlier-%u", (int)(base - path), path, base, number);
}

/* The first of those names that is free or, if `file` is given, is that file's. */
static char *find_name_beside(const char *path, const struct stat *file)
{
    struct stat found;
    for (unsigned number = 1;; number++) {
        char *name = earlier_name(path, number);
        if (lstat(name, &found) < 0 || (file && is_same_file(&found, file)))
            return name;
        free(name);
    }
}

/* A symbolic link stays, and what it points to is renamed. */
static bool set_aside(const char *path, char **new_path, struct error *err)
{
    char *target = realpath(path, NULL);
    *new_path = target ? find_name_beside(target, NULL) : NULL;
    bool ok = (target && rename(target, *new_path) == 0) ||
              fail_errno(err, "cannot set aside the earlier output in %s", path);
    free(target);
    return ok;
}

bool file_open_for_try(const char *path, uint64_t try, int *fd, char **earlier, struct error *err)
{
    struct stat status;
    bool existed = access(path, F_OK) == 0;
    if (!file_make_folders(path, 0777, err) || !open_for_writing(path, fd, &status, err))
        return false;
    if (!S_ISREG(status.st_mode))
        return true;
    if (is_workers_log(&status))
        return fail(err, TREADLE_INVALID, "cannot write to %s: it is the worker's own log", path);
    if (lock(*fd) && (try == 1 || !existed))
        return ftruncate(*fd, 0) == 0 || fail_errno(err, "cannot empty %s", path);

    mode_t mode = status.st_mode & ACCESSPERMS;
    close(*fd);
    *fd = -1;
    if (!set_aside(path, earlier, err) || !open_for_writing(path, fd, &status, err))
        return false;
    fchmod(*fd, mode);
    lock(*fd);
    return true;
}

/* The command itself may have moved or removed it, which is no failure. */
bool file_check_kept(const char *path, int fd, struct error *err)
{
    struct stat ours, there;
    if (fstat(fd, &ours) < 0 || stat(path, &there) < 0 || is_same_file(&ours, &there))
        return true;
    char *target = realpath(path, NULL);
    char *name = target ? find_name_beside(target, &ours) : NULL;
    bool ok = !name || access(name, F_OK) < 0 ||
              fail(err, TREADLE_FAILED,
                   "another task has taken over %s; this one's output is in %s", path, name);
    free(name);
    free(target);
    return ok;
}
