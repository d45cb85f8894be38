/*
 * An attempt that finds an earlier attempt's file sets it aside, by renaming it. If the earlier
 * attempt has only been cut off and goes on writing, it then writes to the renamed file.
 *
 * A task's first attempt normally just empties a file that is left over from some other job. But
 * every attempt holds a lock on its file, so a file that is still in use is set aside here too.
 */
#include "worker/shell/output_file.h"

#include "common/base/must.h"
#include "common/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool output_file_is_at(const struct output_file *file, const char *path)
{
    struct stat ours, there;
    return fstat(file->fd, &ours) == 0 && stat(path, &there) == 0 && is_same_file(&ours, &there);
}

/* ---- Setting files aside ---- */

/* The name is hidden, so that a wildcard which gathers results does not match the file. */
static char *aside_path(const char *path, unsigned number)
{
    const char *base = basename(path);
    return must_format("%.*s.%.200s.earlier-%u", (int)(base - path), path, base, number);
}

/* Returns the first aside_path() that is free or, if `file` is not NULL, that leads to `file`. */
static char *find_aside_path(const char *path, const struct stat *file)
{
    for (unsigned number = 1;; number++) {
        char *candidate = aside_path(path, number);
        struct stat found;
        if (lstat(candidate, &found) < 0 || (file && is_same_file(&found, file)))
            return candidate;
        free(candidate);
    }
}

/* If `path` is a symbolic link, the link stays, and the file that it points to is renamed. */
static bool set_aside(const char *path, char **new_path, struct error *err)
{
    bool is_renamed = false;
    char *target = realpath(path, NULL);
    if (target) {
        *new_path = find_aside_path(target, NULL);
        is_renamed = rename(target, *new_path) == 0;
    }
    if (!is_renamed)
        error_set_errno(err, "cannot set aside the earlier output in %s", path);
    free(target);
    return is_renamed;
}

/* ---- Opening ---- */

/* O_NONBLOCK also makes a FIFO that has no reader fail at once, instead of hanging. */
static bool open_for_writing(struct output_file *file, struct stat *status, struct error *err)
{
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_APPEND;
    file->fd = open(file->path, flags, 0666);
    if (file->fd < 0 || fstat(file->fd, status) < 0)
        return fail_errno(err, "cannot write to %s", file->path);
    return true;
}

/* This process shares the worker's stdout and stderr, so a path like /dev/stderr leads there. */
static bool is_worker_log(const struct stat *file)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat log;
        if (fstat(fd, &log) == 0 && is_same_file(&log, file))
            return true;
    }
    return false;
}

/* Returns false only if another process holds the lock, because some file systems have no locks. */
static bool try_lock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* Sets the open file aside, and opens a new one in its place with the same permissions. */
static bool replace_with_new(struct output_file *file, mode_t mode, char **earlier_path,
                             struct error *err)
{
    close(file->fd);
    file->fd = -1;
    struct stat status;
    if (!set_aside(file->path, earlier_path, err) || !open_for_writing(file, &status, err))
        return false;
    fchmod(file->fd, mode & ACCESSPERMS);
    try_lock(file->fd);
    return true;
}

bool output_file_open(struct output_file *file, const char *path, uint64_t attempt_number,
                      char **earlier_path, struct error *err)
{
    *file = (struct output_file){.fd = -1, .path = must_copy_text(path)};
    *earlier_path = NULL;
    bool existed = access(path, F_OK) == 0;
    struct stat status;
    if (!file_make_folders(path, 0777, err) || !open_for_writing(file, &status, err))
        return false;
    if (!S_ISREG(status.st_mode))
        return true;
    if (is_worker_log(&status))
        return fail(err, TREADLE_INVALID, "cannot write to %s: it is the worker's own log", path);

    bool is_in_use = !try_lock(file->fd);
    bool is_from_earlier_attempt = existed && attempt_number != 1;
    if (is_in_use || is_from_earlier_attempt)
        return replace_with_new(file, status.st_mode, earlier_path, err);
    if (ftruncate(file->fd, 0) < 0)
        return fail_errno(err, "cannot empty %s", path);
    return true;
}

/* ---- Closing ---- */

/* It is no failure if the command itself has moved or removed the file. */
static bool check_not_set_aside(const struct output_file *file, struct error *err)
{
    struct stat ours, there;
    if (fstat(file->fd, &ours) < 0 || stat(file->path, &there) < 0 || is_same_file(&ours, &there))
        return true;
    char *target = realpath(file->path, NULL);
    if (!target)
        return true;

    char *aside = find_aside_path(target, &ours);
    bool is_set_aside = access(aside, F_OK) == 0;
    if (is_set_aside)
        error_set(err, TREADLE_FAILED, "another task has taken over %s; this one's output is in %s",
                  file->path, aside);
    free(aside);
    free(target);
    return !is_set_aside;
}

bool output_file_close(struct output_file *file, struct error *err)
{
    bool ok = true;
    if (output_file_is_open(file)) {
        ok = check_not_set_aside(file, err);
        if (close(file->fd) < 0 && ok)
            ok = fail_errno(err, "cannot write to %s", file->path);
    }
    free(file->path);
    *file = NO_OUTPUT_FILE;
    return ok;
}
