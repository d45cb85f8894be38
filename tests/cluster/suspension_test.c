/*
 * Tests clients that are suspended, as by Ctrl-Z or a debugger, and telling those from dead ones.
 */
#include "tests/support/cluster.h"
#include "tests/support/hosts.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (24 * MIB)

static struct process sleeper; /* the client that is suspended */

/* With a short `client_grace`, a session ends as soon as its client is thought to be gone. */
static void start_daemons(const char *client_grace)
{
    start_scheduler(
        ARGS("--heartbeat-timeout", "1s", "--worker-grace", "1m", "--client-grace", client_grace));
    start_worker(0, NULL);
}

/* Runs a client that suspends itself in `act`, and returns once the scheduler has noticed. */
static void start_sleeper(void (*act)(void))
{
    int status;
    sleeper.pid = fork();
    if (sleeper.pid == 0) {
        connect_client(1);
        act();
        treadle_disconnect(client);
        _exit(0);
    }
    ck_assert(waitpid(sleeper.pid, &status, WUNTRACED) == sleeper.pid && WIFSTOPPED(status));
    await_log(scheduler, "waiting for client, whose host still answers");
}

/* Asserts that another client is served meanwhile. Then resumes the sleeper, which must succeed. */
static void assert_sleeper_goes_on(void)
{
    connect_client(1);
    assert_pattern(put_on("w0", MIB, 7), MIB, 7);
    process_thaw(&sleeper);
    ck_assert_int_eq(process_wait(&sleeper), 0);
}

static void await_sleepers_release(void)
{
    connect_client(1);
    eventually(cluster_now()->task_count == 0 && worker_now("w0")->buffer_bytes == 0);
    whereabouts_on("w0"); /* this can run only once the gate's task has been stopped */
}

/* ---- What a sleeper does ---- */

static void sleep_with_work(void)
{
    treadle_future *buffer = put_on("w0", MIB, 1);
    struct gate gate = gate_start("w0");
    raise(SIGSTOP);
    gate_open(&gate);
    assert_ok(outcome_of(gate.future));
    assert_pattern(buffer, MIB, 1);
    assert_pattern(put_on("w0", MIB, 2), MIB, 2);
}

/* The results that arrive during the suspension are more than a socket holds. */
static void sleep_under_results(void)
{
    static treadle_future *results[4000];
    struct gate gate = gate_start("w0");
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = fill_on("w0", KIB, i);
    cluster_now();
    gate_open(&gate);
    raise(SIGSTOP);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_pattern(results[i], KIB, i);
}

static void *sleep_once_touched(void *page)
{
    for (unsigned char is_resident = 0; !(is_resident & 1); sched_yield())
        ck_assert_int_eq(mincore(page, 1, &is_resident), 0);
    raise(SIGSTOP);
    return NULL;
}

/*
 * Returns zeroed memory, and starts a thread that suspends the process once the memory is touched.
 */
static char *map_trap(pthread_t *thread)
{
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(pthread_create(thread, NULL, sleep_once_touched, memory), 0);
    return memory;
}

static void sleep_in_a_get(void)
{
    pthread_t thread;
    char *out = map_trap(&thread);
    assert_ok(treadle_get(client, fill_on("w0", SIZE, 1), out, SIZE, TEST_TIMEOUT_MS));
    pthread_join(thread, NULL);
    ck_assert_uint_eq(pattern_mismatch(out, SIZE, 1, 0), SIZE);
}

static void sleep_in_a_put(void)
{
    pthread_t thread;
    treadle_future *buffer;
    char *data = map_trap(&thread), *out = malloc(SIZE);
    pattern_write(data + SIZE / 2, SIZE / 2, 1);
    assert_ok(treadle_put(client, data, SIZE, &buffer));
    pthread_join(thread, NULL);
    assert_ok(treadle_get(client, buffer, out, SIZE, TEST_TIMEOUT_MS));
    ck_assert_int_eq(memcmp(out, data, SIZE), 0);
    free(out);
}

static int orphans_pipe[2];

/* The forked child lives on until the test closes the pipe. */
static void sleep_with_work_and_a_child(void)
{
    put_on("w0", MIB, 1);
    if (fork() == 0) {
        close(orphans_pipe[1]);
        _exit((int)read(orphans_pipe[0], &(char){0}, 1));
    }
    sleep_with_work();
}

static void assert_death_is_noticed(void)
{
    ck_assert_int_eq(pipe2(orphans_pipe, O_CLOEXEC), 0);
    start_sleeper(sleep_with_work_and_a_child);
    process_stop(&sleeper, SIGKILL);
    await_sleepers_release();
    close(orphans_pipe[1]);
}

/* ---- On one host ---- */

START_TEST(a_suspended_client_keeps_its_work)
{
    start_daemons("1ms");
    start_sleeper(sleep_with_work);
    connect_client(1);
    ck_assert(cluster_now()->task_count > 0 && worker_now("w0")->buffer_bytes >= MIB);
    process_thaw(&sleeper);
    ck_assert_int_eq(process_wait(&sleeper), 0);
}
END_TEST

START_TEST(results_wait_for_a_suspended_client)
{
    start_daemons("1ms");
    start_sleeper(sleep_under_results);
    assert_sleeper_goes_on();
}
END_TEST

START_TEST(a_get_outlasts_a_suspension)
{
    start_daemons("1ms");
    start_sleeper(sleep_in_a_get);
    assert_sleeper_goes_on();
}
END_TEST

START_TEST(a_put_outlasts_a_suspension)
{
    start_daemons("1ms");
    start_sleeper(sleep_in_a_put);
    assert_sleeper_goes_on();
}
END_TEST

START_TEST(a_dead_client_on_the_schedulers_host_gets_no_grace)
{
    start_daemons("1h");
    assert_death_is_noticed();
}
END_TEST

START_TEST(treadle_run_outlasts_a_suspension)
{
    start_daemons("1ms");
    struct process *run = process_start(
        "run", ARGS(built("bin/treadle").text, "run", "--", "sh", "-c"),
        ARGS("echo $((6 * 7)); until [ -e go ]; do sleep 0.01; done; echo $((7 * 8))"));
    await_log(run, "42\n");
    process_freeze(run);
    await_log(scheduler, "whose host still answers");
    write_file("go", "");
    process_thaw(run);
    ck_assert_int_eq(process_wait(run), 0);
    assert_contains(process_log(run), "56\n");
}
END_TEST

/* ---- Across a network ---- */

static void start_for_laptop(void)
{
    make_hosts();
    enter_host("head");
    setenv("TREADLE_LISTEN", "192.0.2.1:7000", true);
    start_daemons("1ms");
    enter_host("laptop");
}

/*
 * Suspends a second client, cuts its host off, and waits until the scheduler gives it up. If the
 * scheduler had also thought the sleeper's host gone, it would have given the sleeper up first.
 */
static void outwait_a_vanished_host(void)
{
    struct process *witness =
        process_start("witness", ON_HOST("two", "bin/treadle"),
                      ARGS("run", "--", "sh", "-c", "touch began; sleep 999"));
    eventually(access("began", F_OK) == 0);
    process_freeze(witness);
    output_of(ARGS("ip", "-n", "switch", "link", "set", "to-two", "nomaster"));
    await_log(scheduler, "has left");
    process_stop(witness, SIGKILL);
    output_of(ARGS(built("bin/treadle").text, "cancel", "1"));
}

START_TEST(a_suspended_client_is_told_from_a_vanished_host)
{
    start_for_laptop();
    start_sleeper(sleep_under_results);
    outwait_a_vanished_host();
    ck_assert_ptr_null(strstr(process_log(scheduler), "client has disconnected"));
    process_thaw(&sleeper);
    ck_assert_int_eq(process_wait(&sleeper), 0);
}
END_TEST

START_TEST(a_suspended_clients_work_is_released_when_its_host_vanishes)
{
    start_for_laptop();
    start_sleeper(sleep_with_work);
    output_of(ARGS("ip", "-n", "switch", "link", "set", "to-laptop", "nomaster"));
    enter_host("head");
    await_sleepers_release();
    process_stop(&sleeper, SIGKILL);
}
END_TEST

START_TEST(a_forked_child_does_not_hide_a_clients_death)
{
    start_for_laptop();
    assert_death_is_noticed();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("suspension");
    add_cluster_tests(suite,
                      TESTS(a_suspended_client_keeps_its_work, results_wait_for_a_suspended_client,
                            a_get_outlasts_a_suspension, a_put_outlasts_a_suspension));
    add_mixed_cluster_tests(suite, TESTS(a_dead_client_on_the_schedulers_host_gets_no_grace,
                                         treadle_run_outlasts_a_suspension));
    const TTest *const *on_both =
        TESTS(a_suspended_clients_work_is_released_when_its_host_vanishes);
    const TTest *const *on_tcp = TESTS(a_suspended_client_is_told_from_a_vanished_host,
                                       a_forked_child_does_not_hide_a_clients_death);
    if (can_make_hosts()) {
        add_cluster_tests(suite, on_both);
        add_tcp_cluster_tests(suite, on_tcp);
    } else {
        skip_tests("it needs network namespaces and iproute2", on_both);
        skip_tests("it needs network namespaces and iproute2", on_tcp);
    }
    return suite;
}
