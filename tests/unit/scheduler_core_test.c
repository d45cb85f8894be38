/* Tests how the scheduler's core treats attempts, peers that leave, and invalid messages. */
#include "proto/messages/ids.h"
#include "tests/unit/scheduler_rig.h"

/* Above these bits, an attempt's id has the incarnation, which without a journal is the epoch. */
enum {
    ATTEMPT_BITS = 48
};

/* ---- Attempts ---- */

START_TEST(a_revoked_attempts_late_result_is_dropped)
{
    uint64_t task = SUBMIT(.needs = only_on(W0));
    uint64_t attempt = expect_assignment(W0, task);
    FROM(CLIENT, cancel, .buffer = task);
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, attempt);
    assert_failed(task, TREADLE_CANCELLED);

    finish_attempt(W0, attempt, MIB, 1);
    assert_dropped(W0, task);
    FROM(CLIENT, locate, .buffer = task);
    uint64_t dependent = SUBMIT(.inputs = NUMBERS(task));
    ck_assert_uint_eq(assert_failed(dependent, TREADLE_CANCELLED)->task, task);
    assert_nothing_assigned();
    assert_mail(&mail[CLIENT], ready, 0);
    FROM(CLIENT, release, .buffers = NUMBERS(task, dependent));
    assert_nothing_is_left();
}
END_TEST

START_TEST(a_failure_revokes_a_consumer_that_was_assigned_ahead)
{
    uint64_t producer = SUBMIT(.needs = only_on(W0));
    uint64_t consumer = SUBMIT(.inputs = NUMBERS(producer));
    uint64_t first = expect_assignment(W0, producer);
    uint64_t second = expect_assignment(W0, consumer);
    FROM(W0, ended, .attempt = first, .status = TREADLE_DEVICE, .message = "boom");
    end_turn();
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, second);

    assert_failed(producer, TREADLE_DEVICE);
    const struct msg_failed *failed = assert_failed(consumer, TREADLE_DEVICE);
    ck_assert_uint_eq(failed->task, producer);
    ck_assert_str_eq(failed->worker, "w0");
    ck_assert_str_eq(failed->message, "boom");
}
END_TEST

START_TEST(each_attempt_has_a_new_id_with_the_epoch)
{
    uint64_t task = SUBMIT();
    uint64_t first = expect_assignment(W0, task);
    FROM(W0, output, .attempt = first, .size = MIB);
    EVENT(PEER_LEFT, .peer = W0);
    uint64_t second = expect_assignment(W1, task);
    ck_assert_uint_ne(first, second);
    ck_assert_uint_eq(first >> ATTEMPT_BITS, EPOCH);
    ck_assert_uint_eq(second >> ATTEMPT_BITS, EPOCH);

    ck_assert(!DELIVER(W0, ended, .attempt = first));
    ck_assert_int_eq(err.status, TREADLE_LOST);
    FROM(W1, ended, .attempt = second);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->size, 0);
}
END_TEST

/* ---- Peers that disconnect or leave ---- */

START_TEST(a_worker_keeps_its_work_for_its_grace_period)
{
    uint64_t data = make_buffer_on(W0, MIB, 1);
    uint64_t task = SUBMIT();
    expect_assignment(W0, task);
    EVENT(PEER_DISCONNECTED, .peer = W0);
    EVENT(PEER_RECONNECTED, .peer = W0);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);

    now += 2 * WORKER_GRACE;
    EVENT(PEER_DISCONNECTED, .peer = W0);
    now += WORKER_GRACE - 1;
    EVENT(PEER_DISCONNECTED, .peer = W0); /* this does not start the period again */
    ck_assert_uint_eq(scheduler_deadline(scheduler), now + 1);
    assert_nothing_assigned();
    ck_assert(!has_session_ended[W0]);
    assert_mail(&mail[CLIENT], failed, 0);

    now++;
    expect_assignment(W1, task);
    ck_assert(has_session_ended[W0]);
    ck_assert_ptr_null(scheduler_worker_address(scheduler, W0));
    assert_failed(data, TREADLE_LOST);
}
END_TEST

START_TEST(a_disconnected_worker_gets_nothing_and_is_replaced_when_it_restarts)
{
    EVENT(PEER_DISCONNECTED, .peer = W0);
    expect_assignment(W1, SUBMIT());
    uint64_t waiting = SUBMIT();
    assert_nothing_assigned();

    ck_assert(deliver_arrival(W2, PROGRAM_WORKER, "w0"));
    FROM(W2, join, .address = "again");
    ck_assert(has_session_ended[W0]);
    expect_assignment(W2, waiting);
}
END_TEST

START_TEST(a_clients_work_is_freed_after_its_grace_period)
{
    uint64_t data = make_buffer_on(W0, MIB, 1);
    uint64_t task = SUBMIT(.needs = only_on(W1));
    uint64_t attempt = expect_assignment(W1, task);
    EVENT(PEER_DISCONNECTED, .peer = CLIENT);
    ck_assert_uint_eq(scheduler_deadline(scheduler), now + CLIENT_GRACE);
    now += CLIENT_GRACE - 1;
    end_turn();
    assert_mail(&mail[W0], drop, 0);
    assert_mail(&mail[W1], revoke, 0);

    now++;
    end_turn();
    ck_assert(has_session_ended[CLIENT]);
    assert_dropped(W0, data);
    ck_assert_uint_eq(TAKE(&mail[W1], revoke)->attempt, attempt);
    ck_assert_uint_eq(TAKE(&mail[W1], forget_function)->id, plain_function);
    finish_attempt(W1, attempt, MIB, 1);
    assert_dropped(W1, task);
}
END_TEST

START_TEST(a_worker_gets_shared_code_once_and_forgets_only_the_functions_that_it_has)
{
    uint64_t other_function = define_function((struct msg_function){.name = "g"});
    make_buffer_on(W1, MIB, 1);
    expect_assignment(W1, SUBMIT(.function = other_function, .needs = only_on(W1)));
    assert_mail(&mail[W1], function, 2);
    assert_mail(&mail[W1], code, 1);

    EVENT(PEER_LEFT, .peer = CLIENT);
    end_turn();
    assert_mail(&mail[W0], forget_function, 0);
    assert_mail(&mail[W1], forget_function, 2);
}
END_TEST

START_TEST(a_fetched_replica_outlives_the_original)
{
    uint64_t data = make_buffer_on(W0, MIB, 1);
    expect_assignment(W1, SUBMIT(.inputs = NUMBERS(data), .needs = only_on(W1)));
    FROM(W1, fetched, .buffer = data);
    EVENT(PEER_LEFT, .peer = W0);
    assert_mail(&mail[CLIENT], failed, 0);
    FROM(CLIENT, locate, .buffer = data);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->holder, W1);
}
END_TEST

START_TEST(a_lost_replica_is_dropped_in_case_its_worker_is_fetching_it_again)
{
    uint64_t data = make_buffer_on(W0, MIB, 1);
    uint64_t reader = SUBMIT(.inputs = NUMBERS(data), .needs = only_on(W1));
    uint64_t attempt = expect_assignment(W1, reader);
    FROM(W1, fetched, .buffer = data);
    finish_attempt(W1, attempt, MIB, 1);
    FROM(W1, replica_lost, .buffer = data, .message = "its checksum is wrong");
    assert_dropped(W1, data);
}
END_TEST

/* ---- Invalid messages ---- */

/* Delivers a message as DELIVER() does. The core must refuse it, with `why` in the error. */
#define assert_refused(why, ...)                          \
    do {                                                  \
        ck_assert_msg(!DELIVER(__VA_ARGS__), "accepted"); \
        assert_contains(err.message, why);                \
    } while (false)

static char zeros[ARGS_LIMIT + 1];

START_TEST(a_clients_invalid_messages_change_nothing)
{
    uint64_t released = make_buffer_on(W0, MIB, 1);
    FROM(CLIENT, release, .buffers = NUMBERS(released));
    uint64_t id = last_id + 1;
    uint64_t foreign = id_for(CLIENT + 1, 0); /* the first id of another client */

    assert_refused("not the client's", CLIENT, submit, .task = released, .function = plain_function,
                   .output_count = 1);
    assert_refused("not the client's", CLIENT, submit, .task = foreign, .function = plain_function,
                   .output_count = 1);
    assert_refused("not the client's", CLIENT, submit, .task = foreign - 1,
                   .function = plain_function, .output_count = 2);
    assert_refused("not the client's", CLIENT, put, .buffer = released);
    assert_refused("not the client's", CLIENT, function, .id = plain_function);
    assert_refused("limit", CLIENT, submit, .task = id, .function = plain_function,
                   .output_count = 0);
    assert_refused("limit", CLIENT, submit, .task = id, .function = plain_function,
                   .output_count = OUTPUT_LIMIT + 1);
    assert_refused("limit", CLIENT, submit, .task = id, .function = plain_function,
                   .inputs = NO_NUMBERS, .output_count = 1, .args = {zeros, ARGS_LIMIT + 1});
    assert_refused("not been defined", CLIENT, submit, .task = id, .function = released,
                   .output_count = 1);
    assert_refused("input is not", CLIENT, submit, .task = id, .function = plain_function,
                   .inputs = NUMBERS(released), .output_count = 1);
    assert_refused("input is not", CLIENT, submit, .task = id, .function = plain_function,
                   .inputs = NUMBERS(id), .output_count = 1);
    assert_refused("wrong size", CLIENT, put, .buffer = id, .size = 2, .value = {zeros, 1});
    assert_refused("wrong size", CLIENT, put, .buffer = id, .size = INLINE_LIMIT + 1,
                   .value = {zeros, INLINE_LIMIT + 1});
    assert_refused("wrong size", CLIENT, put, .buffer = id, .layout = {zeros, LAYOUT_LIMIT + 1});
    assert_refused("has not been sent", CLIENT, function, .id = id, .hash = {zeros, 32});
    assert_refused("its hash", CLIENT, code, .hash = {zeros, 32}, .size = 1, .piece = {zeros, 1});
    assert_refused("limit", CLIENT, submit, .task = id + 1, .function = plain_function,
                   .output_count = 1, .memory = ALLOCATION_LIMIT + 1);
    assert_refused("can be explained", CLIENT, explain, .request = id + 1, .buffer = released);
    assert_refused("can be named", CLIENT, publish, .request = id + 1, .buffer = released,
                   .name = "name");
    assert_refused("unexpected 'join'", CLIENT, join, );
    assert_refused("unexpected 'assign'", CLIENT, assign, );

    static uint64_t inputs[INPUT_LIMIT + 1];
    assert_refused("limit", CLIENT, submit, .task = id + 1, .function = plain_function,
                   .inputs = {inputs, COUNT_OF(inputs)}, .output_count = 1);
    assert_nothing_is_left();
}
END_TEST

START_TEST(a_client_cannot_touch_anothers_work)
{
    const uint64_t other = W2;
    const uint64_t other_function = id_for(other, 1), other_task = id_for(other, 2);
    ck_assert(deliver_arrival(other, PROGRAM_CLIENT, "other"));
    struct code_hash hash = code_hash_of(PLUGIN_CODE);
    FROM(other, function, .id = other_function, .hash = code_hash_span(&hash));

    uint64_t task = SUBMIT();
    assert_refused("not been defined", other, submit, .task = other_task,
                   .function = plain_function, .output_count = 1);
    assert_refused("input is not", other, submit, .task = other_task, .function = other_function,
                   .inputs = NUMBERS(task), .output_count = 1);
    FROM(other, cancel, .buffer = task);
    FROM(other, release, .buffers = NUMBERS(task));
    finish_attempt(W0, expect_assignment(W0, task), MIB, 1);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
}
END_TEST

START_TEST(a_workers_invalid_messages_change_nothing)
{
    uint64_t producer = SUBMIT(.needs = only_on(W0));
    uint64_t consumer = SUBMIT(.inputs = NUMBERS(producer));
    uint64_t first = expect_assignment(W0, producer);
    uint64_t second = expect_assignment(W0, consumer);

    assert_refused("not this worker's", W1, output, .attempt = first);
    assert_refused("not this worker's", W1, ended, .attempt = first);
    assert_refused("not this worker's", W0, ended,
                   .attempt = first - ((uint64_t)1 << ATTEMPT_BITS));
    assert_refused("no output 1", W0, output, .attempt = first, .index = 1);
    assert_refused("wrong size", W0, output, .attempt = first, .size = 2, .value = {zeros, 1});
    assert_refused("before its inputs", W0, ended, .attempt = second);
    assert_refused("no attempt was recalled", W0, recalled, .attempts = NUMBERS(second));
    assert_refused("unexpected 'submit'", W0, submit, );
    assert_refused("named 'w0' already", W0, join, );
    ck_assert(deliver_arrival(W2, PROGRAM_WORKER, "w1"));
    assert_refused("named 'w1' already", W2, join, );
    ck_assert(!deliver_arrival(W3, PROGRAM_SCHEDULER, "s"));
    ck_assert(bytes_append(&pending_messages, "\x92", 1)); /* a message that is cut short */
    ck_assert(!deliver_pending(W0));

    finish_attempt(W0, first, MIB, 1);
    finish_attempt(W0, second, MIB, 1);
    assert_refused("not this worker's", W0, ended, .attempt = second);
    assert_mail(&mail[CLIENT], ready, 2);
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_core");
    add_tests(suite, "scheduler_core", start_with_two_workers, stop_scheduler,
              TESTS(a_revoked_attempts_late_result_is_dropped,
                    a_failure_revokes_a_consumer_that_was_assigned_ahead,
                    each_attempt_has_a_new_id_with_the_epoch,
                    a_worker_keeps_its_work_for_its_grace_period,
                    a_disconnected_worker_gets_nothing_and_is_replaced_when_it_restarts,
                    a_clients_work_is_freed_after_its_grace_period,
                    a_worker_gets_shared_code_once_and_forgets_only_the_functions_that_it_has,
                    a_fetched_replica_outlives_the_original,
                    a_lost_replica_is_dropped_in_case_its_worker_is_fetching_it_again,
                    a_clients_invalid_messages_change_nothing, a_client_cannot_touch_anothers_work,
                    a_workers_invalid_messages_change_nothing));
    return suite;
}
