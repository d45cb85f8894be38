/* Tests that all of a command's output reaches `treadle run` or its file, or the run fails. */
#include "tests/support/cluster.h"
#include "tests/support/shell.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A command that prints far more than all the pipes and flow-control windows can hold. */
#define FLOOD "seq 3000000"

/* A command that prints the number of its try. The first try then runs until it is stopped. */
#define CUT_OFF_ONCE \
    "sh -c 'echo try $TREADLE_ATTEMPT; test $TREADLE_ATTEMPT = 2 || exec sleep 1000'"

static void start(void)
{
    setenv("TREADLE_DEVICE", "cpu", true);
    setenv("TREADLE_CONCURRENCY", "4", true);
    setenv("TREADLE_CLIENT_GRACE", "1s", true);
    setenv("TREADLE_WORKER_GRACE", "1s", true);
    start_scheduler(NULL);
    start_worker(0, NULL);
}

static void assert_prints(const char *script, const char *expected)
{
    const char *output = expect(0, script);
    ck_assert_str_eq(output, expected);
}

static bool has_text(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && file.st_size > 0;
}

/* Runs FLOOD into the named pipe "pipe", and returns the reading end, which nobody is reading. */
static int start_stalled_run(struct process **run)
{
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC), size;
    *run = start_script("exec treadle run -- sh -c '" FLOOD "; touch ended' >pipe");
    eventually(ioctl(reader, FIONREAD, &size) == 0 && size > 0);
    return reader;
}

/* ---- Passing on ---- */

START_TEST(all_bytes_arrive_on_their_own_streams)
{
    start();
    expect(0, "head -c 20000000 /dev/urandom >data && seq 200000 >lines && "
              "treadle run -- sh -c 'cat lines >&2 & cat data; wait' >out 2>errors && "
              "cmp data out && sed '1d;$d' errors | cmp - lines");
    assert_prints("treadle logs last 2>/dev/null | wc -c", "65536\n");
    expect(0, "test $(du -sk cluster.yaml.state | cut -f1) -lt 10000");
}
END_TEST

START_TEST(streams_that_go_to_one_place_keep_their_order)
{
    start();
    expect(0,
           "treadle run -- sh -c 'for i in $(seq 500); do echo $i; echo $i >&2; done' >both 2>&1 "
           "&& seq 500 | sed p >expected && sed '1d;$d' both | cmp - expected");
}
END_TEST

START_TEST(a_sweeps_lines_stay_whole)
{
    start();
    expect(0,
           "treadle run --name t --for-each '{n: 1..4}' -- sh -c 'seq 100000; printf end' >out && "
           "{ seq 100000; echo end; } >expected && test $(wc -l <out) = 400004 && "
           "for n in 1 2 3 4; do sed -n \"s/^t.n=$n.: //p\" out | cmp - expected || exit; done");
    write_file("job.yaml", "tasks: [{run: seq 100000}]");
    assert_prints("treadle run --logs job.yaml 2>/dev/null | wc -l", "100000\n");
}
END_TEST

START_TEST(output_that_cannot_be_written_fails_the_run)
{
    start();
    expect_text(1, "treadle run -- echo >/dev/full", "No space left on device");
    expect_text(1, "treadle run -- yes >/dev/full", "1 cancelled");
    expect_text(1, "treadle run -- echo >&-", "Bad file descriptor");
    expect(1, "treadle run -- sh -c 'echo >&2' 2>/dev/full");
    expect_text(1, "treadle run --stdout /dev/full -- sh -c 'echo; true'", "No space left");

    write_file("job.yaml", "tasks: [{run: 'true'}]");
    static const char *const others[] = {"treadle run job.yaml",   "treadle run --json job.yaml",
                                         "treadle submit -- true", "treadle wait last",
                                         "treadle trace",          "treadle --version",
                                         "treadle --help",         "treadle-worker --help"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        char script[64];
        snprintf(script, sizeof script, "%s >/dev/full", others[i]);
        expect_text(1, script, "cannot write");
    }
}
END_TEST

/* ---- Readers that stall or leave ---- */

START_TEST(a_stalled_reader_gets_it_all_across_a_restart)
{
    start();
    struct process *run;
    int reader = start_stalled_run(&run);
    process_stop(scheduler, SIGKILL);
    start_scheduler(ARGS("--client-grace", "1m", "--worker-grace", "1m"));
    expect_text(124, "treadle wait --timeout 100ms 1", "1 ");
    ck_assert_int_ne(access("ended", F_OK), 0);
    expect(0, FLOOD " >expected && cmp pipe expected");
    ck_assert_int_eq(process_wait(run), 0);
    close(reader);
}
END_TEST

/* If the output did not wait, the worker would have to keep all that the journal lacks. */
START_TEST(output_waits_while_the_journals_disk_is_full)
{
    start();
    struct process *run;
    int reader = start_stalled_run(&run);
    struct rlimit limit = {0, RLIM_INFINITY};
    ck_assert_int_eq(prlimit(scheduler->pid, RLIMIT_FSIZE, &limit, NULL), 0);
    expect_text(1, "treadle submit -- true", "cannot write its journal");
    struct process *comparison = start_script(FLOOD " | cmp - pipe");
    await_log(run, "the output waits for the scheduler");
    limit.rlim_cur = RLIM_INFINITY;
    ck_assert_int_eq(prlimit(scheduler->pid, RLIMIT_FSIZE, &limit, NULL), 0);
    ck_assert_int_eq(process_wait(comparison), 0);
    ck_assert_int_eq(process_wait(run), 0);
    close(reader);
}
END_TEST

START_TEST(a_closed_pipe_fails_the_run_and_not_the_job)
{
    start();
    struct process *run;
    close(start_stalled_run(&run));
    ck_assert_int_eq(process_wait(run), 1);
    assert_contains(process_log(run), "1 succeeded");
    assert_contains(process_log(run), "Broken pipe");
}
END_TEST

START_TEST(a_job_runs_on_when_its_follower_dies)
{
    start();
    struct process *run;
    int reader = start_stalled_run(&run);
    process_stop(run, SIGKILL);
    assert_prints("treadle wait 1 >/dev/null && treadle logs 1 2>/dev/null | tail -n1",
                  "3000000\n");
    close(reader);
}
END_TEST

START_TEST(ctrl_c_cancels_while_the_reader_stalls)
{
    start();
    struct process *run;
    int reader = start_stalled_run(&run);
    ck_assert_int_eq(process_stop(run, SIGINT), 130);
    expect_text(1, "treadle wait 1", "1 cancelled");
    close(reader);
}
END_TEST

/* ---- Tries ---- */

START_TEST(a_retry_starts_a_file_over_and_goes_on_in_a_pipe)
{
    start();
#define FLAKY "treadle run --retries 1 -- sh -c 'echo $TREADLE_ATTEMPT; test $TREADLE_ATTEMPT = 2' "
    assert_prints("{ echo before; " FLAKY "2>/dev/null; echo after; } >out; cat out",
                  "before\n2\nafter\n");
    assert_prints("{ " FLAKY "2>/dev/null; echo $?; } | cat", "1\n2\n0\n");
    expect_text(0, "treadle logs 1", "1\ntreadle: try 1 failed");
    assert_prints("treadle run --retries 1 -- sh -c 'test $TREADLE_ATTEMPT = 2 || ! echo wrong' "
                  ">out 2>/dev/null && cat out",
                  "");
}
END_TEST

START_TEST(a_try_that_was_cut_off_never_passes_for_part_of_the_result)
{
    start();
    struct process *to_file = start_script("treadle run -- " CUT_OFF_ONCE " >file");
    struct process *to_pipe =
        start_script("{ treadle run -- " CUT_OFF_ONCE "; echo $? >code; } | cat >piped");
    eventually(has_text("file") && has_text("piped"));
    process_stop(workers[0], SIGKILL);
    start_worker(1, NULL);
    ck_assert_int_eq(process_wait(to_file), 0);
    ck_assert_int_eq(process_wait(to_pipe), 0);
    assert_prints("cat file piped code", "try 2\ntry 1\ntry 2\n1\n");
    assert_contains(process_log(to_pipe), "in a try that was cut off");
}
END_TEST

START_TEST(a_file_holds_the_last_try_after_a_retry_and_a_rerun)
{
    start();
    write_file("job.yaml", "tasks: [{run: 'echo $TREADLE_ATTEMPT; test -e fixed', retries: 1, "
                           "stdout: results/out}]");
    expect(1, "treadle run job.yaml");
    expect(0, "touch fixed && treadle rerun 1");
    assert_prints("cat results/* results/.out.earlier-*", "3\n1\n2\n");
    expect_text(0, "treadle logs 1", "results/.out.earlier-2\n");
    assert_prints("treadle run job.yaml >/dev/null && cat results/* results/.out.earlier-*",
                  "1\n1\n2\n");
}
END_TEST

START_TEST(a_try_counts_when_the_whole_cluster_has_stopped)
{
    start();
    expect(0, "treadle submit --stdout out -- " CUT_OFF_ONCE
              " && until treadle status 1 | grep -q '1 running'; do sleep 0.01; done");
    eventually(has_text("out"));
    ck_assert_int_eq(process_stop(scheduler, SIGTERM), 0);
    process_stop(workers[0], SIGKILL);
    start_scheduler(NULL);
    start_worker(0, NULL);
    assert_prints("treadle wait 1 >/dev/null && cat out .out.earlier-1", "try 2\ntry 1\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("output");
    add_tcp_cluster_tests(
        suite,
        TESTS(all_bytes_arrive_on_their_own_streams, streams_that_go_to_one_place_keep_their_order,
              a_sweeps_lines_stay_whole, output_that_cannot_be_written_fails_the_run,
              a_stalled_reader_gets_it_all_across_a_restart,
              output_waits_while_the_journals_disk_is_full,
              a_closed_pipe_fails_the_run_and_not_the_job, a_job_runs_on_when_its_follower_dies,
              ctrl_c_cancels_while_the_reader_stalls,
              a_retry_starts_a_file_over_and_goes_on_in_a_pipe,
              a_try_that_was_cut_off_never_passes_for_part_of_the_result,
              a_file_holds_the_last_try_after_a_retry_and_a_rerun,
              a_try_counts_when_the_whole_cluster_has_stopped));
    return suite;
}
