/* Finds out what the standard streams are by asking the kernel each time. */
#include "client/cli/ui/console.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool console_is_terminal(FILE *stream)
{
    const char *terminal_type = getenv("TERM");
    bool is_dumb = terminal_type && strcmp(terminal_type, "dumb") == 0;
    return isatty(fileno(stream)) && !is_dumb;
}

bool console_is_device(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode);
}

bool console_reader_has_left(int fd)
{
    /* poll() reports errors and hang-ups even if it is asked for no event. */
    struct pollfd watched = {.fd = fd};
    return poll(&watched, 1, 0) > 0 && (watched.revents & (POLLERR | POLLHUP));
}

bool console_streams_are_merged(void)
{
    struct stat out, errors;
    if (fstat(STDOUT_FILENO, &out) < 0 || fstat(STDERR_FILENO, &errors) < 0)
        return false;
    return out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}
