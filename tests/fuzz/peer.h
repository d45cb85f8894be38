/* A loop with a socket that listens on loopback, and a plain socket that plays the peer. */
#pragma once

#include "common/base/bytes.h"
#include "common/os/file.h"
#include "common/transport/tcp.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);

static struct loop loop;
static uv_tcp_t server;
static union address server_address;

static inline void flush_nothing(struct loop *unused)
{
    (void)unused;
}

static inline void start_listening(uv_connection_cb on_connection)
{
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    insist(loop_init(&loop, 0, flush_nothing, &err) &&
           address_parse("127.0.0.1:0", &server_address, &err) &&
           tcp_listen(&loop, &server, &server_address, on_connection, &err));
}

/* On loopback a write has arrived by the time that it returns. */
static inline void settle(void)
{
    for (int turn = 0; turn < 3; turn++)
        uv_run(&loop.uv, UV_RUN_NOWAIT);
}

static inline int call_server(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    while (connect(fd, &server_address.any, sizeof server_address.v4) < 0 && errno != EISCONN)
        insist(errno == EINTR); /* libFuzzer has a timer */
    settle();
    return fd;
}

/* In two pieces, of which the first has `cut` bytes. */
static inline void say(int fd, struct span bytes, size_t cut)
{
    cut = min_u64(cut, bytes.size);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    send(fd, bytes.data, cut, MSG_DONTWAIT);
    settle();
    span_skip(&bytes, cut);
    send(fd, bytes.data, bytes.size, MSG_DONTWAIT);
    settle();
}

/* With a reset, or the ports would run out. */
static inline void hang_up(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    close(fd);
}

/* Writes it into the folder that FUZZ_SEEDS names, if any, and leaves `seed` empty. */
static inline void sow(struct bytes *seed)
{
    static unsigned count;
    const char *folder = getenv("FUZZ_SEEDS");
    char path[PATH_MAX];
    struct error err;
    if (folder) {
        snprintf(path, sizeof path, "%s/seed-%u", folder, ++count);
        insist(file_replace(path, bytes_span(seed), 0644, &err));
    }
    bytes_free(seed);
}
