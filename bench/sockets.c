/*
 * sockets [BYTES]...
 *
 * The floors of TCP, between two processes that sleep in read(): a round trip of one byte, or
 * asking for so many bytes and getting them.
 */
#include "bench/bench.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* To itself, on loopback. */
static void connect_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, &address, size) < 0 || listen(server, 1) < 0 ||
        getsockname(server, &address, &size) < 0 ||
        connect(ends[0] = socket(AF_INET, SOCK_STREAM, 0), &address, size) < 0 ||
        (ends[1] = accept(server, NULL, NULL)) < 0)
        err(EXIT_FAILURE, "cannot connect");
    close(server);
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void serve(int end, char *data, size_t size)
{
    memset(data, 1, size);
    for (char request; read(end, &request, 1) == 1;)
        if (write(end, data, size) != (ssize_t)size)
            err(EXIT_FAILURE, "cannot send");
    _exit(EXIT_SUCCESS);
}

static void measure(const char *name, size_t size, size_t repeats)
{
    int ends[2];
    connect_pair(ends);
    char *data = allocate_array(size, 1);
    pid_t server = fork();
    close(ends[server != 0]);
    if (server == 0)
        serve(ends[1], data, size);

    double seconds[1 + MOST_REPEATS];
    for (size_t i = 0; i <= repeats; i++) {
        double start = seconds_now();
        if (write(ends[0], "?", 1) != 1 || recv(ends[0], data, size, MSG_WAITALL) != (ssize_t)size)
            err(EXIT_FAILURE, "cannot receive");
        seconds[i] = seconds_now() - start;
    }
    print_rate(name, seconds, repeats, (double)size / 1e9, size > 1 ? "GB" : NULL);
    close(ends[0]);
    waitpid(server, NULL, 0);
    free(data);
}

int main(int argc, char **argv)
{
    if (argc == 1)
        measure("round trip", 1, MOST_REPEATS);
    for (int i = 1; i < argc; i++) {
        size_t size = parse_count(argv[i]);
        measure(sized_name("floor, plain socket", size).text, size, repeats_for(size));
    }
    return EXIT_SUCCESS;
}
