/* Starts and stops a cluster many times, to show that nothing is left behind. */
#include "tests/support/cluster.h"
#include "tests/support/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Sanitizers double the time of a cycle, and find as much in a few cycles as they would in many. */
#ifdef __SANITIZE_ADDRESS__
#define CYCLES 20
#else
#define CYCLES 100
#endif

static void assert_stops_quietly(struct process *daemon, int signal_number)
{
    ck_assert_int_eq(process_stop(daemon, signal_number), 0);
    const char *log = process_log(daemon);
    ck_assert_str_eq(log, "");
}

static void run_cycle(const char *address, int signal_number)
{
    scheduler = process_start("scheduler", ARGS(built("bin/treadle-scheduler").text),
                              ARGS("--listen", address));
    start_worker(0, NULL);
    connect_client(1);
    whereabouts_on("w0"); /* starts an executor, which could be left behind */
    treadle_disconnect(client);
    client = NULL;
    assert_stops_quietly(workers[0], signal_number);
    assert_stops_quietly(scheduler, signal_number);
}

START_TEST(many_cycles_on_one_port_leave_nothing_and_say_nothing)
{
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); /* orphans become our children */
    start_scheduler(NULL);
    struct cluster_file first = read_cluster_file();
    ck_assert_int_eq(process_stop(scheduler, SIGTERM), 0);

    setenv("TREADLE_LOG_LEVEL", "warning", true);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        setenv("TREADLE_TRANSPORT", cycle % 9 ? "tcp" : "ucx", true); /* UCX is slow to start */
        run_cycle(first.address, cycle % 2 ? SIGINT : SIGTERM);
        ck_assert_msg(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "there is an orphan");
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cycles");
    add_mixed_cluster_tests(suite, TESTS(many_cycles_on_one_port_leave_nothing_and_say_nothing));
    return suite;
}
