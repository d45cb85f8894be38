/*
 * sockets [BYTES]...
 *
 * Measures the floors of TCP, between two processes that sleep in read(). With no arguments, it
 * times a round trip of one byte. Otherwise it times asking for BYTES bytes and receiving them.
 */
#include "bench/bench.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The two ends of a connection. */
enum {
    CLIENT,
    SERVER
};

/* Makes a TCP connection on loopback, and stores its two ends. */
static void connect_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, &address, size) < 0 || listen(server, 1) < 0 ||
        getsockname(server, &address, &size) < 0)
        err(EXIT_FAILURE, "cannot connect");
    ends[CLIENT] = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(ends[CLIENT], &address, size) < 0)
        err(EXIT_FAILURE, "cannot connect");
    ends[SERVER] = accept(server, NULL, NULL);
    if (ends[SERVER] < 0)
        err(EXIT_FAILURE, "cannot connect");
    close(server);
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* Answers each byte that arrives with `size` bytes, and exits when the connection closes. */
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
    if (server == 0) {
        close(ends[CLIENT]);
        serve(ends[SERVER], data, size);
    }
    close(ends[SERVER]);

    double seconds[1 + MOST_REPEATS];
    for (size_t i = 0; i <= repeats; i++) {
        double start = seconds_now();
        if (write(ends[CLIENT], "?", 1) != 1 ||
            recv(ends[CLIENT], data, size, MSG_WAITALL) != (ssize_t)size)
            err(EXIT_FAILURE, "cannot receive");
        seconds[i] = seconds_now() - start;
    }
    print_rate(name, seconds, repeats, (double)size / 1e9, size > 1 ? "GB" : NULL);
    close(ends[CLIENT]);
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
