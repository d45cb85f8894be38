/*
 * The rig of the fuzz targets that read from the network. The code under test runs in a loop, with
 * a server on loopback. A plain socket plays the peer, and sends the input.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/os/file.h"
#include "common/transport/tcp.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

/* libFuzzer calls this once, before the first input. */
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
    insist(loop_init(&loop, 0, flush_nothing, &err));
    insist(address_parse("127.0.0.1:0", &server_address, &err));
    insist(tcp_listen(&loop, &server, &server_address, on_connection, &err));
}

/* Handles all that has been sent. A write to loopback has arrived by the time that it returns. */
static inline void run_loop(void)
{
    for (int turn = 0; turn < 3; turn++)
        uv_run(&loop.uv, UV_RUN_NOWAIT);
}

/* Returns the peer's socket. */
static inline int connect_to_server(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    while (connect(fd, &server_address.any, sizeof server_address.v4) < 0 && errno != EISCONN)
        insist(errno == EINTR); /* libFuzzer's timer interrupts calls */
    run_loop();
    return fd;
}

/* Sends the first `cut` bytes and then the rest, and runs the loop after each part. */
static inline void send_split(int fd, struct span bytes, size_t cut)
{
    cut = min_u64(cut, bytes.size);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    send(fd, bytes.data, cut, MSG_DONTWAIT);
    run_loop();
    span_skip(&bytes, cut);
    send(fd, bytes.data, bytes.size, MSG_DONTWAIT);
    run_loop();
}

/* An ordinary close would leave the port in TIME_WAIT, and the ports would run out. */
static inline void reset_connection(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true, .l_linger = 0},
               sizeof(struct linger));
    close(fd);
}

/* Writes the seed to a new file in the folder that FUZZ_SEEDS names, if it is set, and frees it. */
static inline void save_seed(struct bytes *seed)
{
    static unsigned count;
    const char *folder = getenv("FUZZ_SEEDS");
    char path[PATH_MAX];
    struct error err;
    if (folder) {
        count++;
        snprintf(path, sizeof path, "%s/seed-%u", folder, count);
        insist(file_replace(path, bytes_span(seed), 0644, &err));
    }
    bytes_free(seed);
}
