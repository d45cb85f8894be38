/* Tests that a task which brings workers down fails, and that no other task does. */
#include "tests/unit/scheduler_rig.h"

#include <treadle/treadle.h>

static void start_with_lineage(void)
{
    lineage_limit = MIB;
    start_scheduler();
}

/* The worker has room for four tasks at once. */
static void add_shared_worker(uint64_t worker)
{
    add_worker_with(worker, (struct msg_join){.default_share = WHOLE_SHARE / 4});
}

static void crash(uint64_t worker)
{
    EVENT(PEER_DISCONNECTED, .peer = worker);
    now += WORKER_GRACE;
    end_turn();
}

/* Has two workers in turn join, take `count` attempts, and crash. */
static void crash_two_with(size_t count)
{
    for (uint64_t worker = W0; worker <= W1; worker++) {
        add_shared_worker(worker);
        end_turn();
        assert_mail(&mail[worker], assign, count);
        crash(worker);
    }
    assert_mail(&mail[CLIENT], failed, 0);
}

START_TEST(a_task_fails_with_its_third_worker_whatever_its_retries)
{
    uint64_t task = SUBMIT(.retries = 5);
    crash_two_with(1);
    add_shared_worker(W2);
    expect_assignment(W2, task);
    crash(W2);
    assert_contains(assert_failed(task, TREADLE_FAILED)->message,
                    "3 were lost while running it (w0, w1, w2)");
}
END_TEST

START_TEST(tasks_that_were_beside_it_run_alone_and_survive)
{
    uint64_t first = SUBMIT();
    uint64_t killer = SUBMIT();
    uint64_t last = SUBMIT();
    crash_two_with(3);

    uint64_t worker = W2;
    add_shared_worker(worker);
    for (int i = 0; i < 3; i++) {
        end_turn();
        assert_mail(&mail[worker], assign, 1);
        const struct msg_assign *assign = TAKE(&mail[worker], assign);
        if (assign->task == killer) {
            crash(worker);
            assert_failed(killer, TREADLE_FAILED);
            add_shared_worker(++worker);
        } else {
            uint64_t task = assign->task;
            ck_assert(task == first || task == last);
            finish_attempt(worker, assign->attempt, 0, SECOND);
            ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
        }
    }
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

START_TEST(a_task_that_is_to_run_alone_waits_for_those_that_are_there)
{
    uint64_t suspect = SUBMIT();
    add_shared_worker(W0);
    add_shared_worker(W1);
    expect_assignment(W0, suspect);
    crash(W0);
    expect_assignment(W1, suspect);
    add_shared_worker(W2);
    uint64_t earlier = expect_assignment(W2, SUBMIT(.needs = only_on(W2)));
    crash(W1);
    uint64_t later = SUBMIT();
    end_turn();
    assert_mail(&mail[W2], assign, 0);

    finish_attempt(W2, earlier, 0, SECOND);
    uint64_t attempt = expect_assignment(W2, suspect);
    end_turn();
    assert_mail(&mail[W2], assign, 0);
    finish_attempt(W2, attempt, 0, SECOND);
    expect_assignment(W2, later);
}
END_TEST

START_TEST(workers_that_stop_or_are_preempted_do_not_count)
{
    uint64_t task = SUBMIT();
    for (uint64_t worker = W0; worker < W0 + 8; worker++) {
        add_shared_worker(worker);
        expect_assignment(worker, task);
        if (worker % 2) {
            EVENT(PEER_LEFT, .peer = worker);
        } else {
            FROM(worker, drain, );
            crash(worker);
        }
    }
    end_turn();
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

START_TEST(a_run_from_the_lineage_starts_afresh)
{
    uint64_t task = SUBMIT();
    crash_two_with(1);
    add_shared_worker(W2);
    finish_attempt(W2, expect_assignment(W2, task), MIB, SECOND);
    crash(W2);

    add_shared_worker(W3);
    expect_assignment(W3, task);
    crash(W3);
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

START_TEST(a_task_that_loses_its_input_each_time_is_still_found_out)
{
    uint64_t producer = SUBMIT();
    uint64_t killer = SUBMIT(.inputs = NUMBERS(producer));
    for (uint64_t worker = W0; worker <= W2; worker++) {
        add_shared_worker(worker);
        finish_attempt(worker, expect_assignment(worker, producer), MIB, SECOND);
        expect_assignment(worker, killer);
        crash(worker);
    }
    assert_failed(killer, TREADLE_FAILED);
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

START_TEST(a_command_that_waited_behind_another_is_not_suspected)
{
    uint64_t shell = define_function((struct msg_function){.name = "sh", .language = "shell"});
    add_cpu_worker(W0);
    finish_attempt(W0, expect_assignment(W0, SUBMIT(.function = shell)), 0, MICROSECOND);
    uint64_t waiter = SUBMIT(.function = shell);
    for (uint64_t worker = W0; worker <= W2; worker++) {
        uint64_t ahead = SUBMIT(.function = shell, .priority = 1);
        FROM(worker, started, .attempt = expect_assignment(worker, ahead));
        expect_assignment(worker, waiter);
        crash(worker);
        FROM(CLIENT, cancel, .buffer = ahead);
        assert_failed(ahead, TREADLE_CANCELLED);
        add_cpu_worker(worker + 1);
    }
    expect_assignment(W3, waiter);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler losses");
    add_tests(suite, "losses", start_with_lineage, stop_scheduler,
              TESTS(a_task_fails_with_its_third_worker_whatever_its_retries,
                    tasks_that_were_beside_it_run_alone_and_survive,
                    a_task_that_is_to_run_alone_waits_for_those_that_are_there,
                    workers_that_stop_or_are_preempted_do_not_count,
                    a_run_from_the_lineage_starts_afresh,
                    a_task_that_loses_its_input_each_time_is_still_found_out,
                    a_command_that_waited_behind_another_is_not_suspected));
    return suite;
}
