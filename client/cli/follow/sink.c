/*
 * Ctrl-C must work even while a slow reader holds the output up, so a sink avoids blocking in
 * write(). It waits in poll(), which a signal ends, and then writes no more than a pipe is sure to
 * take.
 */
#include "client/cli/follow/sink.h"

#include "client/cli/ui/console.h"
#include "common/base/must.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* After an interrupt, the sink gives up on a reader that takes nothing for this long. */
enum {
    POLL_TIMEOUT_MS = 250
};

/* Returns -1 if `fd` is not a regular file. */
static off_t file_size(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    return status.st_size;
}

struct sink sink_open(int fd, const volatile sig_atomic_t *is_interrupted)
{
    off_t size = file_size(fd);
    return (struct sink){
        .fd = fd, .is_interrupted = is_interrupted, .is_file = size >= 0, .initial_size = size};
}

void sink_add(struct sink *sink, struct span text)
{
    must(bytes_append(&sink->unwritten, text.data, text.size));
}

/* Returns how many bytes it has written, which may be none. */
static size_t write_some(struct sink *sink, struct span text)
{
    bool was_interrupted = *sink->is_interrupted;
    struct pollfd watched = {.fd = sink->fd, .events = POLLOUT};
    int ready_count = poll(&watched, 1, POLL_TIMEOUT_MS);
    if (ready_count == 0 && was_interrupted)
        sink->write_errno = EINTR;
    if (ready_count <= 0)
        return 0;

    size_t size = sink->is_file ? text.size : min_u64(text.size, PIPE_BUF);
    ssize_t written = write(sink->fd, text.data, size);
    if (written >= 0)
        return written;
    if (errno != EAGAIN && errno != EINTR)
        sink->write_errno = errno;
    return 0;
}

void sink_flush(struct sink *sink)
{
    struct span rest = bytes_span(&sink->unwritten);
    while (rest.size > 0 && !sink->write_errno) {
        size_t written = write_some(sink, rest);
        sink->written_size += written;
        span_skip(&rest, written);
    }
    sink->unwritten.size = 0;
}

bool sink_rewind(struct sink *sink)
{
    if (!sink->is_file)
        return false;
    bool has_other_writer = file_size(sink->fd) != sink->initial_size + (off_t)sink->written_size;
    if (has_other_writer || ftruncate(sink->fd, sink->initial_size) < 0)
        return false;
    lseek(sink->fd, sink->initial_size, SEEK_SET);
    sink->written_size = 0;
    sink->unwritten.size = 0;
    return true;
}

bool sink_is_unwritable(const struct sink *sink)
{
    return sink->write_errno && sink->write_errno != EPIPE && !console_reader_has_left(sink->fd);
}

bool sink_close(struct sink *sink, struct error *err)
{
    sink_flush(sink);
    bytes_free(&sink->unwritten);
    /* A network file system may report that it is full only when a descriptor is closed. */
    if (!sink->write_errno && sink->is_file && close(dup(sink->fd)) < 0)
        sink->write_errno = errno;
    if (sink->write_errno)
        return fail(err, TREADLE_SYSTEM, "cannot write to standard %s: %s",
                    sink->fd == STDOUT_FILENO ? "output" : "error", strerror(sink->write_errno));
    return true;
}
