/* Clusters that `treadle up` starts, whose daemons are no children of the test. */
#pragma once

#include "tests/support/shell.h"

/* Where `up` notes what it has started, and the pid of one of those. */
#define RECORD "cluster.yaml.logs/*.pids"
#define PID_OF(name) "awk '$5 == \"" name "\" { pid = $3 } END { print pid }' " RECORD

/*
 * Before a command: runs it on the host "one" of hosts.h, under that name and in the folder "one",
 * so that it shares no file with the test's own host.
 */
#define ON_ONE "ip netns exec one unshare -u env -C one sh -c 'hostname one; exec \"$@\"' - "

/* Gives a clean environment. Whatever `up` starts is stopped at the end, even if the test fails. */
void set_up_detached(void);
void tear_down_detached(void);

/* The same on the host "head" of hosts.h. */
void set_up_detached_hosts(void);

pid_t pid_from(const char *script);

/* Kills the process whose pid a script prints, and waits until it has gone. */
void crash(const char *script);

/* The same for all daemons of this host, as a power cut would. */
void crash_all(void);
