/*
 * Close-on-exec does nothing for a child that forks and never execs, as those of Python's
 * multiprocessing do. So this file keeps a list of the sockets that it has opened, and a
 * pthread_atfork() handler closes them in the child.
 */
#include "common/transport/socket.h"

#include "common/base/vec.h"

#include <errno.h>
#include <linux/tcp.h> /* the C library's struct tcp_info lacks tcpi_segs_in */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEEPALIVE_PROBE_LIMIT = 90,
    LONGEST_KEEPALIVE_SECONDS = 3600,
};

/* ---- Closing sockets in forked children ---- */

struct open_socket {
    int fd;
    ino_t inode; /* shows whether other code has closed `fd`, and the number has been reused */
};

/* The lock guards the list. It is held across fork(), so that a child gets a complete list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct open_socket) open_sockets;

/* Returns 0 if `fd` is not a socket. */
static ino_t inode_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode))
        return 0;
    return status.st_ino;
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    vec_each(entry, &open_sockets)
        if (inode_of(entry->fd) == entry->inode)
            close(entry->fd);
    open_sockets.count = 0;
    release_lock();
}

static void install_fork_handlers(void)
{
    pthread_atfork(take_lock, release_lock, close_in_child);
}

int socket_open(int family)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handlers);
    take_lock();
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !vec_push(&open_sockets, ((struct open_socket){fd, inode_of(fd)}))) {
        close(fd);
        fd = -1;
        errno = ENOMEM;
    }
    release_lock();
    return fd;
}

void socket_forget(int fd)
{
    take_lock();
    for (size_t i = 0; i < open_sockets.count; i++)
        if (open_sockets.items[i].fd == fd)
            open_sockets.items[i] = open_sockets.items[--open_sockets.count];
    if (open_sockets.count == 0)
        vec_free(&open_sockets);
    release_lock();
}

/* ---- Keepalive ---- */

void socket_enable_keepalive(int fd, uint64_t interval)
{
    const int on = 1;
    const int probes = KEEPALIVE_PROBE_LIMIT;
    const int seconds = (int)max_u64(1, min_u64(interval / SECOND, LONGEST_KEEPALIVE_SECONDS));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

uint32_t socket_segments_received(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_segs_in;
}

uint16_t socket_find_free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    bool is_bound = bind(fd, (struct sockaddr *)&address, size) == 0 &&
                    getsockname(fd, (struct sockaddr *)&address, &size) == 0;
    close(fd);
    return is_bound ? ntohs(address.sin_port) : 0;
}
