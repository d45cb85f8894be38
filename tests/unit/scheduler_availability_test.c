/* Retries, workers that get no tasks for a while, and tasks that take several workers. */
#include "tests/unit/scheduler_rig.h"

#include <treadle/treadle.h>

static void fail_on(uint64_t worker, uint64_t attempt)
{
    SAY(worker, ended, .attempt = attempt, .status = TREADLE_FAILED, .message = "broken");
}

/* Returns whichever of the first two workers it has gone to. */
static uint64_t assigned_to_either(uint64_t task, uint64_t *attempt)
{
    end_turn();
    uint64_t worker = mail_count(&mail[W0], MSG_assign) > 0 ? W0 : W1;
    *attempt = assigned(worker, task);
    return worker;
}

/* ---- Retries ---- */

START_TEST(a_retry_goes_to_another_worker)
{
    uint64_t attempt;
    uint64_t task = SUBMIT(.retries = 1);
    uint64_t first = assigned_to_either(task, &attempt);
    fail_on(first, attempt);
    uint64_t second = assigned_to_either(task, &attempt);
    ck_assert_uint_ne(second, first);
    fail_on(second, attempt);
    ck_assert_str_eq(assert_failed(task, TREADLE_FAILED)->worker, name_of(second));
}
END_TEST

START_TEST(a_retry_stays_where_no_other_worker_will_do)
{
    uint64_t task = SUBMIT(.needs = only_on(W0), .retries = 1);
    fail_on(W0, assigned(W0, task));
    finish(W0, assigned(W0, task), 0, MILLISECOND);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
}
END_TEST

START_TEST(an_input_that_cannot_be_fetched_costs_a_retry)
{
    uint64_t input = make_on(W0, MIB, MILLISECOND);
    uint64_t task = SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W1), .retries = 1);
    uint64_t attempt = assigned(W1, task);
    SAY(W1, fetched, .buffer = input, .status = TREADLE_UNREACHABLE, .message = "no route");
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W1], revoke)->attempt, attempt);
    assert_mail(&mail[CLIENT], failed, 0);

    SAY(W1, ended, .attempt = attempt, .status = TREADLE_CANCELLED);
    assigned(W1, task);
    SAY(W1, fetched, .buffer = input, .status = TREADLE_UNREACHABLE, .message = "no route");
    assert_contains(assert_failed(task, TREADLE_UNREACHABLE)->message, "no route");
}
END_TEST

/* ---- Pauses and benchings ---- */

static void assert_new_tasks_go_only_to(uint64_t worker)
{
    uint64_t tasks[] = {SUBMIT(), SUBMIT()};
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        finish(worker, assigned(worker, tasks[i]), 0, 10 * SECOND);
    assert_nothing_assigned();
}

START_TEST(a_paused_worker_gets_only_what_asks_for_it)
{
    SAY(W0, pause, .reason = "another program is filling its GPU");
    assert_new_tasks_go_only_to(W1);
    finish(W0, assigned(W0, SUBMIT(.needs = only_on(W0))), 0, SECOND);

    SAY(W0, pause, .reason = "");
    assigned(W1, SUBMIT(.needs = only_on(W1)));
    assigned(W0, SUBMIT());
}
END_TEST

/* Keeps W1 busy, and fails tasks on W0 until it gets no more. Returns how many. */
static int fail_until_benched(uint64_t *waiting)
{
    int failures = 0;
    for (*waiting = *waiting ? *waiting : SUBMIT(); end_turn(), mail_count(&mail[W0], MSG_assign);
         *waiting = SUBMIT(), failures++) {
        fail_on(W0, assigned(W0, *waiting));
        assert_failed(*waiting, TREADLE_FAILED);
        ck_assert_int_lt(failures, 100);
    }
    return failures;
}

START_TEST(a_worker_on_which_everything_fails_sits_out_longer_each_time)
{
    uint64_t waiting = 0;
    assigned(W1, SUBMIT(.needs = only_on(W1)));
    ck_assert_int_eq(fail_until_benched(&waiting), 5);
    now += 60 * SECOND;
    ck_assert_int_eq(fail_until_benched(&waiting), 1);
    now += 239 * SECOND;
    ck_assert_int_eq(fail_until_benched(&waiting), 0);
    now += SECOND;
    assigned(W0, waiting);
}
END_TEST

START_TEST(tasks_that_fail_everywhere_bench_nobody)
{
    fail_on(W1, assigned(W1, SUBMIT(.needs = only_on(W1))));
    assigned(W1, SUBMIT(.needs = only_on(W1)));
    for (int i = 0; i < 20; i++)
        fail_on(W0, assigned(W0, SUBMIT()));
}
END_TEST

/* ---- Gangs ---- */

static void add_gpu(uint64_t worker, const char *host, const char *device)
{
    require(arrive(worker, PROGRAM_WORKER, name_of(worker)));
    SAY(worker, join, .is_gpu = true, .memory_limit = MEMORY_LIMIT, .address = name_of(worker),
        .host = host, .device_id = device);
}

static uint64_t submit_for_two_gpus(void)
{
    needs_draft.size = 0;
    require(
        ENCODE(&needs_draft, needs, .device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE, .gpus = 2));
    return SUBMIT(.needs = bytes_span(&needs_draft));
}

START_TEST(a_gang_needs_different_gpus_of_one_host)
{
    add_gpu(W0, "one", "GPU-a");
    add_gpu(W1, "one", "GPU-a");
    add_gpu(W2, "two", "GPU-b");
    submit_for_two_gpus();
    assert_nothing_assigned();
    assert_mail(&mail[W2], assign, 0);
}
END_TEST

START_TEST(a_gang_waits_for_its_members_and_keeps_them_idle)
{
    add_gpu(W0, "one", "GPU-a");
    add_gpu(W1, "one", "GPU-b");
    uint64_t earlier = assigned(W1, SUBMIT(.needs = only_on(W1)));
    uint64_t gang = submit_for_two_gpus();
    assert_nothing_assigned();
    uint64_t later = SUBMIT(.needs = only_on(W1));
    assert_nothing_assigned();

    finish(W1, earlier, 0, SECOND);
    uint64_t attempt = assigned(W0, gang);
    assert_mail(&mail[W1], vacate, 1);
    assert_nothing_assigned();
    finish(W0, attempt, 0, SECOND);
    assigned(W1, later);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler availability");
    add_tests(suite, "workers", start_with_two_workers, stop_scheduler,
              TESTS(a_retry_goes_to_another_worker, a_retry_stays_where_no_other_worker_will_do,
                    an_input_that_cannot_be_fetched_costs_a_retry,
                    a_paused_worker_gets_only_what_asks_for_it,
                    a_worker_on_which_everything_fails_sits_out_longer_each_time,
                    tasks_that_fail_everywhere_bench_nobody));
    add_tests(suite, "gangs", start_scheduler, stop_scheduler,
              TESTS(a_gang_needs_different_gpus_of_one_host,
                    a_gang_waits_for_its_members_and_keeps_them_idle));
    return suite;
}
