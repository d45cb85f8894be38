/*
 * Fixtures for tests of clusters that `treadle up` starts. Their daemons are detached: they are not
 * children of the test, so process.h cannot stop them.
 */
#pragma once

#include "tests/support/shell.h"

/* A shell pattern for the file in which `treadle up` lists the daemons that it has started. */
#define PID_FILE "cluster.yaml.logs/*.pids"

/* A script that prints the pid of the newest daemon with this name, such as "scheduler". */
#define PID_OF(name) "awk '$5 == \"" name "\" { pid = $3 } END { print pid }' " PID_FILE

/*
 * A prefix for a shell command, which runs it on the host "one" of hosts.h. The command sees that
 * host name, and starts in the folder "one", so that it shares no file with the test's own host.
 */
#define ON_HOST_ONE "ip netns exec one unshare -u env -C one sh -c 'hostname one; exec \"$@\"' - "

/*
 * Replaces the whole environment with a clean one: no GPU is visible, the transport is TCP, HOME is
 * the test's folder, and SOURCE is starting_folder(). Whatever `treadle up` starts will be stopped
 * at the end of the test, even if the test fails.
 */
void set_up_detached(void);

/* Makes the hosts of hosts.h, moves the test to "head", and then calls set_up_detached(). */
void set_up_detached_hosts(void);

/* Stops the daemons, and fails the test if a sanitizer has reported a bug in any log. */
void tear_down_detached(void);

/* Runs a script, which must succeed, and returns the pid that it prints. */
pid_t pid_from(const char *script);

/* Sends SIGKILL to the process whose pid `script` prints, and waits until it has ended. */
void crash_daemon(const char *script);

/* Kills all the daemons that `treadle up` has started on the test's host, as a power cut would. */
void crash_all_daemons(void);
