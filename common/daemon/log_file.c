/*
 * The daemon's children write to the same open file, and have no way to reopen it. So the log is
 * rotated by copying and truncating it, and not by renaming it.
 */
#include "common/daemon/log_file.h"

#include "common/base/base.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_FILE_LIMIT ((off_t)(64 * MIB))

static char rotated_path[PATH_MAX];

/* The log is emptied even if the copy fails, as when the disk is full or the folder has gone. */
static void rotate(off_t size)
{
    int from = open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC);
    int to = open(rotated_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    /* The log may grow during the copy, which takes in the new lines too, up to a bound. */
    off_t offset = size - LOG_FILE_LIMIT;
    while (offset < size + LOG_FILE_LIMIT && sendfile(to, from, &offset, MIB) > 0)
        continue;
    (void)!ftruncate(STDERR_FILENO, 0); /* the `!` silences the warning about an unused result */
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
}

static void *watch_size(void *unused)
{
    (void)unused;
    struct stat status;
    while (fstat(STDERR_FILENO, &status) == 0) {
        if (status.st_size > LOG_FILE_LIMIT)
            rotate(status.st_size);
        sleep(1);
    }
    return NULL;
}

void log_file_watch(void)
{
    const char *path = getenv(LOG_FILE_VARIABLE);
    if (!path)
        return;
    snprintf(rotated_path, sizeof rotated_path, "%s.1", path);
    unsetenv(LOG_FILE_VARIABLE);
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch_size, NULL) == 0)
        pthread_detach(thread);
}
