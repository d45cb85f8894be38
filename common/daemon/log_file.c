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

static char older_path[PATH_MAX];

/* It is emptied even if no copy can be made, as when the disk is full or the folder has gone. */
static void rotate(off_t size)
{
    int from = open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC);
    int to = open(older_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    off_t offset = size - LOG_FILE_LIMIT;
    while (offset < size + LOG_FILE_LIMIT && sendfile(to, from, &offset, MIB) > 0)
        continue;
    (void)!ftruncate(STDERR_FILENO, 0);
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
}

static void *watch(void *unused)
{
    for (struct stat status; fstat(STDERR_FILENO, &status) == 0; sleep(1))
        if (status.st_size > LOG_FILE_LIMIT)
            rotate(status.st_size);
    return unused;
}

void log_file_watch(void)
{
    const char *path = getenv(LOG_FILE_VARIABLE);
    if (!path)
        return;
    snprintf(older_path, sizeof older_path, "%s.1", path);
    unsetenv(LOG_FILE_VARIABLE);
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch, NULL) == 0)
        pthread_detach(thread);
}
