/* Tests that large requests get reservations, and which smaller tasks may fill the gap. */
#include "tests/unit/scheduler_hosts_rig.h"

#define MINUTE (60 * SECOND)

/* The scheduler has seen these take a second and a minute. It never sees the third succeed. */
static uint64_t brief_function, long_function, unknown_function;

static uint64_t define_and_time(uint64_t duration)
{
    uint64_t function = define_function((struct msg_function){.name = "f"});
    SUBMIT(.function = function);
    finish_next(W0, 0, duration);
    return function;
}

static void start_with_one_gpu(void)
{
    const char *licence = "licence";
    start_scheduler();
    ADD_GPU(W0, .resources = {&licence, 1}, .amounts = NUMBERS(4));
    brief_function = define_and_time(SECOND);
    long_function = define_and_time(MINUTE);
    unknown_function = define_function((struct msg_function){.name = "f"});
}

/* The four things that a request may be large in. W0 has four parts of each. */
enum thing {
    CORES,
    RAM,
    LICENCES,
    SHARE,
    THING_COUNT
};

static struct span parts_of(enum thing thing, uint64_t count)
{
    const char *licence = "licence";
    if (thing == CORES)
        return ON_CPU(.cpus = count);
    if (thing == SHARE)
        return NEEDS(.share = count * (WHOLE_SHARE / 4));
    if (thing == RAM)
        return NEEDS(.share = WHOLE_SHARE / 16, .host_memory = count * (HOST_RAM / 4));
    return NEEDS(.share = WHOLE_SHARE / 16, .resources = {&licence, 1}, .amounts = NUMBERS(count));
}

static uint64_t submit_parts(uint64_t function, enum thing thing, uint64_t count)
{
    return SUBMIT(.function = function, .needs = parts_of(thing, count));
}

/* Returns the attempt. */
static uint64_t run_parts(uint64_t function, enum thing thing, uint64_t count)
{
    return expect_assignment(W0, submit_parts(function, thing, count));
}

/* Lets time pass, with a turn at each of the core's deadlines. */
static void pass_time(uint64_t duration)
{
    uint64_t end = now + duration;
    do {
        end_turn();
        now = max_u64(now, min_u64(scheduler_deadline(scheduler), end));
    } while (now < end);
    end_turn();
}

/* ---- Reserving ---- */

START_TEST(small_tasks_do_not_take_what_comes_free_for_a_large_one)
{
    for (enum thing thing = 0; thing < THING_COUNT; thing++) {
        uint64_t first = run_parts(brief_function, thing, 2);
        uint64_t second = run_parts(brief_function, thing, 2);
        uint64_t large = submit_parts(long_function, thing, 4);
        uint64_t small = submit_parts(long_function, thing, 1);
        finish_attempt(W0, first, 0, SECOND);
        assert_nothing_assigned();

        finish_attempt(W0, second, 0, SECOND);
        ck_assert_uint_eq(finish_next(W0, 0, MINUTE), large);
        ck_assert_uint_eq(finish_next(W0, 0, MINUTE), small);
    }
}
END_TEST

START_TEST(a_reservation_holds_on_the_other_workers_of_its_host)
{
    ADD_CPU(W1);
    uint64_t running = run_parts(brief_function, RAM, 2);
    uint64_t large =
        SUBMIT(.function = gpu_function, .needs = NEEDS(.cpus = 1, .host_memory = HOST_RAM));
    end_turn();
    const char *name = "w1";
    uint64_t small = SUBMIT(.needs = NEEDS(.workers = {&name, 1}, .host_memory = GIB));
    assert_nothing_assigned();
    assert_explanation(large, "it has a reservation on worker w0, and is expected to start in 1");
    assert_explanation(small, "would delay task \"f\"");

    finish_attempt(W0, running, 0, SECOND);
    ck_assert_uint_eq(finish_next(W0, 0, SECOND), large);
    expect_assignment(W1, small);
}
END_TEST

START_TEST(a_cancelled_task_gives_up_its_reservation)
{
    run_parts(brief_function, CORES, 1);
    uint64_t large = submit_parts(long_function, CORES, 4);
    uint64_t small = submit_parts(long_function, CORES, 1);
    assert_nothing_assigned();
    FROM(CLIENT, cancel, .buffer = large);
    expect_assignment(W0, small);
}
END_TEST

START_TEST(a_reservation_ends_when_its_worker_leaves)
{
    ADD_CPU(W1);
    const char *name = "w1";
    struct msg_needs quarter = {.workers = {&name, 1}, .share = WHOLE_SHARE / 4, .cpus = 1};
    expect_assignment(W1, SUBMIT(.needs = encode_needs(quarter)));
    SUBMIT(.function = gpu_function, .needs = NEEDS(.cpus = HOST_CORES));
    end_turn();
    uint64_t small = SUBMIT(.needs = encode_needs(quarter));
    assert_nothing_assigned();
    EVENT(PEER_LEFT, .peer = W0);
    expect_assignment(W1, small);
}
END_TEST

START_TEST(a_higher_priority_goes_ahead_of_a_reservation_and_takes_it_over)
{
    uint64_t running = run_parts(brief_function, CORES, 1);
    submit_parts(long_function, CORES, 4);
    pass_time(MILLISECOND);
    uint64_t small = SUBMIT(.function = long_function, .needs = parts_of(CORES, 1), .priority = 1);
    finish_attempt(W0, expect_assignment(W0, small), 0, MINUTE);

    uint64_t large = SUBMIT(.function = long_function, .needs = parts_of(CORES, 4), .priority = 1);
    assert_explanation(large, "it has a reservation");
    finish_attempt(W0, running, 0, SECOND);
    expect_assignment(W0, large);
}
END_TEST

START_TEST(a_task_that_waits_for_a_resource_does_not_keep_another_from_reserving_cores)
{
    run_parts(unknown_function, LICENCES, 4);
    submit_parts(long_function, LICENCES, 4);
    run_parts(brief_function, CORES, 1);
    submit_parts(long_function, CORES, 4);
    submit_parts(long_function, CORES, 1);
    assert_nothing_assigned();
}
END_TEST

START_TEST(gpu_tasks_that_hold_cores_do_not_starve_a_cpu_task)
{
    struct msg_needs one_core = {.cpus = 1, .share = WHOLE_SHARE / 8};
    for (int i = 0; i < 100; i++)
        SUBMIT(.function = long_function, .needs = encode_needs(one_core));
    uint64_t cpu_task = submit_parts(long_function, CORES, 2);
    for (int ended = 0; finish_next(W0, 0, MINUTE) != cpu_task; ended++) {
        ck_assert_int_le(ended / 2, HOST_CORES);
        pass_time(SECOND);
    }
}
END_TEST

START_TEST(a_reservation_moves_from_a_host_whose_task_never_ends)
{
    run_parts(unknown_function, CORES, 1);
    uint64_t large = submit_parts(long_function, CORES, 4);
    pass_time(10 * MINUTE);

    /* The second host is busy from the moment at which it joins. */
    const char *name = "w1";
    struct msg_needs quarter = {.device = TREADLE_CPU_WORKER, .workers = {&name, 1}};
    uint64_t urgent =
        SUBMIT(.function = brief_function, .needs = encode_needs(quarter), .priority = 1);
    ADD_GPU(W1, .host = "other");
    uint64_t running = expect_assignment(W1, urgent);
    SUBMIT(.function = long_function, .needs = encode_needs(quarter));
    assert_nothing_assigned();
    finish_attempt(W1, running, 0, SECOND);
    expect_assignment(W1, large);
}
END_TEST

/* ---- Backfill ---- */

START_TEST(a_task_that_will_end_before_the_reserved_start_fills_the_gap)
{
    for (enum thing thing = 0; thing < THING_COUNT; thing++) {
        uint64_t running = run_parts(long_function, thing, 2);
        uint64_t large = submit_parts(long_function, thing, 4);
        finish_attempt(W0, run_parts(brief_function, thing, 1), 0, SECOND);

        pass_time(MINUTE - SECOND / 2);
        uint64_t late = submit_parts(brief_function, thing, 1);
        assert_nothing_assigned();
        finish_attempt(W0, running, 0, MINUTE);
        ck_assert_uint_eq(finish_next(W0, 0, MINUTE), large);
        ck_assert_uint_eq(finish_next(W0, 0, SECOND), late);
    }
}
END_TEST

START_TEST(a_long_task_may_take_what_the_reserved_one_will_leave)
{
    run_parts(brief_function, CORES, 2);
    submit_parts(long_function, CORES, 3);
    run_parts(unknown_function, CORES, 1);
    submit_parts(unknown_function, CORES, 1);
    assert_nothing_assigned();
}
END_TEST

START_TEST(a_task_of_unknown_duration_fills_a_gap_only_with_a_time_limit)
{
    run_parts(long_function, CORES, 1);
    submit_parts(long_function, CORES, 4);
    submit_parts(unknown_function, CORES, 1);
    assert_nothing_assigned();
    expect_assignment(W0, SUBMIT(.function = unknown_function, .needs = parts_of(CORES, 2),
                                 .time_limit = SECOND));
}
END_TEST

START_TEST(a_task_that_never_ends_does_not_leave_its_host_idle_for_ever)
{
    run_parts(unknown_function, CORES, 1);
    submit_parts(long_function, CORES, 4);
    uint64_t small = submit_parts(unknown_function, CORES, 1);
    pass_time(9 * MINUTE);
    assert_nothing_assigned();
    pass_time(4 * MINUTE);
    expect_assignment(W0, small);
}
END_TEST

/*
 * Each small task promises a second, takes 100, and fails, so that nothing is learned. One starts
 * every 30 seconds for as long as it may, so without growing caution there is always one running.
 */
START_TEST(tasks_that_outlast_their_estimates_cannot_starve_a_reservation)
{
    struct {
        uint64_t attempt, end;
    } running[HOST_CORES] = {{run_parts(brief_function, CORES, 1), now + 100 * SECOND}};
    uint64_t large = submit_parts(long_function, CORES, 4);
    size_t filler_count = 0;
    for (int step = 1; step < 1000; step++) {
        pass_time(10 * SECOND);
        size_t vacant = 0;
        for (size_t i = 0; i < HOST_CORES; i++) {
            if (running[i].attempt && running[i].end <= now) {
                FROM(W0, ended, .attempt = running[i].attempt, .status = TREADLE_FAILED);
                running[i].attempt = 0;
            }
            vacant = running[i].attempt ? vacant : i;
        }
        uint64_t small = step % 3 == 0 ? submit_parts(brief_function, CORES, 1) : 0;
        if (count_assigned(W0) > 0) {
            const struct msg_assign *assign = TAKE(&mail[W0], assign);
            if (assign->task == large) {
                ck_assert_uint_gt(filler_count, 0);
                return;
            }
            running[vacant].attempt = assign->attempt;
            running[vacant].end = now + 100 * SECOND;
            filler_count++;
        } else if (small) {
            FROM(CLIENT, cancel, .buffer = small);
        }
    }
    ck_abort_msg("the large task has not started");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler reservations");
    add_tests(suite, "reserving", start_with_one_gpu, stop_scheduler,
              TESTS(small_tasks_do_not_take_what_comes_free_for_a_large_one,
                    a_reservation_holds_on_the_other_workers_of_its_host,
                    a_cancelled_task_gives_up_its_reservation,
                    a_reservation_ends_when_its_worker_leaves,
                    a_higher_priority_goes_ahead_of_a_reservation_and_takes_it_over,
                    a_task_that_waits_for_a_resource_does_not_keep_another_from_reserving_cores,
                    gpu_tasks_that_hold_cores_do_not_starve_a_cpu_task,
                    a_reservation_moves_from_a_host_whose_task_never_ends));
    add_tests(suite, "backfill", start_with_one_gpu, stop_scheduler,
              TESTS(a_task_that_will_end_before_the_reserved_start_fills_the_gap,
                    a_long_task_may_take_what_the_reserved_one_will_leave,
                    a_task_of_unknown_duration_fills_a_gap_only_with_a_time_limit,
                    a_task_that_never_ends_does_not_leave_its_host_idle_for_ever,
                    tasks_that_outlast_their_estimates_cannot_starve_a_reservation));
    return suite;
}
