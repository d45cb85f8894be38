/*
 * The hosts head, one, two and laptop: network namespaces, with the addresses 192.0.2.1 to 4. The
 * switch between them is in a private namespace too, so nothing there can reach a real network.
 * It has a port for each, named as in "to-laptop".
 */
#pragma once

#include "tests/support/process.h"

#define ON_HOST(host, program) ARGS("ip", "netns", "exec", host, built(program).text)

bool can_make_hosts(void);

/*
 * The caller leaves its own network, for the switch's. In a test over UCX, UCX's TCP is turned on,
 * to stand in for RDMA.
 */
void make_hosts(void);

/* Moves this thread, and those that it starts, to a host. */
void enter_host(const char *host);
