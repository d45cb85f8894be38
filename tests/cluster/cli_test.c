/* Tests the `treadle` command, as people and their scripts use it. */
#include "tests/stand_ins/machine.h"
#include "tests/support/cluster.h"
#include "tests/support/detached.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A command that leaves its pid in the file "pid", and then runs until it is stopped. */
#define ENDLESS "sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 1000'"

/* ---- Running shell commands ---- */

/* Runs a script as expect() does, and parses its output. The caller calls json_decref(). */
static json_t *expect_json(int exit_code, const char *script)
{
    json_error_t error;
    json_t *document = json_loads(expect(exit_code, script), JSON_ALLOW_NUL, &error);
    ck_assert_msg(document, "\"%s\" did not print JSON: %s", script, error.text);
    return document;
}

/* Waits until an ENDLESS command is running, and returns its pid. */
static pid_t await_endless_task(void)
{
    eventually(access("pid", F_OK) == 0);
    return pid_from("cat pid && rm pid");
}

/* ---- Fixtures ---- */

static void set_up_cluster(void)
{
    set_up_detached();
    expect(0, "treadle up --devices cpu,cpu");
}

/* ---- A new user ---- */

START_TEST(the_readme_finds_and_reruns_one_failure_of_twenty)
{
    unsetenv("TREADLE_CLUSTER_FILE");
    unsetenv("TREADLE_TRANSPORT");
    expect(0, "awk '/^```$/ && on { exit } on; /^```yaml$/ { on = 1 }' \"$SOURCE\"/README.md "
              ">sweep.yaml");
    expect_text(0, "treadle up", "The cluster is up");

    const char *output = expect(1, "treadle run sweep.yaml");
    assert_contains(output, "19 succeeded, 1 failed, 1 skipped");
    assert_contains(output, "  treadle explain 1 ");
    assert_contains(output, "  treadle rerun 1 ");

    output = expect(0, "treadle explain 1");
    assert_contains(output, "train[seed=13] failed");
    assert_contains(output, "    | no luck");
    assert_contains(output, "report skipped");
    expect_text(0, "treadle explain 1 | tail -n1 | sh", "seed 13\nno luck\n");

    expect_text(0, "touch fixed && treadle rerun 1", "2 tasks to run");
    ck_assert_str_eq(expect(0, "treadle status 1 | awk '$4 == 2 { print $1 }'"),
                     "train[seed=13]\n");
    expect_text(0, "treadle down", "Stopped the scheduler");
    expect_text(3, "TREADLE_CONNECT_TIMEOUT=0 treadle status", "'treadle up' starts one");
}
END_TEST

START_TEST(every_command_has_help_and_mistakes_get_hints)
{
    expect(0, "treadle --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }' "
              ">commands && test $(wc -l <commands) -ge 13 && while read -r name; do "
              "treadle $name --help >help && grep -A1 ^Examples: help | grep -q \"treadle $name\" "
              "&& ! grep '.\\{81\\}' help || exit 1; done <commands");
    static const char *const mistakes[][2] = {
        {"treadle", "Usage:"},
        {"treadle stauts", "the nearest valid one is 'status'"},
        {"treadle status --jsno", "the nearest valid one is '--json'"},
        {"treadle status --json=1", "--json takes no value"},
        {"treadle wait 1 --timeout", "--timeout needs a value"},
        {"treadle wait 1 --timeout soon", "--timeout"},
        {"treadle wait", "wait needs ID"},
        {"treadle submit", "either a job file, or '--' and a command"},
        {"treadle submit python train.py", "a command goes after '--'"},
        {"treadle submit --retries 1 job.yaml", "in a job file, write 'retries:'"},
        {"treadle submit --retries many -- true", "many"},
        {"treadle run absent.yaml", "absent.yaml"},
        {"treadle run --slurm -- true", "needs an allocation"},
        {"treadle run --devices cpu -- true", "needs --local"},
        {"treadle up --devices ,", "needs a list"},
        {"treadle up --devices cpu,7", "no GPU is visible"},
        {"treadle down --keep --cancel", "exclude each other"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        expect_text(2, mistakes[i][0], mistakes[i][1]);
}
END_TEST

/* ---- up and down ---- */

START_TEST(up_is_harmless_twice_and_replaces_a_dead_scheduler)
{
    pid_t first = pid_from(PID_OF("scheduler"));
    expect_text(0, "treadle up", "already up, with 2 workers");
    ck_assert_int_eq(pid_from(PID_OF("scheduler")), first);

    ck_assert_int_eq(kill(first, SIGKILL), 0);
    eventually(has_ended(first));
    expect_text(0, "treadle up", "The cluster is up");
    expect(0, "treadle run -- true");
    expect_text(0, "treadle down", "the scheduler and 2 workers");
    expect_text(0, "treadle down", "No cluster is up");
}
END_TEST

START_TEST(down_asks_about_unfinished_jobs_and_leaves_no_process)
{
    pid_t daemons[] = {pid_from(PID_OF("scheduler")), pid_from(PID_OF("cpu0")),
                       pid_from(PID_OF("cpu1"))};
    expect(0, "treadle submit -- " ENDLESS);
    pid_t task = await_endless_task();
    expect_text(1, "treadle down", "1 unfinished job; add --cancel, or --keep");
    ck_assert(!has_ended(task));

    expect(0, "treadle down --cancel");
    ck_assert(has_ended(task));
    for (size_t i = 0; i < COUNT_OF(daemons); i++)
        ck_assert(has_ended(daemons[i]));
}
END_TEST

START_TEST(a_job_that_down_keeps_resumes_at_the_next_up)
{
    expect(0, "treadle submit -- sh -c 'test -e again || exec \"$@\"' - " ENDLESS);
    pid_t task = await_endless_task();
    expect(0, "treadle down --keep");
    ck_assert(has_ended(task));
    expect_text(0, "touch again && treadle up --devices cpu && treadle wait 1", "1 succeeded");
}
END_TEST

START_TEST(down_spares_what_up_did_not_start)
{
    expect(0, "treadle up --devices cpu && cp " PID_FILE " record && treadle down");
    start_scheduler(NULL);

    /* Make the listed pids name another process, as if the system had used them again. */
    char script[128];
    snprintf(script, sizeof script, "awk '{ $3 = %d; print }' record | tee " PID_FILE,
             scheduler->pid);
    expect(0, script);
    expect_text(1, "treadle down --keep", "was not started by 'treadle up'");
    expect_text(0, "treadle up", "already up, with 0 workers");
    ck_assert(!has_ended(scheduler->pid));

    expect_text(0, "treadle up --join --devices cpu", "with 1 worker:");
    expect_text(0, "treadle down", "Stopped 1 worker.");
    ck_assert(!has_ended(scheduler->pid));
}
END_TEST

START_TEST(up_says_why_a_worker_cannot_start)
{
    const char *output = expect(1, "TREADLE_MEMORY_LIMIT=200TB treadle up --devices cpu");
    assert_contains(output, "cpu0 has stopped");
    assert_contains(output, "the memory limit");
    ck_assert(has_ended(pid_from(PID_OF("scheduler"))));
    expect_text(1, "TREADLE_MEMORY_LIMIT=200TB treadle run --local -- true", "the memory limit");
    expect(0, "rmdir tmp");
}
END_TEST

START_TEST(up_starts_a_worker_for_each_visible_gpu)
{
    write_file("machine", "gpu 1024 A\ngpu 1024 B\ngpu 1024 C\n");
    setenv("STAND_IN_MACHINE", "machine", true);
    setenv("LD_LIBRARY_PATH", built("tests/stand_ins").text, true);
    setenv("CUDA_VISIBLE_DEVICES", "2,0", true);
    expect_text(0, "treadle up", "2 on GPUs, 0 on the CPU");
    expect_text(0, "treadle run --workers '[gpu0]' -- printenv CUDA_VISIBLE_DEVICES",
                STAND_IN_GPU(2));
    expect_text(0, "treadle run --workers '[gpu1]' -- printenv CUDA_VISIBLE_DEVICES",
                STAND_IN_GPU(0));
}
END_TEST

START_TEST(a_cluster_in_the_foreground_ends_on_sigterm)
{
    struct process *up = start_script("exec treadle up --foreground --devices cpu");
    expect(0, "TREADLE_CONNECT_TIMEOUT=1m treadle submit -- " ENDLESS);
    pid_t task = await_endless_task();
    ck_assert_int_eq(process_stop(up, SIGTERM), 0);
    ck_assert(has_ended(task));
    expect(3, "TREADLE_CONNECT_TIMEOUT=0 treadle status");
}
END_TEST

/* Such a thread would now and then take the news of a daemon's end, and `up` would never exit. */
START_TEST(no_thread_of_a_library_can_take_the_signals_that_up_waits_for)
{
    write_file("machine", "gpu 1024 A\n");
    setenv("STAND_IN_MACHINE", "machine", true);
    setenv("LD_LIBRARY_PATH", built("tests/stand_ins").text, true);
    struct process *up = start_script("exec treadle up --foreground");
    await_log(up, "The cluster is up");

    char script[128];
    snprintf(script, sizeof script, "sed -n 's/^SigBlk://p' /proc/%d/task/*/status", up->pid);
    const uint64_t awaited = 1 << (SIGINT - 1) | 1 << (SIGTERM - 1) | 1 << (SIGCHLD - 1);
    size_t thread_count = 0;
    for (char *rest = (char *)expect(0, script); *rest == '\t'; rest++, thread_count++)
        ck_assert_uint_eq(strtoull(rest, &rest, 16) & awaited, awaited);
    ck_assert_uint_gt(thread_count, 1);
}
END_TEST

START_TEST(commands_use_ucx_if_the_scheduler_demands_it)
{
    unsetenv("TREADLE_TRANSPORT");
    start_scheduler(ARGS("--transport", "ucx"));
    expect_text(0, "treadle status", "No worker has joined");
}
END_TEST

START_TEST(the_systemd_units_are_valid)
{
    setenv("BIN", built("bin").text, true);
    const char *complaints = expect(
        0, "cp \"$SOURCE\"/config/systemd/* . && sed -i \"s|/opt/treadle/bin|$BIN|\" *.service && "
           "systemd-analyze verify ./treadle-scheduler.service ./treadle-worker@0.service");
    ck_assert_msg(!strstr(complaints, "treadle"), "%s", complaints);
}
END_TEST

/* ---- run ---- */

START_TEST(ctrl_c_cancels_and_a_hang_up_does_not)
{
    struct process *run = start_script("exec treadle run -- " ENDLESS);
    pid_t task = await_endless_task();
    ck_assert_int_eq(process_stop(run, SIGINT), 130);
    assert_contains(process_log(run), "1 cancelled");
    eventually(has_ended(task));

    run = start_script("exec treadle run -- " ENDLESS);
    task = await_endless_task();
    ck_assert_int_eq(process_stop(run, SIGHUP), 128 + SIGHUP);
    expect_text(124, "treadle wait --timeout 50ms 2", "1 running");
    expect_text(0, "treadle cancel 2", "1 cancelled");
    eventually(has_ended(task));
    expect(1, "treadle wait 2");
}
END_TEST

START_TEST(a_second_ctrl_c_leaves_at_once)
{
    struct process *run = start_script("exec treadle run -- " ENDLESS);
    await_endless_task();
    ck_assert_int_eq(kill(pid_from(PID_OF("scheduler")), SIGSTOP), 0);
    eventually(kill(run->pid, SIGINT) == 0 && has_ended(run->pid));
    ck_assert_int_eq(process_wait(run), 130);
}
END_TEST

START_TEST(a_closed_pipe_does_not_end_the_job)
{
    write_file("job.yaml", "tasks: [{name: late, run: 'until test -e go; do sleep 0.01; done'}]");
    expect(0, "treadle run job.yaml | { read -r _; exec <&-; touch go; }");
    expect_text(0, "treadle status 1", "1 succeeded");
}
END_TEST

START_TEST(a_terminal_gets_a_bar_with_the_time_left)
{
    write_file("job.yaml", "tasks: [{name: a, run: 'true'}, {name: b, after: [a], run: "
                           "'until grep -q left screen; do sleep 0.01; done'}]");
    const char *screen =
        expect(0, "TERM=xterm script -qefc 'treadle run job.yaml' screen </dev/null");
    assert_contains(screen, "\r[##########----------] 1/2  ");
    assert_contains(screen, " left; 1 succeeded");
    assert_contains(screen, "\r\033[KJob 1 (job) succeeded");
    ck_assert_ptr_null(strpbrk(expect(0, "treadle run job.yaml"), "\r\033"));
}
END_TEST

START_TEST(a_local_run_shows_failures_and_leaves_nothing)
{
    write_file("job.yaml", "tasks: [{name: bad, run: 'seq 1000; exit 3'}]");
    const char *output = expect(1, "treadle run --local --devices cpu job.yaml");
    assert_contains(output, "The last output of bad:\n    | 951\n");
    ck_assert_ptr_null(strstr(output, "warning"));
    ck_assert_str_eq(expect(0, "ls -A tmp"), "");

    struct process *run = start_script("exec treadle run --local --devices cpu -- " ENDLESS);
    pid_t task = await_endless_task();
    ck_assert_int_eq(kill(run->pid, SIGHUP), 0);
    expect_text(0, "treadle status --cluster-file tmp/*/cluster.yaml", "1 running");
    char script[32];
    snprintf(script, sizeof script, "pgrep -P %d", run->pid);
    pid_t supervisor = pid_from(script);
    ck_assert_int_eq(process_stop(run, SIGKILL), 128 + SIGKILL);
    eventually(has_ended(supervisor));
    ck_assert(has_ended(task));
    ck_assert_str_eq(expect(0, "ls -A tmp"), "");
}
END_TEST

START_TEST(run_says_why_nothing_starts)
{
    start_scheduler(NULL);
    struct process *run = start_script("exec treadle run --name lonely -- true");
    await_log(run, "lonely: ");
    assert_contains(process_log(run), "worker");
    expect_text(0, "treadle explain last lonely", "worker");
    start_worker(0, ARGS("--device", "cpu"));
    ck_assert_int_eq(process_wait(run), 0);
    expect_text(0, "treadle drain w0", "w0 has left");
    ck_assert_int_eq(process_wait(workers[0]), 0);
}
END_TEST

/* ---- Reports ---- */

START_TEST(logs_names_lines_and_follows)
{
    ck_assert_str_eq(expect(0, "treadle submit --name t --for-each '{n: [1, 2]}' -- sh -c "
                               "'echo a$n; until test -e go; do sleep 0.01; done; printf b$n'"),
                     "1\n");
    struct process *follower = start_script("treadle logs -f 1 t[n=2]");
    await_log(follower, "a2\n");
    expect(0, "touch go && treadle wait 1");
    ck_assert_int_eq(process_wait(follower), 0);
    ck_assert_str_eq(process_log(follower), "a2\nb2");
    ck_assert_str_eq(expect(0, "treadle logs 1 t"),
                     "t[n=1]: a1\nt[n=1]: b1\nt[n=2]: a2\nt[n=2]: b2\n");

    expect_text(2, "treadle logs 1 't[n=22]'", "the nearest is 't[n=2]'");
    expect_text(2, "treadle logs 9", "9");
    expect_text(2, "treadle logs sweep.yaml", "is not a job's id");
    expect_text(0, "treadle run -- seq 100000 >/dev/null && treadle logs last >/dev/null",
                "was not kept");
    expect_text(1, "treadle logs 1 >/dev/full", "cannot write");
    expect_text(1, "treadle status --json >/dev/full", "cannot write");
}
END_TEST

START_TEST(users_text_stays_text)
{
    write_file("job.yaml", "tasks: [{name: t, run: 'printf \"\\033[2J\\377\\302\\233é\"; exit 1',\n"
                           "         for_each: {v: [\"it's \\e[2J\\n$(touch x)é\"]}}]\n");
    const char *output =
        expect(0, "! treadle run job.yaml && treadle status 1 && treadle explain 1");
    ck_assert_ptr_null(strpbrk(output, "\033\377\233"));
    assert_contains(output, "    | ?[2J???é\n");
    expect(0, "treadle explain 1 | tail -n1 | sh; test ! -e x");

    const char *log;
    json_t *job = expect_json(0, "treadle explain --json 1");
    ck_assert_int_eq(json_unpack(job, "{s[{ss}]}", "tasks", "log", &log), 0);
    ck_assert_str_eq(log, "\033[2J?\302\233é");
    json_decref(job);
}
END_TEST

START_TEST(status_lists_workers_jobs_and_slow_links)
{
    const char *state, *name, *detail;
    int failed, is_slow;
    json_t *job = expect_json(1, "treadle run --json --name no -- false 2>/dev/null");
    ck_assert_int_eq(json_unpack(job, "{s[{ss}!]}", "tasks", "state", &state), 0);
    ck_assert_str_eq(state, "failed");
    json_decref(job);

    json_t *cluster = expect_json(0, "treadle status --json");
    ck_assert_int_eq(json_unpack(cluster, "{s[{ss}{}!] s[{ss s{si}}!] s[{sb ss}{}!]}", "workers",
                                 "state", &state, "jobs", "name", &name, "counts", "failed",
                                 &failed, "links", "is_slow", &is_slow, "detail", &detail),
                     0);
    ck_assert_str_eq(state, "ready");
    ck_assert_str_eq(name, "no");
    ck_assert(failed == 1 && is_slow);
    assert_contains(detail, "set to tcp");
    json_decref(cluster);
    expect(0, "treadle status | grep 'SLOW: .*set to tcp'");
}
END_TEST

START_TEST(reports_stay_short_for_100000_tasks)
{
    start_scheduler(NULL);
    expect(0, "treadle submit --name t --for-each '{n: 1..100000}' -- true");
    expect_text(0, "treadle explain 1", "... and 99999 more waiting");
    expect_text(0, "treadle explain 1 't[n=100000]'", "t[n=100000]: ");
    ck_assert_str_eq(expect(0, "treadle status 1 | grep -c ^t"), "100000\n");
    expect_text(0, "treadle cancel 1", "100000 cancelled");
    ck_assert_uint_lt(strlen(expect(1, "treadle wait 1")), 200);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("command");
    add_tests(suite, "alone", set_up_detached, tear_down_detached,
              TESTS(the_readme_finds_and_reruns_one_failure_of_twenty,
                    every_command_has_help_and_mistakes_get_hints,
                    down_spares_what_up_did_not_start, up_says_why_a_worker_cannot_start,
                    a_cluster_in_the_foreground_ends_on_sigterm,
                    no_thread_of_a_library_can_take_the_signals_that_up_waits_for,
                    commands_use_ucx_if_the_scheduler_demands_it,
                    a_local_run_shows_failures_and_leaves_nothing, run_says_why_nothing_starts,
                    reports_stay_short_for_100000_tasks));
    add_tests(suite, "up", set_up_cluster, tear_down_detached,
              TESTS(up_is_harmless_twice_and_replaces_a_dead_scheduler,
                    down_asks_about_unfinished_jobs_and_leaves_no_process,
                    a_job_that_down_keeps_resumes_at_the_next_up,
                    ctrl_c_cancels_and_a_hang_up_does_not, a_second_ctrl_c_leaves_at_once,
                    a_closed_pipe_does_not_end_the_job, a_terminal_gets_a_bar_with_the_time_left,
                    logs_names_lines_and_follows, users_text_stays_text,
                    status_lists_workers_jobs_and_slow_links));
    if (access("/usr/bin/systemd-analyze", X_OK) == 0)
        add_tests(suite, "systemd", set_up_detached, tear_down_detached,
                  TESTS(the_systemd_units_are_valid));
    else
        skip_tests("systemd-analyze is not installed", TESTS(the_systemd_units_are_valid));
#ifdef HAVE_CUDA
    add_tests(suite, "gpus", set_up_detached, tear_down_detached,
              TESTS(up_starts_a_worker_for_each_visible_gpu));
#else
    skip_tests("this build has no stand-in for CUDA",
               TESTS(up_starts_a_worker_for_each_visible_gpu));
#endif
    return suite;
}
