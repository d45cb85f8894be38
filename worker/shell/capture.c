#include "worker/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void keep_only_the_end(struct capture *capture)
{
    if (capture->size <= LOG_LIMIT)
        return;
    size_t excess = capture->size - LOG_LIMIT;
    memmove(capture->text, capture->text + excess, LOG_LIMIT);
    capture->skipped += excess;
    capture->size = LOG_LIMIT;
}

static void close_pipe(struct capture *capture)
{
    if (capture->fd >= 0)
        close(capture->fd);
    capture->fd = -1;
}

size_t capture_read(struct capture *capture)
{
    if (capture->size == sizeof capture->text)
        keep_only_the_end(capture);
    ssize_t count =
        read(capture->fd, capture->text + capture->size, sizeof capture->text - capture->size);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        close_pipe(capture);
    if (count <= 0)
        return 0;
    capture->size += count;
    return count;
}

/* No more than the pipe can hold, since a process that could not be killed may write for ever. */
void capture_close(struct capture *capture)
{
    ssize_t left = capture->fd < 0 ? 0 : fcntl(capture->fd, F_GETPIPE_SZ);
    for (size_t count; left > 0 && (count = capture_read(capture)) > 0;)
        left -= (ssize_t)count;
    close_pipe(capture);
}

void capture_report(struct capture *capture, uint64_t ticket, struct bytes *reports)
{
    keep_only_the_end(capture);
    if (capture->size > 0)
        must(ENCODE(reports, printed, ticket, {capture->text, capture->size}, capture->skipped));
    capture->size = capture->skipped = 0;
}
