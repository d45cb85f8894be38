/* What the scheduler's core keeps for people to see, as its views give it. */
#include "proto/messages/activity.h"
#include "scheduler/views/views.h"
#include "tests/support/main.h"
#include "tests/unit/scheduler_rig.h"

/* Places in a streak of view_timeline(). */
enum {
    WORKER,
    ACTIVITY,
    START,
    END,
    BUSY,
    COUNT,
    GROUP,
    TASK,
    SIZE,
    SOURCE
};

static json_t *seen; /* the last view, which the next replaces */
static uint64_t heartbeat_timeout;

static uint64_t silence_of(const struct viewer *viewer, uint64_t peer)
{
    (void)viewer;
    return peer * MILLISECOND;
}

#define VIEWER (&(struct viewer){scheduler, now, silence_of, heartbeat_timeout})

static json_t *keep(json_t *view)
{
    json_decref(seen);
    return seen = view;
}

static void tear_down(void)
{
    keep(NULL);
    stop_scheduler();
}

static uint64_t number_at(const json_t *array, size_t place)
{
    return (uint64_t)json_number_value(json_array_get(array, place));
}

/* All its pages. */
static json_t *streaks(uint64_t grain)
{
    json_t *all = json_array();
    for (json_int_t cursor = 0, count = 1; cursor < count;) {
        json_t *page = view_timeline(VIEWER, cursor, 0, NEVER, grain), *some;
        require(json_unpack(page, "{so sI sI}", "streaks", &some, "cursor", &cursor, "count",
                            &count) == 0);
        ck_assert_uint_le(json_array_size(some), 2048);
        json_array_extend(all, some);
        json_decref(page);
    }
    return keep(all);
}

/* That part of the overview, in compact JSON with ' for ". It lasts until the next call. */
static const char *overview(const char *key)
{
    static char text[1 << 16];
    json_t *part = json_object_get(keep(view_overview(VIEWER)), key);
    text[json_dumpb(part, text, sizeof text - 1, JSON_COMPACT)] = '\0';
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return text;
}

static void assert_overview(const char *key, const char *part)
{
    const char *text = overview(key);
    assert_contains(text, part);
}

/* Has it end as `ended` says. */
static void run_on(uint64_t worker, struct msg_ended ended)
{
    uint64_t task = SUBMIT(.needs = only_on(worker));
    ended.attempt = assigned(worker, task);
    require(message_encode(&draft, MSG_ended, &ended) && send_draft(worker));
    SAY(CLIENT, release, .buffers = NUMBERS(task));
    end_turn();
    mail[CLIENT].unread.size = mail[worker].unread.size = 0;
}

/* ---- The timeline ---- */

START_TEST(times_are_put_on_the_schedulers_clock)
{
    for (uint64_t worker = W0; worker <= W1; worker++) {
        uint64_t their_start = worker == W0 ? 5 * MILLISECOND : 1000000 * SECOND, start = now;
        static const uint64_t delays[] = {900, 100, 5000, 300};
        for (uint64_t i = 0; i < COUNT_OF(delays); i++) {
            uint64_t ran_until = (i + 1) * 10 * MILLISECOND;
            now = start + ran_until + delays[i] * MICROSECOND;
            run_on(worker, (struct msg_ended){.duration = 2 * MILLISECOND,
                                              .ended_at = their_start + ran_until});
            json_t *streak = json_array_get(streaks(0), (worker - W0) * COUNT_OF(delays) + i);
            uint64_t quickest = i == 0 ? 900 : 100;
            ck_assert_uint_eq(number_at(streak, END), (start + ran_until) / MICROSECOND + quickest);
            ck_assert_uint_eq(number_at(streak, END) - number_at(streak, START), 2000);
        }
    }
}
END_TEST

START_TEST(tasks_in_a_row_never_overlap_whatever_their_reports_delays)
{
    uint64_t random = 1, start = now, their_time = SECOND;
    for (int i = 0; i < 2000; i++) {
        uint64_t duration = random_below(&random, 50 * MICROSECOND) + 1;
        their_time += duration + random_below(&random, 2) * MICROSECOND;
        now = max_u64(now, start + their_time + random_below(&random, 3 * MILLISECOND));
        run_on(W0, (struct msg_ended){.duration = duration, .ended_at = their_time});
    }
    json_t *all = streaks(0);
    ck_assert_uint_eq(json_array_size(all), 2000);
    for (size_t i = 1; i < 2000; i++)
        ck_assert_uint_le(number_at(json_array_get(all, i - 1), END),
                          number_at(json_array_get(all, i), START));
}
END_TEST

START_TEST(merging_loses_no_task_and_hides_no_failure)
{
    uint64_t random = 2, made[2] = {0};
    for (int i = 0; i < 5000; i++) {
        bool fails = random_below(&random, 100) == 0;
        now += 10 * MICROSECOND;
        run_on(W0 + random_below(&random, 2),
               (struct msg_ended){.duration = 4 * MICROSECOND,
                                  .status = fails ? TREADLE_FAILED : TREADLE_OK});
        made[fails]++;
    }
    for (uint64_t grain = 1; grain <= 100000; grain *= 10) {
        uint64_t counts[2] = {0}, busy = 0;
        json_t *all = streaks(grain);
        for (size_t i = 0; i < json_array_size(all); i++) {
            json_t *streak = json_array_get(all, i);
            counts[number_at(streak, ACTIVITY) == ACTIVITY_FAILED] += number_at(streak, COUNT);
            busy += number_at(streak, BUSY);
            require(number_at(streak, COUNT) == 1 ||
                    number_at(streak, END) - number_at(streak, START) <= grain);
        }
        require(counts[0] == made[0] && counts[1] == made[1] && busy == (uint64_t)4 * 5000);
    }
    ck_assert_uint_eq(json_array_size(seen), 4);
}
END_TEST

START_TEST(the_timeline_keeps_the_latest_that_fit_its_limit)
{
    for (int i = 0; i < 20000; i++) {
        now += MILLISECOND;
        run_on(W0, (struct msg_ended){.duration = MICROSECOND});
    }
    size_t kept = json_array_size(streaks(0));
    ck_assert_uint_le(kept * 40, TIMELINE_LIMIT);
    ck_assert_uint_ge(kept * 40, TIMELINE_LIMIT * 3 / 4);
    ck_assert_uint_eq(number_at(json_array_get(seen, kept - 1), END), now / MICROSECOND);
    uint64_t oldest = number_at(json_array_get(seen, 0), END);

    json_t *page = keep(view_timeline(VIEWER, 0, oldest + 4500, oldest + 7500, 0));
    ck_assert_uint_eq(json_integer_value(json_object_get(page, "forgotten")), oldest - 1000);
    ck_assert_uint_eq(json_array_size(json_object_get(page, "streaks")), 3);
    assert_overview("outcomes", "[0,0,20000,0,0,0]");
}
END_TEST

START_TEST(a_transfer_is_on_the_timeline_and_in_the_matrix)
{
    uint64_t buffer = make_on(W0, 8 * MIB, MILLISECOND);
    SAY(W1, linked, .peer = W0, .transport = "tcp", .detail = "no UCX \xff", .is_slow = true);
    (void)assigned(W1, SUBMIT(.inputs = NUMBERS(buffer), .needs = only_on(W1)));
    SAY(W1, fetched, .buffer = buffer, .duration = 8 * MILLISECOND);
    SAY(W1, moved, .buffer = buffer, .activity = ACTIVITY_SPILL_TO_DISK, .size = 8 * MIB,
        .duration = MILLISECOND);
    SAY(W1, moved, .buffer = buffer, .activity = ACTIVITY_COUNT, .size = 8 * MIB,
        .duration = MILLISECOND); /* from a later release */

    ck_assert_uint_eq(json_array_size(streaks(0)), 3);
    json_t *transfer = json_array_get(seen, 1);
    require(number_at(transfer, WORKER) == W1 && number_at(transfer, SOURCE) == W0 &&
            number_at(transfer, SIZE) == 8 * MIB);
    ck_assert_uint_eq(number_at(json_array_get(seen, 2), ACTIVITY), ACTIVITY_SPILL_TO_DISK);

    char *links = json_dumps(keep(view_links(VIEWER, 0)), JSON_COMPACT);
    assert_contains(links, "{\"id\":3,\"dialled\":[2,0],\"fetched\":[2,8388608,1048576000]}");
    assert_contains(links, "{\"transport\":\"tcp\",\"detail\":\"no UCX ?\",\"is_slow\":true}");
    free(links);
}
END_TEST

/* ---- The overview ---- */

START_TEST(a_clients_tasks_are_counted_by_name_and_outcome)
{
    run_on(W0, (struct msg_ended){.duration = 1});
    uint64_t bad = SUBMIT(.needs = only_on(W0));
    SUBMIT(.inputs = NUMBERS(bad), .needs = only_on(W2));
    SAY(W0, ended, .attempt = assigned(W0, bad), .duration = 1, .status = TREADLE_FAILED,
        .message = "no luck");
    SAY(CLIENT, cancel, .buffer = SUBMIT(.function = gpu_function));
    (void)assigned(W1, SUBMIT(.needs = only_on(W1)));
    SUBMIT(.function = gpu_function);
    SUBMIT(.function = gpu_function);
    end_turn();
    assert_overview("jobs", "'parts':[{'name':'f','counts':[2,1,1,1,1,1]}]");
    assert_overview("waiting", "'count':2,'task':'f #8','reason':'waits for a GPU worker'");
    assert_overview("incidents", "'task':'f #4','worker':'w0','message':'no luck'");

    happen(PEER_LEFT, CLIENT);
    end_turn();
    assert_overview("jobs", "'is_connected':false");
    assert_overview("jobs", "'counts':[0,0,1,1,4,1]");
    ck_assert_str_eq(overview("waiting"), "[]");
    ck_assert_str_eq(json_string_value(json_array_get(json_array_get(streaks(0), 0), TASK)),
                     "f #3");
}
END_TEST

START_TEST(a_flood_of_one_failure_hides_no_other)
{
    run_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = "rare"});
    for (int i = 0; i < 300; i++)
        run_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = "common"});
    assert_overview("incidents", "'count':300");
    assert_overview("incidents", "'message':'rare'");

    for (char message[] = "a"; *message < 'a' + 26; ++*message)
        for (uint64_t worker = W0; worker <= W1; worker++)
            run_on(worker, (struct msg_ended){.status = TREADLE_FAILED, .message = message});
    for (char message[] = "A"; *message < 'A' + 26; ++*message)
        run_on(W0, (struct msg_ended){.status = TREADLE_FAILED, .message = message});
    ck_assert(!strstr(overview("incidents"), "rare"));
    ck_assert_uint_eq(json_array_size(json_object_get(seen, "incidents")), 50);
}
END_TEST

START_TEST(a_lost_workers_task_ends_where_it_was_last_seen)
{
    uint64_t start = now;
    (void)assigned(W0, SUBMIT(.needs = only_on(W0)));
    now += 3 * SECOND;
    assert_overview("workers", "'busy':3000000,'running':[{'group':'f','task':'f #3'");
    happen(PEER_DISCONNECTED, W0);
    assert_overview("workers", "'state':'disconnected'");
    now += WORKER_GRACE;
    happen(PEER_LEFT, W1);
    end_turn();
    assert_overview("departed", "'name':'w1','host':'','device':'','state':'left'");
    assert_overview("departed", "'name':'w0','host':'','device':'','state':'lost'");
    assert_overview("incidents", "'worker':'w0','message':'it had 1 task, and 0 B of buffers'");
    json_t *interval = json_array_get(streaks(0), 0);
    ck_assert_uint_eq(number_at(interval, ACTIVITY), ACTIVITY_STOPPED);
    ck_assert_uint_eq(number_at(interval, END), (start + 3 * SECOND) / MICROSECOND);
}
END_TEST

START_TEST(the_overview_does_not_grow_with_a_clients_functions)
{
    struct code_hash hash = code_hash_of((struct span){"plugin", 6});
    for (int i = 0; i < 1000; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        SAY(CLIENT, function, .id = ++last_id, .name = name, .hash = code_hash_span(&hash),
            .needs_gpu = true, .language = "c");
        SUBMIT(.function = last_id);
    }
    end_turn();
    assert_overview("jobs", "'counts':[1000,0,0,0,0,0]");
    assert_overview("jobs", "'part_count':257");
    ck_assert_uint_lt(strlen(overview("jobs")), 1000);
}
END_TEST

START_TEST(health_fails_with_the_journal)
{
    bool is_healthy;
    keep(view_health(VIEWER, &is_healthy));
    require(is_healthy &&
            step((struct scheduler_event){.kind = JOURNAL_FAILED, .name = "the disk is full"}));
    keep(view_health(VIEWER, &is_healthy));
    require(!is_healthy);
    assert_contains(json_string_value(json_object_get(seen, "reason")), "the disk is full");
}
END_TEST

START_TEST(a_worker_is_late_after_half_the_heartbeat_timeout)
{
    heartbeat_timeout = 2 * silence_of(NULL, W0);
    json_t *workers = json_object_get(keep(view_overview(VIEWER)), "workers");
    require(json_is_false(json_object_get(json_array_get(workers, 0), "is_late")));
    require(json_is_true(json_object_get(json_array_get(workers, 1), "is_late")));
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
                    a_transfer_is_on_the_timeline_and_in_the_matrix,
                    a_clients_tasks_are_counted_by_name_and_outcome,
                    a_flood_of_one_failure_hides_no_other,
                    a_lost_workers_task_ends_where_it_was_last_seen,
                    the_overview_does_not_grow_with_a_clients_functions,
                    health_fails_with_the_journal,
                    a_worker_is_late_after_half_the_heartbeat_timeout));
    return suite;
}
