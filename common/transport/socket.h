/* The features of TCP sockets that libuv does not offer. Any thread may call these functions. */
#pragma once

#include "common/base/base.h"

/*
 * Returns a new non-blocking socket, or -1 with errno set. A forked child closes its copy at once,
 * so the peer sees the connection close when this process dies. The caller owns the socket, and
 * must call socket_forget() before closing it.
 */
int socket_open(int family);

/* Undoes the registration that socket_open() made. Harmless for any other descriptor. */
void socket_forget(int fd);

/*
 * Makes the kernel probe the connection every `interval` while it is idle, and break it after 90
 * unanswered probes. The interval is rounded down to seconds, and kept between a second and an
 * hour. The kernel goes on probing while this process is suspended.
 */
void socket_enable_keepalive(int fd, uint64_t interval);

/* Counts the segments that the peer's host has sent, including probes and acknowledgements. */
uint32_t socket_segments_received(int fd);

/* Returns a TCP port on which nothing listens at present, on any address; or 0 if there is none. */
uint16_t socket_find_free_port(void);
