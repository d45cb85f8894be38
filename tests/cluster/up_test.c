/* Tests that a cluster which is started again has the settings that it had before. */
#include "tests/support/cluster.h"
#include "tests/support/detached.h"
#include "tests/support/hosts.h"

#include <signal.h>
#include <stdlib.h>

/*
 * Returns the settings that a client can see: the cluster file, and each worker's name and memory
 * limit. The caller frees the text.
 */
static char *visible_settings(void)
{
    return strdup(expect(0, "grep -v ^epoch cluster.yaml; treadle status --json | "
                            "grep -oE '\"(name|limit)\": *[^,]*' | paste - - | sort"));
}

/* Asserts that visible_settings() equals `before`, and frees `before`. */
static void assert_settings_are(char *before)
{
    char *after = visible_settings();
    ck_assert_str_eq(after, before);
    free(before);
    free(after);
}

/*
 * Starts a cluster with settings from flags, from variables, and from a file that is then deleted.
 * Returns its visible_settings().
 */
static char *start_with_many_settings(void)
{
    expect(0, "mkdir first && cd first && export TREADLE_CLUSTER_FILE=../cluster.yaml && "
              "printf 'encrypt: yes\\nstate-dir: state\\nworker: {resources: [ssd]}' >config && "
              "TREADLE_MEMORY_LIMIT=77MB treadle up --config config --listen 127.0.0.2:0 "
              "--http 127.0.0.3:0 --devices cpu --workers 3 --prefix w && rm config && "
              "treadle run -- true");
    char *before = visible_settings();
    assert_contains(before, "encrypt: true");
    assert_contains(before, "77000000");
    return before;
}

static void assert_up_restores(char *before)
{
    const char *output = expect(0, "treadle up");
    assert_contains(output, "is up, with 3 workers");
    assert_contains(output, "encrypt yes");
    assert_settings_are(before);
    /* The first job runs again if its worker was lost before the journal had its end. */
    expect(0, "treadle wait 1 && treadle run --resources '{ssd: 1}' -- true");
}

START_TEST(settings_outlast_the_scheduler)
{
    char *before = start_with_many_settings();
    crash_daemon(PID_OF("scheduler"));
    assert_up_restores(before);
}
END_TEST

START_TEST(settings_outlast_the_scheduler_and_a_worker_and_the_logs)
{
    char *before = start_with_many_settings();
    crash_daemon(PID_OF("scheduler"));
    crash_daemon(PID_OF("w1"));
    expect(0, "rm -r cluster.yaml.logs");
    assert_up_restores(before);
    expect_text(0, "rm -r cluster.yaml.logs; treadle down", "the scheduler and 3 workers");
}
END_TEST

START_TEST(settings_outlast_a_power_cut_and_a_start_that_fails)
{
    char *before = start_with_many_settings();
    crash_all_daemons();
    const char *output = expect(1, "TREADLE_ENCRYPT=no TREADLE_MEMORY_LIMIT=200TB treadle up");
    assert_contains(output, "kept from the last start");
    assert_up_restores(before);
}
END_TEST

START_TEST(settings_outlast_down_with_keep)
{
    char *before = start_with_many_settings();
    expect(0, "treadle down --keep");
    assert_up_restores(before);
}
END_TEST

static void assert_down_forgets(void)
{
    expect(0, "treadle down && treadle up --devices cpu >output && ! grep 'as before' output");
    char *after = visible_settings();
    assert_contains(after, "\"cpu0\"");
    ck_assert(!strstr(after, "encrypt: true") && !strstr(after, "77000000"));
    free(after);
}

START_TEST(a_plain_down_forgets_settings)
{
    free(start_with_many_settings());
    assert_down_forgets();
}
END_TEST

START_TEST(a_plain_down_forgets_settings_after_a_power_cut)
{
    free(start_with_many_settings());
    crash_all_daemons();
    assert_down_forgets();
}
END_TEST

START_TEST(new_settings_outrank_kept_ones_and_are_kept_in_turn)
{
    free(start_with_many_settings());
    const char *output = expect(0, "TREADLE_ENCRYPT=no TREADLE_MEMORY_LIMIT=77MB treadle up");
    assert_contains(output, "encrypt has no effect");
    ck_assert(!strstr(output, "memory-limit"));

    crash_all_daemons();
    expect_text(0, "TREADLE_MEMORY_LIMIT=88MB treadle up --listen 127.0.0.4:0 --devices cpu,cpu",
                "with 2 workers");
    char *after = visible_settings();
    assert_contains(after, "address: '127.0.0.4:");
    assert_contains(after, "encrypt: true");
    assert_contains(after, "88000000");
    crash_all_daemons();
    expect(0, "treadle up");
    assert_settings_are(after);
}
END_TEST

START_TEST(up_replaces_workers_that_have_all_died)
{
    expect(0, "treadle up --devices cpu --prefix w");
    crash_daemon(PID_OF("w0"));
    expect_text(0, "treadle up && treadle run --workers '[w0]' -- true", "is up, with 1 worker");
}
END_TEST

START_TEST(down_stops_a_suspended_worker_without_killing_it)
{
    expect(0, "treadle up --devices cpu");
    ck_assert_int_eq(kill(pid_from(PID_OF("cpu0")), SIGSTOP), 0);
    expect_text(0, "treadle down --no-save && tail -n 1 cluster.yaml.logs/*cpu0.log", "stopped");
}
END_TEST

START_TEST(the_variables_that_choose_gpus_and_transports_are_kept)
{
    expect(0, "CUDA_VISIBLE_DEVICES=-1 UCX_TLS=self treadle up --devices cpu");
    crash_all_daemons();
    unsetenv("CUDA_VISIBLE_DEVICES");
    const char *environment =
        expect(0, "treadle up >/dev/null && tr '\\0' ' ' </proc/$(" PID_OF("cpu0") ")/environ");
    assert_contains(environment, "CUDA_VISIBLE_DEVICES=-1 ");
    assert_contains(environment, "UCX_TLS=self ");
}
END_TEST

START_TEST(a_log_does_not_grow_without_bound)
{
    expect(0, "treadle up --devices cpu && cd cluster.yaml.logs && "
              "echo last words | dd of=cpu0.log bs=1M seek=100 conv=notrunc && "
              "until [ $(stat -c %s cpu0.log) -lt 1000000 ]; do sleep 0.01; done");
    expect(0, "treadle down && cd cluster.yaml.logs && grep -q stopped cpu0.log && "
              "[ $(stat -c %s cpu0.log.1) -le $((65 << 20)) ] && tail -c 20 cpu0.log.1 | grep -a "
              "'last words'");
}
END_TEST

/* ---- Schedulers that are started by hand ---- */

#define BY_HAND ARGS("--listen", "127.0.0.2:0", "--encrypt", "yes", "--http", "none")

START_TEST(a_scheduler_keeps_settings_after_a_crash_but_not_after_a_stop)
{
    start_scheduler(BY_HAND);
    char *before = strdup(expect(0, "grep -v ^epoch cluster.yaml"));
    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    assert_contains(process_log(scheduler), "keeping from the last start: listen 127.0.0.2:0");
    ck_assert_str_eq(expect(0, "grep -v ^epoch cluster.yaml"), before);
    free(before);

    ck_assert_int_eq(process_stop(scheduler, SIGTERM), 0);
    start_scheduler(NULL);
    expect(0, "grep ^http cluster.yaml && ! grep 'encrypt: true' cluster.yaml");
}
END_TEST

START_TEST(up_and_a_scheduler_by_hand_keep_each_others_settings)
{
    start_scheduler(BY_HAND);
    char *before = strdup(expect(0, "grep -v ^epoch cluster.yaml"));
    process_stop(scheduler, SIGKILL);
    expect(0, "treadle up --devices cpu && treadle down --keep");
    start_scheduler(NULL);
    ck_assert_str_eq(expect(0, "grep -v ^epoch cluster.yaml"), before);
    free(before);
}
END_TEST

START_TEST(damaged_settings_are_refused)
{
    expect(0, "treadle up --devices cpu && treadle down --keep && "
              "truncate -s -1 cluster.yaml.settings/scheduler");
    expect_text(2, "treadle up", "cluster.yaml.settings/scheduler is damaged");
}
END_TEST

/* ---- Several hosts ---- */

static void start_two_hosts(void)
{
    expect(0,
           "treadle up --listen 0.0.0.0:7000 --devices cpu && cp cluster.yaml one && " ON_HOST_ONE
           "treadle up --join --devices cpu,cpu");
}

START_TEST(other_hosts_find_a_scheduler_that_is_back)
{
    start_two_hosts();
    crash_all_daemons();
    expect(0, "treadle up && grep -F 192.0.2.1:7000 cluster.yaml && "
              "treadle run --workers '[one-cpu1]' -- true");
}
END_TEST

START_TEST(a_host_that_had_joined_joins_again)
{
    start_two_hosts();
    expect_text(0, ON_HOST_ONE "treadle down --keep && " ON_HOST_ONE "treadle up",
                "is up, with 3 workers");

    /* The host starts no scheduler of its own while the cluster's scheduler is away. */
    crash_daemon(PID_OF("scheduler"));
    expect(3, "TREADLE_CONNECT_TIMEOUT=0 " ON_HOST_ONE "treadle up");
    expect(0, "cmp cluster.yaml one/cluster.yaml");
}
END_TEST

START_TEST(the_cluster_file_alone_keeps_the_address_and_encryption)
{
    expect(0, "TREADLE_ENCRYPT=yes treadle up --listen 0.0.0.0:7000 --devices cpu");
    char *before = visible_settings();
    crash_daemon(PID_OF("scheduler"));
    expect_text(0, "rm -r cluster.yaml.settings && treadle up",
                "listen 192.0.2.1:7000, encrypt yes");
    assert_settings_are(before);
    expect(0, "treadle down && treadle up --devices cpu && grep \"address: '127\" cluster.yaml");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("up");
    add_tests(
        suite, "one host", set_up_detached, tear_down_detached,
        TESTS(settings_outlast_the_scheduler,
              settings_outlast_the_scheduler_and_a_worker_and_the_logs,
              settings_outlast_a_power_cut_and_a_start_that_fails, settings_outlast_down_with_keep,
              a_plain_down_forgets_settings, a_plain_down_forgets_settings_after_a_power_cut,
              new_settings_outrank_kept_ones_and_are_kept_in_turn,
              up_replaces_workers_that_have_all_died, a_log_does_not_grow_without_bound,
              down_stops_a_suspended_worker_without_killing_it,
              the_variables_that_choose_gpus_and_transports_are_kept,
              a_scheduler_keeps_settings_after_a_crash_but_not_after_a_stop,
              up_and_a_scheduler_by_hand_keep_each_others_settings, damaged_settings_are_refused));
    const TTest *const *with_hosts =
        TESTS(other_hosts_find_a_scheduler_that_is_back, a_host_that_had_joined_joins_again,
              the_cluster_file_alone_keeps_the_address_and_encryption);
    if (can_make_hosts())
        add_tests(suite, "hosts", set_up_detached_hosts, tear_down_detached, with_hosts);
    else
        skip_tests("network namespaces cannot be made", with_hosts);
    return suite;
}
