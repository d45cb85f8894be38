/* The sockets here block, and bypass Treadle's transports, so a test can send any bytes at all. */
#include "tests/support/sockets.h"

#include "common/transport/address.h"
#include "tests/support/main.h"

#include <stdio.h>

struct cluster_file read_cluster_file(void)
{
    struct cluster_file file;
    struct error err;
    ck_assert_msg(cluster_file_read("cluster.yaml", &file, &err), "%s", err.message);
    return file;
}

void write_other_cluster_file(const struct cluster_file *file)
{
    struct error err;
    ck_assert_msg(cluster_file_write("other.yaml", file, &err), "%s", err.message);
}

int dial_address(const char *text)
{
    union address address;
    struct error err;
    ck_assert_msg(address_parse(text, &address, &err), "%s", err.message);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, &address.any, sizeof address.v4), 0);
    return fd;
}

int bind_fake_scheduler(struct cluster_file file)
{
    union address address = {.v4 = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address.v4;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(bind(fd, &address.any, size) == 0 && getsockname(fd, &address.any, &size) == 0);
    snprintf(file.address, sizeof file.address, "%s", address_format(&address).text);
    write_other_cluster_file(&file);
    return fd;
}
