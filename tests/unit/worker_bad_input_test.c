/* Tests that invalid messages get an error from the worker's core, and do its records no harm. */
#include "tests/unit/worker_scenario.h"

/* Delivers a message, as DELIVER() does, and asserts a protocol error that contains `why`. */
#define assert_refused(why, ...)                          \
    do {                                                  \
        ck_assert_msg(!DELIVER(__VA_ARGS__), "accepted"); \
        ck_assert_int_eq(err.status, TREADLE_PROTOCOL);   \
        assert_contains(err.message, why);                \
    } while (false)

static const char zeros[LAYOUT_LIMIT + 1];

START_TEST(invalid_assignments_are_errors)
{
    assign(A, NO_NUMBERS);
    assert_refused("no sense", SCHEDULER_SENT, assign, .attempt = A, .task = B,
                   .function = FUNCTION);
    assert_refused("no sense", SCHEDULER_SENT, assign, .attempt = B, .task = A,
                   .function = FUNCTION, .output_count = 1);
    assert_refused("no sense", SCHEDULER_SENT, assign, .attempt = B, .task = B,
                   .function = FUNCTION + 1);
    assert_refused("no sense", SCHEDULER_SENT, assign, .attempt = B, .task = B,
                   .function = FUNCTION, .last_uses = NUMBERS(0));
    assert_refused("defined twice", SCHEDULER_SENT, function, .id = FUNCTION);
    assert_mail(&work, run, 1);
}
END_TEST

START_TEST(invalid_reports_are_errors)
{
    assign(A, NO_NUMBERS);
    start_launch(1);
    assert_refused("no launch 0", EXECUTOR_SENT, need_lease, .size = 1);
    assert_refused("no launch 2", EXECUTOR_SENT, overwriting, .launch = 2);
    assert_refused("no launch", EXECUTOR_SENT, allocated, .launch = 1 + LAUNCH_WINDOW, .size = 1);
    assert_refused("asks for 0", EXECUTOR_SENT, need_lease, .launch = 1);
    assert_refused("asks for", EXECUTOR_SENT, need_lease, .launch = 1, .size = UINT64_MAX);
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, .launch = 1, .size = 1);
    uint64_t leased = request_lease(1, 1).size;
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, .launch = 1, .size = 0);
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, .launch = 1, .size = leased + 1);
    assert_refused("limit", EXECUTOR_SENT, result, .value = {zeros, INLINE_LIMIT + 1});
    assert_refused("limit", EXECUTOR_SENT, result, .layout = {zeros, LAYOUT_LIMIT + 1});
    assert_refused("unexpected 'drop'", EXECUTOR_SENT, drop, );
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    assert_refused("more than it was given", EXECUTOR_SENT, finished, );
}
END_TEST

START_TEST(an_invalid_result_fails_its_task_and_takes_no_input)
{
    complete_fetch(announce(DATA, MIB));
    const struct msg_result results[] = {
        {.index = 1, .size = 1, .block = 1},
        {.size = 1},
        {.size = 1, .block = 2},
        {.size = 257, .block = 1},
        {.size = 2, .block = 1, .value = {zeros, 1}},
        {.size = 1, .input = 1}, /* an input that was not donated */
        {.size = 1, .input = 2},
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assign(A + i, NUMBERS(DATA));
        start_launch(1);
        request_lease(1, 256);
        FROM_EXECUTOR(allocated, .launch = 1, .size = 256);
        ck_assert(message_encode(&pending_messages, MSG_result, &results[i]));
        assert_refused("makes no sense", EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE);
        reap_executor();
        assert_ended(A + i, TREADLE_FAILED);
        ck_assert_uint_eq(usage.buffer_bytes, MIB);
    }
    complete_fetch(announce(OTHER_DATA, MEMORY_LIMIT - MIB));
}
END_TEST

/* If the worker passed such a report on, the scheduler would expel it, with all its data. */
START_TEST(success_without_an_input_is_an_error)
{
    starve_first_task();
    ck_assert(!DELIVER(EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE));
    assert_mail(&to_scheduler, ended, 0);
}
END_TEST

START_TEST(a_refused_report_leaves_no_output_behind)
{
    assign_three_and_start(2);
    FROM_EXECUTOR(result, .size = 1, .value = {zeros, 1});
    FROM_EXECUTOR(result, .index = 9);
    assert_refused("makes no sense", EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE);
    reap_executor();
    assert_issued(A);
    start_launch(1);
    FROM_EXECUTOR(result, .size = 1, .value = {zeros, 1});
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    assert_ended(A, TREADLE_OK);
}
END_TEST

static void offer(uint64_t buffer, uint64_t size)
{
    last_fetch.pin = NULL;
    EVENT(CLIENT_OFFERED, .id = PEER, .offer = &(struct msg_offer){.buffer = buffer, .size = size});
    end_turn();
}

START_TEST(an_offer_of_an_absurd_size_is_ignored)
{
    assign(A, NUMBERS(DATA));
    offer(DATA, UINT64_MAX);
    ck_assert_ptr_null(last_fetch.pin);
    offer(DATA, MIB);
    complete_fetch(last_fetch.pin);
    assert_issued(A);
}
END_TEST

START_TEST(an_offer_of_a_running_tasks_output_is_ignored)
{
    assign(A, NO_NUMBERS);
    offer(A, MIB);
    ck_assert_ptr_null(last_fetch.pin);
    FROM_EXECUTOR(result, .size = 1, .value = {zeros, 1});
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    assert_ended(A, TREADLE_OK);
}
END_TEST

/* Delivers a random report, which may or may not be valid. Returns false if it was refused. */
static bool report_at_random(uint64_t *seed, uint64_t launch)
{
    const uint64_t sizes[] = {0, 1, 1, 300, 300, MIB, 40 * MIB, 2 * MEMORY_LIMIT};
    uint64_t size = sizes[random_below(seed, COUNT_OF(sizes))];
    uint64_t small = random_below(seed, 5); /* from which numbers near the valid ones are made */
    switch (random_below(seed, 12)) {
    case 0:
        return DELIVER(EXECUTOR_SENT, end_lease, );
    case 1:
        return DELIVER(EXECUTOR_SENT, overwriting, .launch = launch + small / 4);
    case 2:
        return DELIVER(EXECUTOR_SENT, allocated, .launch = launch, .size = size);
    case 3:
    case 4:
        return DELIVER(EXECUTOR_SENT, result, .index = small / 4, .size = size, .block = small % 2,
                       .input = small / 2);
    case 5:
    case 6:
    case 7:
        return DELIVER(EXECUTOR_SENT, need_lease, .launch = launch, .size = size) &&
               DELIVER(EXECUTOR_SENT, allocated, .launch = launch, .size = size);
    default:
        return DELIVER(EXECUTOR_SENT, finished, .outcome = random_below(seed, 2) * small);
    }
}

/*
 * Runs short chains of tasks on executors that report at random. Like the real driver, it ends an
 * executor at its first error. Afterwards every task must have ended once, and no memory be left.
 */
static void run_corrupt_executors(uint64_t seed)
{
    const uint64_t task_count = 12;
    assign(1, NO_NUMBERS);
    for (uint64_t task = 2; task <= task_count; task++) {
        size_t input_count = task % 3 == 0 ? 0 : 1; /* every third task starts a new chain */
        struct numbers inputs = {&(uint64_t){task - 1}, input_count};
        FROM_SCHEDULER(assign, .attempt = task, .task = task, .function = FUNCTION,
                       .inputs = inputs, .output_count = 1,
                       .last_uses = {&(uint64_t){0}, input_count});
    }
    for (int i = 0; i < 60 && executor; i++) {
        uint64_t launch = 1 + random_below(&seed, 3);
        claim_launch(&claims, launch, BY_EXECUTOR);
        if (!report_at_random(&seed, launch))
            reap_executor();
    }

    for (uint64_t task = 1; task <= task_count; task++)
        FROM_SCHEDULER(revoke, .attempt = task);
    if (executor)
        reap_executor();
    require(mail_count(&to_scheduler, MSG_ended) == task_count);
    for (uint64_t task = 1; task <= task_count; task++)
        FROM_SCHEDULER(drop, .buffers = NUMBERS(task));
    pass_time(IDLE_TIMEOUT);
    if (slab_to_destroy)
        destroy_slab();
    require(usage.pool_bytes == 0 && usage.buffer_bytes == 0);
}

START_TEST(random_reports_leak_nothing)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        run_corrupt_executors(seed);
        stop_worker();
        start_worker();
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_bad_input");
    add_tests(suite, "worker_bad_input", start_worker, stop_worker,
              TESTS(invalid_assignments_are_errors, invalid_reports_are_errors,
                    an_invalid_result_fails_its_task_and_takes_no_input,
                    success_without_an_input_is_an_error, a_refused_report_leaves_no_output_behind,
                    an_offer_of_an_absurd_size_is_ignored,
                    an_offer_of_a_running_tasks_output_is_ignored, random_reports_leak_nothing));
    return suite;
}
