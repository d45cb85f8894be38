/* Tests the ways to give an address: host names, IPv6, and the names of network interfaces. */
#include "common/transport/address.h"
#include "tests/support/cluster.h"
#include "tests/support/hosts.h"

#include <stdio.h>
#include <stdlib.h>

/* Parses an address, and returns it formatted again, or else the error message. */
static const char *parsed(const char *text)
{
    static struct error err;
    union address address;
    if (address_parse(text, &address, &err))
        snprintf(err.message, sizeof err.message, "%s", address_format(&address).text);
    return err.message;
}

START_TEST(a_host_is_an_address_a_name_or_an_interface)
{
    ck_assert_str_eq(parsed("127.0.0.1:7"), "127.0.0.1:7");
    ck_assert_str_eq(parsed("[::1]:65535"), "[::1]:65535");
    ck_assert_str_eq(parsed("lo:7"), "127.0.0.1:7");
    const char *name = parsed("localhost:7");
    ck_assert(strcmp(name, "127.0.0.1:7") == 0 || strcmp(name, "[::1]:7") == 0);
    assert_contains(parsed("[fe80::1%lo]:7"), "is link-local");
}
END_TEST

/* ---- Between hosts ---- */

/* Runs `script` once for each host, with $host set to its name and $number to 1, 2, 3 or 4. */
static void on_every_host(const char *script)
{
    char loop[1024];
    snprintf(loop, sizeof loop,
             "number=0; for host in head one two laptop; do number=$((number + 1)); %s; done",
             script);
    output_of(ARGS("sh", "-ec", loop));
}

/* Starts a cluster across the hosts, and moves a buffer from w0 to w1 and to the client. */
static void run_cluster(const char *listen, const char *const *flags, const char *w1_address)
{
    scheduler = process_start("scheduler", ON_HOST("head", "bin/treadle-scheduler"),
                              ARGS("--listen", listen));
    setenv("TREADLE_NAME", "w0", true);
    process_start("w0", ON_HOST("one", "bin/treadle-worker"), flags);
    setenv("TREADLE_NAME", "w1", true);
    process_start("w1", ON_HOST("two", "bin/treadle-worker"), flags);
    unsetenv("TREADLE_NAME");
    enter_host("laptop");
    connect_client(2);

    treadle_future *buffer = fill_on("w0", 8 * MIB, 1);
    assert_pattern_on("w1", buffer, 8 * MIB, 1);
    assert_pattern(buffer, 8 * MIB, 1);
    assert_contains(worker_now("w1")->address, w1_address);
    eventually(link_now("w0", "w1"));
    ck_assert_str_eq(link_now("w0", "w1")->transport, transport_under_test());
}

START_TEST(a_cluster_runs_on_ipv6_alone)
{
    make_hosts();
    on_every_host("ip -n $host -4 address flush dev eth0;"
                  "ip -n $host address add 2001:db8::$number/64 dev eth0 nodad");
    run_cluster("[::]:7000", NULL, "[2001:db8::3]:");
}
END_TEST

START_TEST(a_host_name_means_its_address_on_the_network)
{
    make_hosts();
    write_file("hosts", "127.0.1.1 head\n192.0.2.1 head\n");
    /* only this test's mount namespace sees it */
    output_of(ARGS("mount", "--bind", "hosts", "/etc/hosts"));
    run_cluster("head:7000", NULL, "192.0.2.3:");
}
END_TEST

static uint64_t bytes_received(const char *host, const char *interface)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_bytes", interface);
    return strtoull(output_of(ARGS("ip", "netns", "exec", host, "cat", path)), NULL, 10);
}

START_TEST(data_takes_the_interface_that_is_named)
{
    make_hosts();
    output_of(ARGS("ip", "link", "add", "other-switch", "up", "type", "bridge"));
    on_every_host("ip link add fast-$host up master other-switch type veth peer name fast0 netns "
                  "$host; ip -n $host address add 198.51.100.$number/24 dev fast0;"
                  "ip -n $host link set fast0 up");
    on_every_host("until ip -n $host link show fast0 | grep -q 'state UP'; do sleep 0.01; done");
    run_cluster("eth0:7000", ARGS("--interface", "fast0"), "198.51.100.3:");
    ck_assert_uint_ge(bytes_received("two", "fast0"), 8 * MIB);
    ck_assert_uint_lt(bytes_received("two", "eth0"), 4 * MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_of("addresses", TESTS(a_host_is_an_address_a_name_or_an_interface));
    const TTest *const *tests =
        TESTS(a_cluster_runs_on_ipv6_alone, a_host_name_means_its_address_on_the_network,
              data_takes_the_interface_that_is_named);
    if (can_make_hosts())
        add_cluster_tests(suite, tests);
    else
        skip_tests("it needs network namespaces and iproute2", tests);
    return suite;
}
