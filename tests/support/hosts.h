/*
 * A private network of four hosts, for tests that need several machines. The hosts are the network
 * namespaces "head", "one", "two" and "laptop", with the addresses 192.0.2.1 to 192.0.2.4 on eth0.
 *
 * A bridge called "switch" joins them, through ports with names such as "to-laptop". The bridge is
 * in a private namespace too, also called "switch", so nothing here can reach a real network. To
 * cut a host off, run "ip -n switch link set to-laptop nomaster".
 */
#pragma once

#include "tests/support/process.h"

/* A command for process_start() that runs one of the build's programs on a host. */
#define ON_HOST(host, program) ARGS("ip", "netns", "exec", host, built(program).text)

/* Tells whether this machine allows make_hosts(). If it does not, the tests should be skipped. */
bool can_make_hosts(void);

/*
 * Makes the hosts, and moves the test from the machine's network to the switch's namespace. They
 * all vanish with the test. In a test over UCX, this turns on UCX's TCP, to stand in for RDMA.
 */
void make_hosts(void);

/* Moves the calling thread to a host, with the threads and processes that it starts afterwards. */
void enter_host(const char *host);
