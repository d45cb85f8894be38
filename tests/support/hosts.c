/*
 * Builds the hosts with iproute2. The test gets a /run of its own, where `ip netns` keeps its
 * names, so that tests which run at the same time do not see one another's hosts.
 */
#include "tests/support/hosts.h"

#include "tests/support/cluster.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_line(const char *path, const char *line)
{
    FILE *file = fopen(path, "w");
    return file && fputs(line, file) >= 0 && fclose(file) == 0;
}

/* Enters a new user namespace, in which the caller is root. */
static bool become_root(void)
{
    char uid_map[32];
    char gid_map[32];
    snprintf(uid_map, sizeof uid_map, "0 %u 1", geteuid());
    snprintf(gid_map, sizeof gid_map, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_line("/proc/self/setgroups", "deny") &&
           write_line("/proc/self/uid_map", uid_map) && write_line("/proc/self/gid_map", gid_map);
}

/* Enters an empty network namespace, and a mount namespace with an empty /run. */
static bool leave_the_network(void)
{
    if (geteuid() != 0 && !become_root())
        return false;
    return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/run", "tmpfs", 0, NULL) == 0;
}

bool can_make_hosts(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (leave_the_network())
            execlp("sh", "sh", "-c", "ip link add type bridge", NULL);
        _exit(EXIT_FAILURE);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

void make_hosts(void)
{
    if (transport_under_test() && strcmp(transport_under_test(), "ucx") == 0)
        setenv("TREADLE_UCX_TCP", "yes", true);
    ck_assert(leave_the_network());
    output_of(
        ARGS("sh", "-ec",
             "ip link add switch up type bridge; number=0\n"
             "ip netns attach switch $PPID\n"
             "for host in head one two laptop; do\n"
             "    number=$((number + 1))\n"
             "    ip netns add $host\n"
             "    ip link add to-$host up master switch type veth peer name eth0 netns $host\n"
             "    ip -n $host address add 192.0.2.$number/24 dev eth0\n"
             "    ip -n $host link set eth0 up\n"
             "    ip -n $host link set lo up\n"
             "done\n"
             "for host in head one two laptop; do\n"
             "    until ip -n $host link show eth0 | grep -q 'state UP'; do sleep 0.01; done\n"
             "done"));
}

void enter_host(const char *host)
{
    char path[64];
    snprintf(path, sizeof path, "/run/netns/%s", host);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(setns(fd, CLONE_NEWNET), 0);
    close(fd);
}
