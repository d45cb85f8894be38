#include "common/transport/socket.h"

#include "common/base/vec.h"

#include <errno.h>
#include <linux/tcp.h> /* the C library's struct tcp_info stops short */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Forks ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The inode guards against a descriptor that was closed behind our back, and has been reused. */
struct open_socket {
    int fd;
    ino_t inode;
};
static VEC(struct open_socket) open_sockets;

static ino_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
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

static void watch_forks(void)
{
    pthread_atfork(take_lock, release_lock, close_in_child);
}

int socket_open(int family)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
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

/* ---- Signs of life ---- */

void socket_keep_probing(int fd, uint64_t interval)
{
    const int on = 1, count = 90, seconds = (int)max_u64(1, min_u64(interval / SECOND, 3600));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &count, sizeof count);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

uint32_t socket_segments_received(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_segs_in;
}
