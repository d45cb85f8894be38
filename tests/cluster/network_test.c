/*
 * A scheduler, two workers and a client, each in a network namespace with an address of its own.
 * The switch between them is in a private namespace too, so nothing here can reach a real network.
 */
#include "tests/support/cluster.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define ON_HOST(host, program) ARGS("ip", "netns", "exec", host, built(program).text)

static bool write_line(const char *path, const char *line)
{
    FILE *file = fopen(path, "w");
    return file && fputs(line, file) >= 0 && fclose(file) == 0;
}

/* Anyone but root first becomes root of a user namespace. */
static bool leave_the_network(void)
{
    char user[32];
    char group[32];
    snprintf(user, sizeof user, "0 %u 1", geteuid());
    snprintf(group, sizeof group, "0 %u 1", getegid());
    if (geteuid() != 0 &&
        !(unshare(CLONE_NEWUSER) == 0 && write_line("/proc/self/setgroups", "deny") &&
          write_line("/proc/self/uid_map", user) && write_line("/proc/self/gid_map", group)))
        return false;
    return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/run", "tmpfs", 0, NULL) == 0;
}

static void start_hosts(void)
{
    ck_assert(leave_the_network());
    output_of(
        ARGS("sh", "-ec",
             "ip link add switch up type bridge; number=0\n"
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
    scheduler = process_start("scheduler", ON_HOST("head", "bin/treadle-scheduler"),
                              ARGS("--listen", "0.0.0.0:7000"));
    await_log(scheduler, "listening on 192.0.2.1:7000");
    await_log(process_start("w0", ON_HOST("one", "bin/treadle-worker"), ARGS("--name", "w0")),
              "on 192.0.2.2:");
    await_log(process_start("w1", ON_HOST("two", "bin/treadle-worker"), ARGS("--name", "w1")),
              "on 192.0.2.3:");
}

static const char *run_client(void)
{
    struct process *example = process_start("client", ON_HOST("laptop", "examples/sampling"),
                                            ARGS("--scale", "12", "--workers", "2"));
    ck_assert_int_eq(process_wait(example), 0);
    assert_contains(process_log(example), "checksum b6ece086a2436de3");
    return process_log(example);
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static size_t links_under_test(const char *output)
{
    char part[16];
    snprintf(part, sizeof part, ": %s (", transport_under_test());
    return count_of(output, part);
}

START_TEST(every_process_has_its_own_address)
{
    start_hosts();
    ck_assert_uint_eq(links_under_test(run_client()), 6); /* every pair */
    ck_assert_ptr_null(strstr(process_log(scheduler), "relaying"));
}
END_TEST

START_TEST(a_client_that_reaches_only_the_scheduler_is_relayed)
{
    start_hosts();
    output_of(ARGS("ip", "-n", "laptop", "route", "add", "prohibit", "192.0.2.2/31"));
    const char *output = run_client();
    ck_assert_uint_eq(links_under_test(output), 4);
    ck_assert_uint_eq(count_of(output, ": relay (only the scheduler can be reached"), 2);
    assert_contains(process_log(scheduler), "relaying buffers for");
}
END_TEST

static bool can_make_hosts(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(leave_the_network() ? execlp("sh", "sh", "-c", "ip link add type bridge", NULL) : 1);
    return waitpid(child, &status, 0) == child && status == 0;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("network");
    const TTest *const *tests = TESTS(every_process_has_its_own_address,
                                      a_client_that_reaches_only_the_scheduler_is_relayed);
    if (can_make_hosts())
        add_cluster_tests(suite, tests);
    else
        skip_tests("it needs network namespaces and iproute2", tests);
    return suite;
}
