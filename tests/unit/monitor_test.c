/* Tests what the scheduler's monitor records, by reading it through the dashboard's views. */
#include "proto/messages/activity.h"
#include "scheduler/views/links_view.h"
#include "scheduler/views/overview.h"
#include "scheduler/views/timeline_view.h"
#include "tests/support/main.h"
#include "tests/unit/scheduler_hosts_rig.h"

/* A streak of the timeline is an array with these elements. */
enum streak_field {
    STREAK_WORKER,
    STREAK_ACTIVITY,
    STREAK_START,
    STREAK_END,
    STREAK_BUSY,
    STREAK_COUNT,
    STREAK_CATEGORY,
    STREAK_TASK,
    STREAK_SIZE,
    STREAK_SOURCE,
    STREAK_IS_CPU_TASK
};

enum {
    STREAKS_PER_PAGE = 2048, /* at most */
    INTERVAL_SIZE = 40,      /* the bytes that the timeline spends on each interval */
};

static json_t *last_view;
static uint64_t heartbeat_timeout;

/* Each peer has been silent for as many milliseconds as its id. */
static uint64_t peer_silence(const struct viewer *viewer, uint64_t peer)
{
    (void)viewer;
    return peer * MILLISECOND;
}

/* The viewer is valid until the next call. */
static const struct viewer *current_viewer(void)
{
    static struct viewer viewer;
    viewer = (struct viewer){
        .scheduler = scheduler,
        .now = now,
        .peer_silence = peer_silence,
        .heartbeat_timeout = heartbeat_timeout,
    };
    return &viewer;
}

/* Makes `view` the last view, and returns it. That frees the one before, so tests need not. */
static json_t *keep_view(json_t *view)
{
    json_decref(last_view);
    last_view = view;
    return view;
}

static void tear_down(void)
{
    keep_view(NULL);
    stop_scheduler();
}

static uint64_t number_at(const json_t *streak, enum streak_field field)
{
    return (uint64_t)json_number_value(json_array_get(streak, field));
}

/* Returns the streaks of all the timeline's pages in one array, which becomes the last view. */
static json_t *read_streaks(uint64_t grain)
{
    json_t *all = json_array();
    json_int_t cursor = 0, count;
    do {
        struct timeline_view_query query = {.cursor = cursor, .to = NEVER, .grain = grain};
        json_t *page = timeline_view_page(current_viewer(), query);
        json_t *streaks;
        require(json_unpack(page, "{so sI sI}", "streaks", &streaks, "cursor", &cursor, "count",
                            &count) == 0);
        ck_assert_uint_le(json_array_size(streaks), STREAKS_PER_PAGE);
        json_array_extend(all, streaks);
        json_decref(page);
    } while (cursor < count);
    return keep_view(all);
}

/* Returns one value of a new overview, which becomes the last view. */
static json_t *read_overview(const char *key)
{
    return json_object_get(keep_view(overview_to_json(current_viewer())), key);
}

/* Like read_overview(), but gives compact JSON with ' for ". The text lasts until the next call. */
static const char *overview_text(const char *key)
{
    static char text[1 << 16];
    size_t length = json_dumpb(read_overview(key), text, sizeof text - 1, JSON_COMPACT);
    text[length] = '\0';
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            text[i] = '\'';
    }
    return text;
}

static void assert_overview(const char *key, const char *part)
{
    const char *text = overview_text(key);
    assert_contains(text, part);
}

/* Runs a task on the worker, which reports `ended` for it. The task's output is then released. */
static void run_task_on(uint64_t worker, struct msg_ended ended)
{
    uint64_t task = SUBMIT(.needs = only_on(worker));
    ended.attempt = expect_assignment(worker, task);
    deliver_body(worker, MSG_ended, &ended);
    FROM(CLIENT, release, .buffers = NUMBERS(task));
    end_turn();
    mail_discard_all(&mail[CLIENT]);
    mail_discard_all(&mail[worker]);
}

/* ---- The timeline ---- */

/*
 * A worker's clock may differ from the scheduler's by any amount. The scheduler goes by the report
 * that has been delayed least so far, so that delay is the only error in its times.
 */
START_TEST(times_are_put_on_the_schedulers_clock)
{
    for (uint64_t worker = W0; worker <= W1; worker++) {
        uint64_t start = now;
        uint64_t worker_start = worker == W0 ? 5 * MILLISECOND : 1000000 * SECOND;
        static const uint64_t delays[] = {900, 100, 5000, 300}; /* in microseconds */
        for (uint64_t i = 0; i < COUNT_OF(delays); i++) {
            uint64_t ran_until = (i + 1) * 10 * MILLISECOND;
            now = start + ran_until + delays[i] * MICROSECOND;
            run_task_on(worker, (struct msg_ended){.duration = 2 * MILLISECOND,
                                                   .ended_at = worker_start + ran_until});
            json_t *streak = json_array_get(read_streaks(0), (worker - W0) * COUNT_OF(delays) + i);
            uint64_t least_delay = i == 0 ? 900 : 100;
            ck_assert_uint_eq(number_at(streak, STREAK_END),
                              (start + ran_until) / MICROSECOND + least_delay);
            ck_assert_uint_eq(number_at(streak, STREAK_END) - number_at(streak, STREAK_START),
                              2000);
        }
    }
}
END_TEST

START_TEST(tasks_in_a_row_never_overlap_whatever_their_reports_delays)
{
    uint64_t random = 1, start = now, worker_time = SECOND;
    for (int i = 0; i < 2000; i++) {
        uint64_t duration = random_below(&random, 50 * MICROSECOND) + 1;
        worker_time += duration + random_below(&random, 2) * MICROSECOND;
        now = max_u64(now, start + worker_time + random_below(&random, 3 * MILLISECOND));
        run_task_on(W0, (struct msg_ended){.duration = duration, .ended_at = worker_time});
    }
    json_t *all = read_streaks(0);
    ck_assert_uint_eq(json_array_size(all), 2000);
    for (size_t i = 1; i < 2000; i++)
        ck_assert_uint_le(number_at(json_array_get(all, i - 1), STREAK_END),
                          number_at(json_array_get(all, i), STREAK_START));
}
END_TEST

/* How many attempts have ended each way. */
struct outcomes {
    uint64_t succeeded, failed;
};

START_TEST(merging_loses_no_task_and_hides_no_failure)
{
    uint64_t random = 2;
    struct outcomes reported = {0};
    for (int i = 0; i < 5000; i++) {
        struct msg_ended ended = {.duration = 4 * MICROSECOND};
        if (random_below(&random, 100) == 0) {
            ended.status = TREADLE_FAILED;
            reported.failed++;
        } else {
            reported.succeeded++;
        }
        now += 10 * MICROSECOND;
        run_task_on(W0 + random_below(&random, 2), ended);
    }

    for (uint64_t grain = 1; grain <= 100000; grain *= 10) {
        struct outcomes shown = {0};
        uint64_t busy = 0;
        json_t *all = read_streaks(grain);
        for (size_t i = 0; i < json_array_size(all); i++) {
            json_t *streak = json_array_get(all, i);
            uint64_t count = number_at(streak, STREAK_COUNT);
            if (number_at(streak, STREAK_ACTIVITY) == ACTIVITY_FAILED)
                shown.failed += count;
            else
                shown.succeeded += count;
            busy += number_at(streak, STREAK_BUSY);
            require(count == 1 ||
                    number_at(streak, STREAK_END) - number_at(streak, STREAK_START) <= grain);
        }
        ck_assert_uint_eq(shown.succeeded, reported.succeeded);
        ck_assert_uint_eq(shown.failed, reported.failed);
        ck_assert_uint_eq(busy, (uint64_t)4 * 5000);
    }
    /* The coarsest grain leaves one streak for each worker and outcome. */
    ck_assert_uint_eq(json_array_size(last_view), 4);
}
END_TEST

START_TEST(the_timeline_keeps_the_latest_that_fit_its_limit)
{
    for (int i = 0; i < 20000; i++) {
        now += MILLISECOND;
        run_task_on(W0, (struct msg_ended){.duration = MICROSECOND});
    }
    size_t kept = json_array_size(read_streaks(0));
    ck_assert_uint_le(kept * INTERVAL_SIZE, TIMELINE_LIMIT);
    ck_assert_uint_ge(kept * INTERVAL_SIZE, TIMELINE_LIMIT * 3 / 4);
    ck_assert_uint_eq(number_at(json_array_get(last_view, kept - 1), STREAK_END),
                      now / MICROSECOND);
    uint64_t oldest = number_at(json_array_get(last_view, 0), STREAK_END);

    /* The tasks end 1,000 us apart, so three of them lie within these times. */
    struct timeline_view_query query = {.from = oldest + 4500, .to = oldest + 7500};
    json_t *page = keep_view(timeline_view_page(current_viewer(), query));
    ck_assert_uint_eq(json_integer_value(json_object_get(page, "forgotten")), oldest - 1000);
    ck_assert_uint_eq(json_array_size(json_object_get(page, "streaks")), 3);
    assert_overview("outcomes", "[0,0,20000,0,0,0]");
}
END_TEST

START_TEST(a_transfer_is_on_the_timeline_and_among_the_links)
{
    uint64_t buffer = make_buffer_on(W0, 8 * MIB, MILLISECOND);
    FROM(W1, linked, .peer = W0, .transport = "tcp", .detail = "no UCX \xff", .is_slow = true);
    expect_assignment(W1, SUBMIT(.inputs = NUMBERS(buffer), .needs = only_on(W1)));
    FROM(W1, fetched, .buffer = buffer, .duration = 8 * MILLISECOND);
    FROM(W1, moved, .buffer = buffer, .activity = ACTIVITY_SPILL_TO_DISK, .size = 8 * MIB,
         .duration = MILLISECOND);
    FROM(W1, moved, .buffer = buffer, .activity = ACTIVITY_COUNT, .size = 8 * MIB,
         .duration = MILLISECOND); /* an unknown activity, as a later release might send */

    ck_assert_uint_eq(json_array_size(read_streaks(0)), 3);
    json_t *transfer = json_array_get(last_view, 1);
    require(number_at(transfer, STREAK_WORKER) == W1 && number_at(transfer, STREAK_SOURCE) == W0 &&
            number_at(transfer, STREAK_SIZE) == 8 * MIB);
    ck_assert_uint_eq(number_at(json_array_get(last_view, 2), STREAK_ACTIVITY),
                      ACTIVITY_SPILL_TO_DISK);

    char *links = json_dumps(keep_view(links_view_page(current_viewer(), 0)), JSON_COMPACT);
    assert_contains(links, "{\"id\":3,\"dialled\":[2,0],\"fetched\":[2,8388608,1048576000]}");
    assert_contains(links, "{\"transport\":\"tcp\",\"detail\":\"no UCX ?\",\"is_slow\":true}");
    free(links);
}
END_TEST

/* ---- The overview ---- */

START_TEST(a_clients_tasks_are_counted_by_name_and_outcome)
{
    run_task_on(W0, (struct msg_ended){.duration = 1});
    uint64_t failing = SUBMIT(.needs = only_on(W0));
    SUBMIT(.inputs = NUMBERS(failing), .needs = only_on(W2));
    FROM(W0, ended, .attempt = expect_assignment(W0, failing), .duration = 1,
         .status = TREADLE_FAILED, .message = "no luck");
    FROM(CLIENT, cancel, .buffer = SUBMIT(.function = gpu_function));
    expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    SUBMIT(.function = gpu_function);
    SUBMIT(.function = gpu_function);
    end_turn();
    /* The counts are of the waiting, running, succeeded, failed, cancelled and skipped tasks. */
    assert_overview("jobs", "'parts':[{'name':'f','counts':[2,1,1,1,1,1]}]");
    assert_overview("waiting", "'count':2,'task':'f #8','reason':'waits for a GPU worker'");
    assert_overview("incidents", "'task':'f #4','worker':'w0','message':'no luck'");

    EVENT(PEER_LEFT, .peer = CLIENT);
    end_turn();
    assert_overview("jobs", "'is_connected':false");
    assert_overview("jobs", "'counts':[0,0,1,1,4,1]");
    ck_assert_str_eq(overview_text("waiting"), "[]");
    ck_assert_str_eq(
        json_string_value(json_array_get(json_array_get(read_streaks(0), 0), STREAK_TASK)), "f #3");
}
END_TEST

START_TEST(a_flood_of_one_failure_hides_no_other)
{
    run_task_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = "rare"});
    for (int i = 0; i < 300; i++)
        run_task_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = "common"});
    assert_overview("incidents", "'count':300");
    assert_overview("incidents", "'message':'rare'");

    /* More different failures than are kept do push the rare one out. */
    for (char message[] = "a"; *message <= 'z'; (*message)++)
        for (uint64_t worker = W0; worker <= W1; worker++)
            run_task_on(worker, (struct msg_ended){.status = TREADLE_FAILED, .message = message});
    for (char message[] = "A"; *message <= 'Z'; (*message)++)
        run_task_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = message});
    ck_assert(!strstr(overview_text("incidents"), "rare"));
    ck_assert_uint_eq(json_array_size(json_object_get(last_view, "incidents")), 50);
}
END_TEST

START_TEST(a_lost_workers_task_ends_where_it_was_last_seen)
{
    uint64_t start = now;
    expect_assignment(W0, SUBMIT(.needs = only_on(W0)));
    now += 3 * SECOND;
    assert_overview("workers", "'busy':3000000,'running':[{'group':'f','task':'f #3'");
    EVENT(PEER_DISCONNECTED, .peer = W0);
    assert_overview("workers", "'state':'disconnected'");
    now += WORKER_GRACE;
    EVENT(PEER_LEFT, .peer = W1);
    end_turn();
    assert_overview("departed", "'name':'w1','host':'','device':'','state':'left'");
    assert_overview("departed", "'name':'w0','host':'','device':'','state':'lost'");
    assert_overview("incidents", "'worker':'w0','message':'it had 1 task, and 0 B of buffers'");
    json_t *streak = json_array_get(read_streaks(0), 0);
    ck_assert_uint_eq(number_at(streak, STREAK_ACTIVITY), ACTIVITY_STOPPED);
    ck_assert_uint_eq(number_at(streak, STREAK_END), (start + 3 * SECOND) / MICROSECOND);
}
END_TEST

START_TEST(the_overview_does_not_grow_with_a_clients_functions)
{
    for (int i = 0; i < 1000; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        SUBMIT(.function = define_function((struct msg_function){.name = name, .needs_gpu = true}));
    }
    end_turn();
    assert_overview("jobs", "'counts':[1000,0,0,0,0,0]");
    assert_overview("jobs", "'part_count':257"); /* all names after the 256th share one part */
    ck_assert_uint_lt(strlen(overview_text("jobs")), 1000);
}
END_TEST

START_TEST(health_fails_with_the_journal)
{
    require(overview_is_healthy(current_viewer()));
    EVENT(JOURNAL_FAILED, .name = "the disk is full");
    require(!overview_is_healthy(current_viewer()));
    json_t *health = keep_view(overview_health_to_json(current_viewer()));
    assert_contains(json_string_value(json_object_get(health, "reason")), "the disk is full");
}
END_TEST

START_TEST(a_worker_is_late_after_half_the_heartbeat_timeout)
{
    heartbeat_timeout = 2 * peer_silence(NULL, W0);
    json_t *workers = read_overview("workers");
    require(json_is_false(json_object_get(json_array_get(workers, 0), "is_late")));
    require(json_is_true(json_object_get(json_array_get(workers, 1), "is_late")));
}
END_TEST

/* ---- Hosts ---- */

static void start_with_a_gpu_host(void)
{
    start_scheduler();
    ADD_GPU(W0, .cpus = 64);
}

static uint64_t start_cpu_task(uint64_t cpus, uint64_t host_memory)
{
    return expect_assignment(W0, SUBMIT(.needs = ON_CPU(.cpus = cpus, .host_memory = host_memory)));
}

START_TEST(cpu_tasks_count_by_their_cores_and_not_as_the_gpus_time)
{
    enum {
        TASK_COUNT = CONCURRENCY_LIMIT + 4
    };
    uint64_t first = start_cpu_task(3, GIB);
    for (int i = 1; i < TASK_COUNT; i++)
        start_cpu_task(0, 0);
    expect_assignment(W0, SUBMIT());
    now += MILLISECOND;
    json_t *running = json_object_get(json_array_get(read_overview("workers"), 0), "running");
    ck_assert_uint_eq(json_array_size(running), TASK_COUNT + 1);
    assert_overview("workers", "'cpu_busy':22000,'busy':1000,");
    assert_overview("hosts",
                    "'cpus':64,'held_cpus':22,'memory':68719476736,'held_memory':1073741824");

    FROM(W0, ended, .attempt = first, .duration = MILLISECOND);
    assert_overview("workers", "'cpu_busy':22000,'busy':1000,");
    assert_overview("hosts", "'held_cpus':19,'memory':68719476736,'held_memory':0");
}
END_TEST

START_TEST(cpu_tasks_are_not_merged_with_the_gpus)
{
    for (int i = 0; i < 3; i++) {
        uint64_t on_cores = start_cpu_task(0, 0), on_gpu = expect_assignment(W0, SUBMIT());
        now += MILLISECOND;
        FROM(W0, ended, .attempt = on_cores, .duration = MILLISECOND);
        FROM(W0, ended, .attempt = on_gpu, .duration = MICROSECOND);
    }
    json_t *all = read_streaks(SECOND);
    ck_assert_uint_eq(json_array_size(all), 2);
    const json_t *on_cores = json_array_get(all, 0), *on_gpu = json_array_get(all, 1);
    require(json_is_true(json_array_get(on_cores, STREAK_IS_CPU_TASK)));
    require(json_is_false(json_array_get(on_gpu, STREAK_IS_CPU_TASK)));
    ck_assert_uint_eq(number_at(on_cores, STREAK_BUSY), 3000);
    ck_assert_uint_eq(number_at(on_gpu, STREAK_BUSY), 3);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("monitor");
    add_tests(suite, "core", start_with_two_workers, tear_down,
              TESTS(times_are_put_on_the_schedulers_clock,
                    tasks_in_a_row_never_overlap_whatever_their_reports_delays,
                    merging_loses_no_task_and_hides_no_failure,
                    the_timeline_keeps_the_latest_that_fit_its_limit,
                    a_transfer_is_on_the_timeline_and_among_the_links,
                    a_clients_tasks_are_counted_by_name_and_outcome,
                    a_flood_of_one_failure_hides_no_other,
                    a_lost_workers_task_ends_where_it_was_last_seen,
                    the_overview_does_not_grow_with_a_clients_functions,
                    health_fails_with_the_journal,
                    a_worker_is_late_after_half_the_heartbeat_timeout));
    add_tests(suite, "hosts", start_with_a_gpu_host, tear_down,
              TESTS(cpu_tasks_count_by_their_cores_and_not_as_the_gpus_time,
                    cpu_tasks_are_not_merged_with_the_gpus));
    return suite;
}
