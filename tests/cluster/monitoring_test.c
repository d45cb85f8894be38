/*
 * Tests the HTTP server, traces, `treadle status --watch` and logs, with real daemons. The tests of
 * the dashboard's page are in tests/dashboard.
 */
#include "common/base/must.h"
#include "tests/support/cluster.h"
#include "tests/support/gpu.h"
#include "tests/support/pretend.h"
#include "tests/support/shell.h"
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <jansson.h>
#include <pty.h>
#include <stdio.h>
#include <unistd.h>

/* ---- HTTP ---- */

/*
 * Makes a request, and returns the whole response, which is valid until the next call. An '@' in
 * the path stands for the dashboard's token.
 */
static const char *request(const char *method, const char *path)
{
    static char response[1 << 18];
    struct cluster_file file = read_cluster_file();
    int fd = dial_address(file.http);
    const char *at = strchr(path, '@');
    if (at)
        dprintf(fd, "%s %.*s%s%s HTTP/1.0\r\n\r\n", method, (int)(at - path), path,
                cluster_file_dashboard_token(&file).text, at + 1);
    else
        dprintf(fd, "%s %s HTTP/1.0\r\n\r\n", method, path);
    ssize_t size = recv(fd, response, sizeof response - 1, MSG_WAITALL);
    ck_assert_int_gt(size, 0);
    response[size] = '\0';
    close(fd);
    return response;
}

static const char *get(const char *path)
{
    return request("GET", path);
}

static void assert_response(const char *path, const char *part)
{
    const char *response = get(path);
    ck_assert_msg(strstr(response, part), "%s lacks \"%s\": %.1500s", path, part, response);
}

START_TEST(only_metrics_and_health_do_without_the_token)
{
    start_scheduler(NULL);
    assert_response("/health", "{\"status\":\"ok\",\"reason\":\"\",\"workers\":0}");
    assert_response("/metrics", "\ntreadle_workers{state=\"ready\"} 0\n");
    static const char *const refused[] = {
        "/",           "/main.js", "/api/overview", "//",
        "/@0/",        "/0@/",     "/?@",           "/metrics/",
        "/health/../", "/x/../@/", "/@%00/",        "/00000000000000000000000000000000/"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!strstr(get(refused[i]), " 200 OK"), "%s was served", refused[i]);
    assert_response("/", " 403 Forbidden");
    assert_response("/@", " 302 Found");
    assert_response("/@/", "<title>Treadle</title>");
    assert_response("/@/", "Content-Security-Policy: default-src 'self'");
    assert_response("/@/../cluster.yaml", " 404 Not Found");
    assert_response("/@/api/timeline?from=-1", " 400 Bad Request");
    assert_response("/@/api/timeline?cursor=99&from=9999999999999999999&to=0", "\"streaks\":[]");
    ck_assert(strstr(request("POST", "/@/api/overview"), " 405 Method Not Allowed"));

    struct cluster_file file = read_cluster_file();
    ck_assert(strstr(file.http, "127.0.0.1:") == file.http);
    struct dashboard_url url = cluster_file_dashboard_url(&file);
    assert_contains(process_log(scheduler), url.text);
    expect_text(0, "treadle status", url.text);
}
END_TEST

START_TEST(a_client_that_stalls_holds_nothing_up)
{
    start_cluster(1, NULL);
    int stalled = dial_address(read_cluster_file().http),
        never_read = dial_address(read_cluster_file().http);
    dprintf(stalled, "GET /met");
    for (int i = 0; i < 1000; i++)
        dprintf(never_read, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
    assert_ok(outcome_of(submit("nothing", )));
    assert_response("/metrics", "\ntreadle_tasks_total{outcome=\"succeeded\"} 1\n");
}
END_TEST

START_TEST(the_address_outlasts_a_restart_and_a_taken_port_is_an_error)
{
    start_scheduler(NULL);
    struct cluster_file first = read_cluster_file();
    assert_response("/health", " 200 OK");
    struct process *other = process_start(
        "other", ARGS(built("bin/treadle-scheduler").text, "--cluster-file", "other.yaml"),
        ARGS("--http", first.http));
    ck_assert_int_eq(process_wait(other), 1);
    assert_contains(process_log(other), "cannot serve HTTP on 127.0.0.1:");
    assert_contains(process_log(other), "Address already in use");

    process_stop(scheduler, SIGKILL);
    start_scheduler(NULL);
    struct cluster_file second = read_cluster_file();
    struct dashboard_url before = cluster_file_dashboard_url(&first),
                         after = cluster_file_dashboard_url(&second);
    ck_assert_str_eq(before.text, after.text);

    process_stop(scheduler, SIGTERM);
    start_scheduler(ARGS("--http", "none"));
    ck_assert(!*read_cluster_file().http && !strstr(expect(0, "treadle status"), "dashboard"));
}
END_TEST

#ifdef HAVE_CUDA
START_TEST(a_gpus_load_and_memory_are_reported_as_they_change)
{
    pretend_machine("gpu 16384 Pretend\nload 75\nprocess 1 1024\n");
    start_cluster(1, ARGS("--device", "0"));
    eventually(worker_now("w0")->gpu_load == 75);
    assert_response("/metrics", "treadle_worker_gpu_load_ratio{worker=\"w0\"} 0.75\n");
    assert_response("/metrics", "treadle_worker_gpu_used_bytes{worker=\"w0\"} 1073741824\n");
    write_file("machine.new", "gpu 16384 Pretend\nload 0\n");
    ck_assert_int_eq(rename("machine.new", "machine"), 0);
    eventually(worker_now("w0")->gpu_load == 0);
}
END_TEST

START_TEST(a_profiler_sees_each_task_as_a_range)
{
    setenv("NVTX_INJECTION64_PATH", built("tests/stand_ins/libprofiler.so.1").text, true);
    start_cluster(1, NULL);
    assert_ok(outcome_of(submit("sum", WITH_INPUTS(submit("nothing", )))));
    await_log(workers[0], "range sum\nend of range\n");
    assert_contains(process_log(workers[0]), "range nothing\nend of range\n");
}
END_TEST
#endif

/* ---- Traces ---- */

static json_t *trace; /* the events that read_trace() has loaded */

static void read_trace(const char *command)
{
    json_error_t error;
    expect(0, command);
    json_t *document = json_load_file("trace.json", 0, &error);
    ck_assert_msg(document, "the trace is not JSON: %s", error.text);
    json_decref(trace);
    trace = json_incref(json_object_get(document, "traceEvents"));
    json_decref(document);
}

static double number_in(const json_t *event, const char *key)
{
    return json_number_value(json_object_get(event, key));
}

static const char *detail_of(const json_t *event, const char *key)
{
    return json_string_value(json_object_get(json_object_get(event, "args"), key));
}

/* Returns the trace's `nth` event with this name, counting from 0, or NULL. */
static const json_t *event_named(const char *name, size_t nth)
{
    for (size_t i = 0; i < json_array_size(trace); i++) {
        const json_t *event = json_array_get(trace, i);
        if (strcmp(json_string_value(json_object_get(event, "name")), name) == 0 && nth-- == 0)
            return event;
    }
    return NULL;
}

/* Returns the number of slices. No two of one thread may overlap, since Perfetto would drop one. */
static size_t count_slices(void)
{
    json_t *ends = json_object();
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(trace); i++) {
        const json_t *event = json_array_get(trace, i);
        char thread[32];
        snprintf(thread, sizeof thread, "%g %g", number_in(event, "pid"), number_in(event, "tid"));
        if (!json_object_get(event, "dur"))
            continue;
        if (number_in(event, "ts") < number_in(ends, thread) - 1e-4)
            ck_abort_msg("event %zu overlaps the one before it", i);
        json_object_set_new(ends, thread,
                            json_real(number_in(event, "ts") + number_in(event, "dur")));
        count++;
    }
    json_decref(ends);
    return count;
}

START_TEST(a_jobs_trace_has_its_own_tries_in_order)
{
    start_cluster(1, ARGS("--concurrency", "2"));
    expect(0, "treadle run -- true");
    write_file("job.yaml",
               "tasks:\n"
               "- {name: meet, for_each: {me: ['a\"\\', b]}, run: 'mktemp here.XXX; until "
               "[ $(ls here.* | wc -l) = 2 ]; do sleep .01; done; sleep .05'}\n"
               "- {name: flaky, after: [meet], retries: 1,"
               "   run: 'sleep .05; [ $TREADLE_ATTEMPT = 2 ]'}\n");
    expect(0, "treadle run job.yaml");
    read_trace("treadle trace last >trace.json");
    ck_assert_uint_eq(count_slices(), 4);
    ck_assert_str_eq(detail_of(event_named("process_name", 0), "name"), "w0");
    const json_t *one = event_named("meet", 0), *other = event_named("meet", 1);
    ck_assert(number_in(one, "tid") != number_in(other, "tid") && number_in(one, "dur") >= 50000);
    ck_assert(strstr(detail_of(one, "task"), "a\"\\") || strstr(detail_of(other, "task"), "a\"\\"));
    ck_assert_str_eq(detail_of(event_named("flaky", 0), "outcome"), "failed");
    ck_assert_str_eq(detail_of(event_named("flaky", 1), "outcome"), "succeeded");
    ck_assert(number_in(event_named("flaky", 0), "ts") > number_in(other, "ts"));

    expect_text(2, "treadle trace 9", "there is no job 9");
    expect_text(1, "treadle trace -o /dev/full", "cannot write /dev/full");
}
END_TEST

START_TEST(the_whole_trace_has_clients_tasks_transfers_and_spills)
{
    start_cluster(2, ARGS("--memory-limit", "8MiB", "--host-limit", "0"));
    treadle_future *first = fill_on("w0", 5 * MIB, 1), *last = NULL;
    assert_ok(outcome_of(first));
    assert_ok(outcome_of(fill_on("w0", 5 * MIB, 2)));
    assert_pattern_on("w1", first, 5 * MIB, 1);
    assert_pattern_on("w0", first, 5 * MIB, 1);
    for (int i = 0; i < 5000; i++)
        last = submit("nothing", .inputs = i ? &last : NULL, .input_count = i > 0);
    assert_ok(outcome_of(last));

    read_trace("treadle trace -o trace.json");
    ck_assert(count_slices() > 5000 && event_named("nothing", 4999) &&
              !event_named("nothing", 5000));
    ck_assert(event_named("spill to disk", 0) && event_named("reload", 0));
    const json_t *transfer = event_named("transfer", 0);
    ck_assert_str_eq(detail_of(transfer, "from"), "w0");
    ck_assert(number_in(json_object_get(transfer, "args"), "bytes") == 5 * MIB);
    assert_response("/metrics", "treadle_worker_received_bytes_total{worker=\"w1\"} 5242880\n");
}
END_TEST

START_TEST(a_trace_says_when_its_start_is_gone)
{
    start_scheduler(ARGS("--timeline-limit", "0"));
    start_worker(0, NULL);
    expect(0, "treadle run -- true");
    expect_text(0, "treadle trace 1 -o trace.json", "timeline-limit keeps no more");
}
END_TEST

/*
 * The tasks' functions return at once, and all their kernels are launched before the first ends. So
 * only the GPU can tell when each kernel started.
 */
START_TEST(a_kernels_time_comes_from_the_gpu)
{
    start_cluster(1, ARGS("--device", gpu_id()));
    static const int delays[] = {0, 200, 3, 20, 1, 50};
    treadle_future *last = NULL;
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        last = submit("fill", .inputs = i ? &last : NULL, .input_count = i > 0,
                      WITH_ARGS(TREADLE_INT("size", 4096), TREADLE_INT("delay_ms", delays[i])));
        if (i == 0) /* the first task loads the kernels */
            assert_ok(outcome_of(last));
    }
    assert_ok(outcome_of(last));
    read_trace("treadle trace -o trace.json");
    ck_assert(count_slices() == COUNT_OF(delays) && !event_named("thread_name", 1));
    for (size_t i = 1; i < COUNT_OF(delays); i++) {
        double milliseconds = number_in(event_named("fill", i), "dur") / 1000;
        printf("%d naps of about 1 ms took %.3f ms\n", delays[i], milliseconds);
        ck_assert_double_ge(milliseconds, delays[i] / 2.0);
    }
    ck_assert_int_ge(worker_now("w0")->gpu_load, 0);
}
END_TEST

/* ---- Watching ---- */

START_TEST(watching_a_job_ends_with_it)
{
    start_cluster(1, NULL);
    expect(0, "treadle submit --name slow -- sh -c 'until [ -e open ]; do sleep .01; done'");
    struct process *job = start_script("treadle status 1 --interval 20ms");
    struct process *all = process_start("all", ARGS(built("bin/treadle").text, "status", "--json"),
                                        ARGS("--interval", "20ms"));
    await_log(job, "slow  running  w0");
    await_log(all, "\"state\":\"running\"");
    write_file("open", "");
    ck_assert_int_eq(process_wait(job), 0);
    assert_contains(process_log(job), "Job 1 (slow) succeeded");
    await_log(all, "}\n{\"workers\":");
    process_stop(all, SIGKILL);
    expect_text(2, "treadle status --interval soon", "--interval: 'soon'");
}
END_TEST

START_TEST(on_a_terminal_each_frame_replaces_the_last_and_fits)
{
    start_cluster(2, NULL);
    gate_start("w0");
    int ours, theirs;
    char name[PATH_MAX], shown[8192] = "";
    ck_assert_int_eq(openpty(&ours, &theirs, name, NULL, &(struct winsize){7, 200}), 0);
    char *script = must_format("TERM=xterm exec treadle status -w --interval 20ms >%s", name);
    struct process *watcher = start_script(script);
    for (size_t size = 0; !strstr(shown, "more lines\033[H") && size < sizeof shown - 1; size++)
        ck_assert_int_eq(read(ours, shown + size, 1), 1);
    process_stop(watcher, SIGKILL);
    free(script);

    size_t lines = 0;
    for (const char *c = shown; *c; c++)
        if (*c == '\n')
            lines++;
    ck_assert_uint_eq(lines, 6);
    assert_contains(shown, "2 workers, 1 unfinished task");
    assert_contains(shown, "BUSY");
    script = must_format("treadle trace >%s", name);
    expect_text(2, script, "add -o trace.json");
    free(script);
}
END_TEST

/* ---- Logs ---- */

START_TEST(each_line_of_a_json_log_is_an_object)
{
    setenv("TREADLE_LOG_FORMAT", "json", true);
    start_scheduler(ARGS("--log-level", "info"));
    workers[0] =
        process_start("w0", ARGS(built("bin/treadle-worker").text, "--name", "a\"\\\xff"), NULL);
    await_log(scheduler, "has connected");
    await_log(workers[0], "\"name\":\"a\\\"\\\\?\"");
    process_stop(scheduler, SIGTERM);

    size_t count = 0;
    for (const char *line = process_log(scheduler); *line; line = strchr(line, '\n') + 1, count++) {
        const char *time, *level, *name, *message;
        json_t *record = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        ck_assert_msg(json_unpack(record, "{ss ss ss ss!}", "time", &time, "level", &level, "name",
                                  &name, "message", &message) == 0,
                      "not a record: %.200s", line);
        ck_assert(strlen(time) == strlen("2030-01-01T00:00:00.000000Z") && *message);
        ck_assert_str_ne(level, "debug");
        ck_assert_str_eq(name, "scheduler");
        json_decref(record);
    }
    ck_assert_uint_ge(count, 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("monitoring");
    add_tcp_cluster_tests(suite,
                          TESTS(only_metrics_and_health_do_without_the_token,
                                a_client_that_stalls_holds_nothing_up,
                                the_address_outlasts_a_restart_and_a_taken_port_is_an_error,
                                a_jobs_trace_has_its_own_tries_in_order,
                                the_whole_trace_has_clients_tasks_transfers_and_spills,
                                a_trace_says_when_its_start_is_gone, watching_a_job_ends_with_it,
                                on_a_terminal_each_frame_replaces_the_last_and_fits,
                                each_line_of_a_json_log_is_an_object));
#ifdef HAVE_CUDA
    add_tcp_cluster_tests(suite, TESTS(a_gpus_load_and_memory_are_reported_as_they_change,
                                       a_profiler_sees_each_task_as_a_range));
#endif
    if (has_gpu())
        add_tcp_cluster_tests(suite, TESTS(a_kernels_time_comes_from_the_gpu));
    else
        skip_tests("there is no GPU", TESTS(a_kernels_time_comes_from_the_gpu));
    return suite;
}
