/* Tests how the worker's core launches tasks, takes them back, and survives executors' deaths. */
#include "tests/unit/worker_scenario.h"

/* ---- Launches ---- */

START_TEST(a_launch_waits_for_inputs_from_elsewhere)
{
    assign(A, NUMBERS(DATA));
    struct pin *pin = announce(DATA, MIB);
    ck_assert(pin && last_fetch.id == PEER && last_fetch.buffer == DATA);
    uint64_t slab = pin->slab;
    assert_mail(&work, run, 0);
    complete_fetch(pin);
    const struct msg_operand *operand = TAKE(&work, operand);
    ck_assert(operand->slab == slab && operand->size == MIB && !operand->producer);
    assert_issued(A);
}
END_TEST

START_TEST(a_failed_producers_consumers_are_skipped)
{
    assign(A, NO_NUMBERS);
    assign(B, NUMBERS(A));
    assign(C, NUMBERS(B));
    ck_assert_uint_eq(TAKE(&work, operand)->producer, 1);
    ck_assert_uint_eq(TAKE(&work, operand)->producer, 2);
    assert_mail(&work, run, 3);

    FROM_EXECUTOR(finished, .outcome = OUTCOME_FAILED, .status = TREADLE_INVALID,
                  .message = "boom");
    FROM_EXECUTOR(finished, .outcome = OUTCOME_SKIPPED);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_SKIPPED);
    ck_assert_str_eq(assert_ended(A, TREADLE_INVALID), "boom");
    assert_mail(&to_scheduler, ended, 0);
    assert_mail(&work, run, 3);

    FROM_SCHEDULER(revoke, .attempt = B);
    FROM_SCHEDULER(revoke, .attempt = C);
    assert_ended(B, TREADLE_CANCELLED);
    assert_ended(C, TREADLE_CANCELLED);
}
END_TEST

START_TEST(a_revoked_launch_is_taken_back_unless_it_was_claimed)
{
    assign(A, NO_NUMBERS);
    assign(B, NO_NUMBERS);
    start_launch(1);
    request_lease(1, MIB);
    FROM_SCHEDULER(revoke, .attempt = A);
    FROM_SCHEDULER(revoke, .attempt = B);
    assert_ended(B, TREADLE_CANCELLED);
    ck_assert(!claim_launch(&claims, 2, BY_EXECUTOR));
    assert_mail(&to_scheduler, ended, 0);

    FROM_EXECUTOR(allocated, .launch = 1, .size = MIB);
    finish_with_block(1, MIB);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_SKIPPED);
    assert_ended(A, TREADLE_CANCELLED);
    assert_mail(&to_scheduler, ended, 0);
    assert_mail(&to_scheduler, output, 0);
    ck_assert_uint_eq(usage.buffer_bytes, 0);
    pass_time(10 * SECOND);
    ck_assert(!was_killed);
}
END_TEST

START_TEST(launches_stay_within_their_window)
{
    for (uint64_t task = 1; task <= LAUNCH_WINDOW + 2; task++)
        assign(task, NO_NUMBERS);
    assert_mail(&work, run, LAUNCH_WINDOW);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    assert_ended(1, TREADLE_OK);
    assert_mail(&work, run, LAUNCH_WINDOW + 1);
}
END_TEST

START_TEST(an_input_that_a_peer_is_reading_is_not_donated)
{
    complete_fetch(announce(DATA, MIB));
    struct pin *pin = worker_serve(core, &(struct msg_fetch){.buffer = DATA, .size = MIB}, &err);
    FROM_SCHEDULER(assign, .attempt = A, .task = A, .function = FUNCTION, .inputs = NUMBERS(DATA),
                   .output_count = 1, .last_uses = NUMBERS(0));
    ck_assert(!TAKE(&work, operand)->is_last_use);
    FROM_SCHEDULER(revoke, .attempt = A);
    end_transfer(pin, NULL);
    release_pin(pin);
    FROM_SCHEDULER(assign, .attempt = B, .task = B, .function = FUNCTION, .inputs = NUMBERS(DATA),
                   .output_count = 1, .last_uses = NUMBERS(0));
    ck_assert(TAKE(&work, operand)->is_last_use);
}
END_TEST

START_TEST(a_buffer_donated_to_its_last_reader_is_not_served)
{
    const struct msg_fetch request = {.buffer = DATA, .size = MIB};
    complete_fetch(announce(DATA, MIB));
    FROM_SCHEDULER(assign, .attempt = A, .task = A, .function = FUNCTION, .inputs = NUMBERS(DATA),
                   .output_count = 1, .last_uses = NUMBERS(0));
    ck_assert(TAKE(&work, operand)->is_last_use);
    ck_assert_ptr_null(worker_serve(core, &request, &err));
    ck_assert_int_eq(err.status, TREADLE_UNREACHABLE);

    FROM_SCHEDULER(revoke, .attempt = A); /* before it could overwrite anything */
    ck_assert_uint_eq(extent_of(DATA).size, MIB);
}
END_TEST

START_TEST(a_recall_gives_back_only_what_has_not_started)
{
    assign_three_and_start(1);
    FROM_SCHEDULER(recall, .attempts = NUMBERS(C, B, A));
    assert_numbers(TAKE(&to_scheduler, recalled)->attempts, NUMBERS(C, B));
    ck_assert(!claim_launch(&claims, 2, BY_EXECUTOR) && !claim_launch(&claims, 3, BY_EXECUTOR));
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_SKIPPED);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_SKIPPED);
    assert_ended(A, TREADLE_OK);
    assert_mail(&to_scheduler, ended, 0);
}
END_TEST

START_TEST(a_task_is_recalled_only_with_its_consumers)
{
    assign(A, NO_NUMBERS);
    assign(B, NUMBERS(A));
    FROM_SCHEDULER(recall, .attempts = NUMBERS(A));
    assert_numbers(TAKE(&to_scheduler, recalled)->attempts, NO_NUMBERS);
    FROM_SCHEDULER(recall, .attempts = NUMBERS(B, A));
    assert_numbers(TAKE(&to_scheduler, recalled)->attempts, NUMBERS(B, A));
}
END_TEST

/* ---- Executors that die ---- */

/* An executor that is stuck in a function cannot report the launches before it. */
START_TEST(a_revoked_function_is_killed_behind_an_unreported_launch)
{
    assign_three_and_start(2);
    FROM_SCHEDULER(revoke, .attempt = B);
    pass_time(SECOND);
    ck_assert(!was_killed);

    claims.executing = 2;
    for (int turn = 0; turn < 2 && !was_killed; turn++) {
        ck_assert_uint_le(worker_deadline(core), now + SECOND);
        pass_time(worker_deadline(core) - now);
    }
    ck_assert(was_killed);
    reap_executor();
    assert_ended(B, TREADLE_CANCELLED);
    assert_issued(A);
    assert_issued(C);
}
END_TEST

START_TEST(the_only_task_started_is_blamed_for_a_crash)
{
    assign_three_and_start(1);
    FROM_EXECUTOR(executor_failed, .status = TREADLE_DEVICE, .message = "illegal access");
    reap_executor();
    ck_assert_str_eq(assert_ended(A, TREADLE_DEVICE), "illegal access");
    assert_mail(&to_scheduler, ended, 0);
    assert_issued(B);
    assert_issued(C);
}
END_TEST

START_TEST(several_tasks_started_each_run_again_alone)
{
    assign_three_and_start(2);
    reap_executor();
    assert_mail(&to_scheduler, ended, 0);
    assert_issued(A);
    assert_mail(&work, run, 0);
    start_launch(1);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    assert_ended(A, TREADLE_OK);

    assert_issued(B);
    assert_mail(&work, run, 0);
    start_launch(2);
    reap_executor();
    ck_assert_str_eq(assert_ended(B, TREADLE_FAILED), "it died");
    assert_mail(&to_scheduler, ended, 0);
    assert_issued(C);
}
END_TEST

START_TEST(a_task_that_has_overwritten_an_input_does_not_run_again)
{
    assign_three_and_start(2);
    FROM_EXECUTOR(overwriting, .launch = 1);
    reap_executor();
    assert_ended(A, TREADLE_LOST);
    assert_issued(B);
}
END_TEST

START_TEST(an_executor_that_cannot_start_costs_one_task_each_time)
{
    assign_three_and_start(0);
    for (uint64_t task = A; task <= C; task += A) {
        reap_executor();
        assert_ended(task, TREADLE_FAILED);
        assert_mail(&to_scheduler, ended, 0);
    }
    ck_assert_uint_eq(executor, 0);
}
END_TEST

START_TEST(a_killed_executors_blocks_wait_until_it_is_reaped)
{
    assign_three_and_start(2);
    request_lease(1, 40 * MIB);
    FROM_EXECUTOR(allocated, .launch = 1, .size = 20 * MIB);
    FROM_SCHEDULER(revoke, .attempt = A);
    ck_assert(!was_killed);
    ck_assert_uint_le(worker_deadline(core), now + SECOND);
    pass_time(SECOND);
    ck_assert(was_killed);

    /* This buffer fits only once A's allocation or the rest of the lease has been freed. */
    ck_assert_ptr_null(announce(DATA, 30 * MIB));
    pass_time(2 * IDLE_TIMEOUT);
    ck_assert(!last_fetch.pin && !slab_to_destroy);
    assert_mail(&to_scheduler, ended, 0);

    reap_executor();
    assert_ended(A, TREADLE_CANCELLED);
    ck_assert(last_fetch.pin && last_fetch.pin->offset == 0);
    complete_fetch(last_fetch.pin);
    assert_issued(B); /* B is not blamed, and need not run alone */
    assert_issued(C);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_launches");
    add_tests(
        suite, "worker_launches", start_worker, stop_worker,
        TESTS(a_launch_waits_for_inputs_from_elsewhere, a_failed_producers_consumers_are_skipped,
              a_revoked_launch_is_taken_back_unless_it_was_claimed,
              launches_stay_within_their_window, an_input_that_a_peer_is_reading_is_not_donated,
              a_buffer_donated_to_its_last_reader_is_not_served,
              a_recall_gives_back_only_what_has_not_started,
              a_task_is_recalled_only_with_its_consumers,
              a_revoked_function_is_killed_behind_an_unreported_launch,
              the_only_task_started_is_blamed_for_a_crash,
              several_tasks_started_each_run_again_alone,
              a_task_that_has_overwritten_an_input_does_not_run_again,
              an_executor_that_cannot_start_costs_one_task_each_time,
              a_killed_executors_blocks_wait_until_it_is_reaped));
    return suite;
}
