/*
 * Tests which workers the scheduler's core avoids: for a retry, and while a worker is paused,
 * suspended or draining.
 */
#include "tests/unit/scheduler_rig.h"

#include <treadle/treadle.h>

static void fail_attempt(uint64_t worker, uint64_t attempt)
{
    FROM(worker, ended, .attempt = attempt, .status = TREADLE_FAILED, .message = "broken");
}

/* Like expect_assignment(), for a task that may go to W0 or W1. Returns the worker. */
static uint64_t expect_assignment_to_either(uint64_t task, uint64_t *attempt)
{
    end_turn();
    uint64_t worker = mail_count(&mail[W0], MSG_assign) > 0 ? W0 : W1;
    *attempt = expect_assignment(worker, task);
    return worker;
}

/* ---- Retries ---- */

START_TEST(a_retry_goes_to_another_worker)
{
    uint64_t attempt;
    uint64_t task = SUBMIT(.retries = 1);
    uint64_t first = expect_assignment_to_either(task, &attempt);
    fail_attempt(first, attempt);
    uint64_t second = expect_assignment_to_either(task, &attempt);
    ck_assert_uint_ne(second, first);
    fail_attempt(second, attempt);
    ck_assert_str_eq(assert_failed(task, TREADLE_FAILED)->worker, worker_name(second));
}
END_TEST

START_TEST(a_retry_stays_where_no_other_worker_will_do)
{
    uint64_t task = SUBMIT(.needs = only_on(W0), .retries = 1);
    fail_attempt(W0, expect_assignment(W0, task));
    finish_attempt(W0, expect_assignment(W0, task), 0, MILLISECOND);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
}
END_TEST

START_TEST(an_input_that_cannot_be_fetched_costs_a_retry)
{
    uint64_t input = make_buffer_on(W0, MIB, MILLISECOND);
    uint64_t task = SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W1), .retries = 1);
    uint64_t attempt = expect_assignment(W1, task);
    FROM(W1, fetched, .buffer = input, .status = TREADLE_UNREACHABLE, .message = "no route");
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W1], revoke)->attempt, attempt);
    assert_mail(&mail[CLIENT], failed, 0);

    FROM(W1, ended, .attempt = attempt, .status = TREADLE_CANCELLED);
    expect_assignment(W1, task);
    FROM(W1, fetched, .buffer = input, .status = TREADLE_UNREACHABLE, .message = "no route");
    assert_contains(assert_failed(task, TREADLE_UNREACHABLE)->message, "no route");
}
END_TEST

/* ---- Pauses and suspensions ---- */

static void assert_new_tasks_go_only_to(uint64_t worker)
{
    uint64_t tasks[] = {SUBMIT(), SUBMIT()};
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        finish_attempt(worker, expect_assignment(worker, tasks[i]), 0, 10 * SECOND);
    assert_nothing_assigned();
}

START_TEST(a_paused_worker_gets_only_tasks_that_name_it)
{
    FROM(W0, pause, .reason = "another program is filling its GPU");
    assert_new_tasks_go_only_to(W1);
    finish_attempt(W0, expect_assignment(W0, SUBMIT(.needs = only_on(W0))), 0, SECOND);

    FROM(W0, pause, .reason = "");
    expect_assignment(W1, SUBMIT(.needs = only_on(W1)));
    expect_assignment(W0, SUBMIT());
}
END_TEST

/* ---- Workers on which tasks keep failing ---- */

static bool is_paused(uint64_t worker)
{
    end_turn();
    mail_discard_all(&mail[CLIENT]);
    FROM(CLIENT, inspect, .request = take_id());
    const struct msg_worker_info *info;
    do {
        info = TAKE(&mail[CLIENT], worker_info);
    } while (strcmp(info->name, worker_name(worker)) != 0);
    return strcmp(info->state, "paused") == 0;
}

/* Starts a task of the function on the worker, and returns its attempt. */
static uint64_t start_on(uint64_t worker, uint64_t function)
{
    return expect_assignment(worker, SUBMIT(.function = function, .needs = only_on(worker)));
}

static void succeed_on(uint64_t worker, uint64_t function)
{
    finish_attempt(worker, start_on(worker, function), 0, SECOND);
}

static void fail_on(uint64_t worker, uint64_t function, int count)
{
    for (int i = 0; i < count; i++)
        fail_attempt(worker, start_on(worker, function));
}

/* Defines a function whose tasks are too long to be sent to a worker that is busy. */
static uint64_t define_slow_function(void)
{
    uint64_t function = define_function((struct msg_function){.name = "slow"});
    succeed_on(W1, function);
    return function;
}

enum {
    SWEEP_SIZE = 30
};

static void submit_sweep(uint64_t function)
{
    for (int i = 0; i < SWEEP_SIZE; i++)
        SUBMIT(.function = function);
}

/* Fails all that the worker is given, until it gets no more, and returns how many that is. */
static int fail_all_on(uint64_t worker)
{
    int count = 0;
    for (end_turn(); mail_count(&mail[worker], MSG_assign) > 0; end_turn(), count++)
        fail_attempt(worker, TAKE(&mail[worker], assign)->attempt);
    return count;
}

START_TEST(a_broken_worker_does_not_eat_a_sweep_before_its_first_success)
{
    uint64_t function = define_slow_function();
    uint64_t attempt = start_on(W1, function);
    submit_sweep(function);
    ck_assert_int_eq(fail_all_on(W0), 5);
    ck_assert(!is_paused(W0));

    finish_attempt(W1, attempt, 0, SECOND);
    ck_assert(is_paused(W0));
    ck_assert_int_eq(fail_all_on(W0), 0);
}
END_TEST

START_TEST(a_broken_worker_is_suspended_for_longer_each_time)
{
    uint64_t function = define_slow_function();
    submit_sweep(function);
    ck_assert_int_eq(fail_all_on(W0), 5);
    for (uint64_t suspension = 60 * SECOND; suspension < 1000 * SECOND; suspension *= 4) {
        finish_attempt(W1, TAKE(&mail[W1], assign)->attempt, 0, SECOND);
        ck_assert(is_paused(W0));
        now += suspension - 1;
        ck_assert_int_eq(fail_all_on(W0), 0);
        now++;
        ck_assert_int_eq(fail_all_on(W0), 1);
    }
}
END_TEST

START_TEST(work_is_withheld_only_for_a_time)
{
    submit_sweep(define_slow_function());
    ck_assert_int_eq(fail_all_on(W0), 5);
    ck_assert_uint_le(scheduler_deadline(scheduler), now + 60 * SECOND);
    now += 60 * SECOND;
    ck_assert_int_eq(fail_all_on(W0), 1);
    now += 60 * SECOND;
    ck_assert_int_eq(fail_all_on(W0), 0);
}
END_TEST

START_TEST(other_work_is_not_withheld)
{
    uint64_t function = define_slow_function();
    start_on(W1, function);
    fail_on(W0, function, 5);
    expect_assignment(W0, SUBMIT());
}
END_TEST

START_TEST(work_that_fails_everywhere_is_withheld_nowhere)
{
    submit_sweep(define_slow_function());
    ck_assert_int_eq(fail_all_on(W0), 5);
    for (int i = 0; i < 5; i++) {
        fail_attempt(W1, TAKE(&mail[W1], assign)->attempt);
        end_turn();
    }
    ck_assert_int_eq(fail_all_on(W0), SWEEP_SIZE - 11);
    ck_assert(!is_paused(W0) && !is_paused(W1));
}
END_TEST

START_TEST(the_success_of_other_work_proves_nothing)
{
    uint64_t typo = define_slow_function();
    uint64_t other = start_on(W1, define_slow_function());
    submit_sweep(typo);
    ck_assert_int_eq(fail_all_on(W0), SWEEP_SIZE);
    finish_attempt(W1, other, 0, SECOND);
    start_on(W1, plain_function);
    fail_on(W0, typo, 1);
    ck_assert(!is_paused(W0));
}
END_TEST

START_TEST(work_that_has_been_mended_proves_nothing)
{
    uint64_t function = define_slow_function();
    fail_on(W0, function, 10);
    succeed_on(W1, function);
    start_on(W1, function);
    fail_on(W0, function, 1);
    ck_assert(!is_paused(W0));
    expect_assignment(W0, SUBMIT(.function = function));
}
END_TEST

START_TEST(a_suspension_ends_if_the_work_begins_to_fail_on_the_witness)
{
    add_cpu_worker(W2);
    uint64_t function = define_slow_function();
    start_on(W2, define_slow_function());
    uint64_t attempt = start_on(W1, function);
    fail_on(W0, function, 5);
    finish_attempt(W1, attempt, 0, SECOND);
    ck_assert(is_paused(W0));
    fail_on(W1, function, 5);
    ck_assert(!is_paused(W0) && !is_paused(W1));
}
END_TEST

START_TEST(failures_of_different_work_add_up_if_each_succeeds_elsewhere)
{
    add_cpu_worker(W2);
    start_on(W2, plain_function);
    for (int i = 0; i < 6; i++) {
        ck_assert(!is_paused(W0));
        uint64_t function = define_slow_function();
        fail_on(W0, function, 1);
        succeed_on(W1, function);
    }
    ck_assert(is_paused(W0));
}
END_TEST

static uint64_t submit_command(uint64_t shell, const char *program, int seed)
{
    char number[16];
    snprintf(number, sizeof number, "%d", seed);
    struct bytes args = {0};
    require(ENCODE(&args, command, .argv = {(const char *[]){program, number}, 2}));
    uint64_t task = SUBMIT(.function = shell, .args = bytes_span(&args));
    bytes_free(&args);
    return task;
}

START_TEST(commands_are_the_same_work_if_they_differ_only_in_numbers)
{
    uint64_t shell = define_function((struct msg_function){.name = "sh", .language = "shell"});
    succeed_on(W1, shell);
    uint64_t attempt;
    uint64_t busy = expect_assignment_to_either(submit_command(shell, "python", 0), &attempt);
    uint64_t broken = busy == W0 ? W1 : W0;
    for (int seed = 1; seed <= SWEEP_SIZE; seed++)
        submit_command(shell, "pyhton", seed);
    ck_assert_int_eq(fail_all_on(broken), SWEEP_SIZE);
    for (int seed = 7; seed <= SWEEP_SIZE; seed++)
        submit_command(shell, "python", seed);
    ck_assert_int_eq(fail_all_on(broken), 5);
}
END_TEST

/* ---- Draining ---- */

START_TEST(a_draining_worker_does_not_pass_on_the_upload_of_a_cancelled_put)
{
    uint64_t put = take_id();
    FROM(CLIENT, put, .buffer = put, .size = MIB, .worker = "w0");

    /* One turn passes on 4,096 failures, so the put's buffer is still pending after the next. */
    for (int i = 0; i < 4096; i++) {
        uint64_t task = SUBMIT();
        FROM(CLIENT, cancel, .buffer = task);
    }
    FROM(CLIENT, cancel, .buffer = put);
    FROM(W0, fetched, .buffer = put);
    FROM(W0, drain, .request = 0);
    end_turn();

    now += SECOND;
    end_turn();
    assert_dropped(W0, put);
    assert_mail(&mail[W0], dismiss, 1);
    assert_mail(&mail[W1], drop, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler availability");
    add_tests(
        suite, "workers", start_with_two_workers, stop_scheduler,
        TESTS(a_retry_goes_to_another_worker, a_retry_stays_where_no_other_worker_will_do,
              an_input_that_cannot_be_fetched_costs_a_retry,
              a_paused_worker_gets_only_tasks_that_name_it,
              a_broken_worker_does_not_eat_a_sweep_before_its_first_success,
              a_broken_worker_is_suspended_for_longer_each_time, work_is_withheld_only_for_a_time,
              other_work_is_not_withheld, work_that_fails_everywhere_is_withheld_nowhere,
              the_success_of_other_work_proves_nothing, work_that_has_been_mended_proves_nothing,
              a_suspension_ends_if_the_work_begins_to_fail_on_the_witness,
              failures_of_different_work_add_up_if_each_succeeds_elsewhere,
              commands_are_the_same_work_if_they_differ_only_in_numbers,
              a_draining_worker_does_not_pass_on_the_upload_of_a_cancelled_put));
    return suite;
}
