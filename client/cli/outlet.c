#include "client/cli/outlet.h"

#include "common/base/must.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    INTERRUPTED_PATIENCE_MS = 250
};

static off_t file_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

struct outlet outlet_on(int fd, const volatile sig_atomic_t *is_interrupted)
{
    return (struct outlet){.fd = fd, .is_interrupted = is_interrupted, .start = file_size(fd)};
}

void outlet_add(struct outlet *outlet, struct span text)
{
    must(bytes_append(&outlet->unwritten, text.data, text.size));
}

/* It waits in a poll, which a signal ends, and then writes no more than a pipe is sure to take. */
static size_t write_some(struct outlet *outlet, struct span text)
{
    bool is_interrupted = *outlet->is_interrupted;
    int ready =
        poll(&(struct pollfd){.fd = outlet->fd, .events = POLLOUT}, 1, INTERRUPTED_PATIENCE_MS);
    if (ready == 0 && is_interrupted)
        outlet->problem = EINTR;
    if (ready <= 0)
        return 0;
    size_t size = outlet->start < 0 ? min_u64(text.size, PIPE_BUF) : text.size;
    ssize_t count = write(outlet->fd, text.data, size);
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        outlet->problem = errno;
    return count < 0 ? 0 : count;
}

void outlet_flush(struct outlet *outlet)
{
    for (struct span rest = bytes_span(&outlet->unwritten); rest.size > 0 && !outlet->problem;) {
        size_t count = write_some(outlet, rest);
        outlet->written += count;
        span_skip(&rest, count);
    }
    outlet->unwritten.size = 0;
}

bool outlet_rewind(struct outlet *outlet)
{
    if (outlet->start < 0 || file_size(outlet->fd) != outlet->start + (off_t)outlet->written ||
        ftruncate(outlet->fd, outlet->start) < 0)
        return false;
    lseek(outlet->fd, outlet->start, SEEK_SET);
    outlet->written = outlet->unwritten.size = 0;
    return true;
}

/* A network's file system may tell only at a close that it had no room. */
bool outlet_end(struct outlet *outlet, struct error *err)
{
    outlet_flush(outlet);
    bytes_free(&outlet->unwritten);
    if (!outlet->problem && outlet->start >= 0 && close(dup(outlet->fd)) < 0)
        outlet->problem = errno;
    return !outlet->problem ||
           fail(err, TREADLE_SYSTEM, "cannot write to standard %s: %s",
                outlet->fd == STDOUT_FILENO ? "output" : "error", strerror(outlet->problem));
}

bool outlet_is_device(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode);
}

bool outlets_are_one(void)
{
    struct stat out, errors;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}
