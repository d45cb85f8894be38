/*
 * Plain sockets, for tests that play the part of a peer, or sit between two real ones. Every
 * function here fails the test if something goes wrong.
 */
#pragma once

#include "common/config/cluster_file.h"

#include <sys/socket.h>

/* Reads cluster.yaml, the file that the test's scheduler has written. */
struct cluster_file read_cluster_file(void);

/* Writes other.yaml, a second cluster file, to which the test can point a peer. */
void write_other_cluster_file(const struct cluster_file *file);

/* Connects to an IPv4 "address:port", and returns a blocking socket, which the caller owns. */
int dial_address(const char *text);

/*
 * Binds a socket to a free port on loopback, and writes other.yaml as a copy of `file` that gives
 * this port as the scheduler's. The caller owns the socket, which does not listen yet.
 */
int bind_fake_scheduler(struct cluster_file file);
