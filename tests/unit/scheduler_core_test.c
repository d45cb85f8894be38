/* The scheduler's core, one scenario at a time. */
#include "tests/unit/scheduler_rig.h"

static void start_with_two_workers(void)
{
    start_scheduler();
    add_worker(W0, false);
    add_worker(W1, false);
}

/* The next assignment to `worker` must be of `task`. Returns the attempt. */
static uint64_t assigned(uint64_t worker, uint64_t task)
{
    end_turn();
    const struct msg_assign *assign = TAKE(&mail[worker], assign);
    ck_assert_uint_eq(assign->task, task);
    return assign->attempt;
}

static void assert_nothing_assigned(void)
{
    end_turn();
    assert_mail(&mail[W0], assign, 0);
    assert_mail(&mail[W1], assign, 0);
}

static void finish(uint64_t worker, uint64_t attempt, uint64_t size, uint64_t duration)
{
    SAY(worker, output, attempt, .size = size);
    SAY(worker, ended, attempt, .duration = duration);
}

/* The scheduler takes `duration` to be usual for `function` from then on. */
static uint64_t make_on(uint64_t worker, uint64_t size, uint64_t duration)
{
    uint64_t task = SUBMIT(.worker = name_of(worker));
    finish(worker, assigned(worker, task), size, duration);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
    return task;
}

static const struct msg_failed *assert_failed(uint64_t buffer, treadle_status status)
{
    const struct msg_failed *failed = TAKE(&mail[CLIENT], failed);
    ck_assert_uint_eq(failed->buffer, buffer);
    ck_assert_uint_eq(failed->status, status);
    return failed;
}

static void assert_dropped(uint64_t worker, uint64_t buffer)
{
    struct numbers dropped = TAKE(&mail[worker], drop)->buffers;
    ck_assert_uint_eq(dropped.count, 1);
    ck_assert_uint_eq(dropped.items[0], buffer);
}

/* ---- Placement ---- */

START_TEST(a_chain_runs_ahead_on_one_worker)
{
    uint64_t chain[20] = {make_on(W0, MIB, MICROSECOND)};
    for (size_t i = 1; i < COUNT_OF(chain); i++) {
        chain[i] = SUBMIT(.inputs = NUMBERS(chain[i - 1]));
        if (i > 1)
            SAY(CLIENT, release, NUMBERS(chain[i - 1]));
    }
    end_turn();
    for (size_t i = 1; i < COUNT_OF(chain); i++) {
        const struct msg_assign *assign = TAKE(&mail[W0], assign);
        ck_assert_uint_eq(assign->task, chain[i]);
        ck_assert_uint_eq(assign->last_uses.count, i > 1);
    }
    assert_mail(&mail[W0], ready, 0);
    assert_mail(&mail[W0], code, 1);
    assert_mail(&mail[W0], function, 1);
    assert_mail(&mail[W1], assign, 0);
}
END_TEST

START_TEST(a_chain_runs_ahead_once_its_put_has_arrived)
{
    make_on(W0, 0, MICROSECOND);
    uint64_t weights = ++last_id;
    SAY(CLIENT, put, weights, MIB, .worker = "w0");
    uint64_t first = SUBMIT(.inputs = NUMBERS(weights));
    uint64_t second = SUBMIT(.inputs = NUMBERS(weights, first));
    assert_nothing_assigned();
    SAY(W0, fetched, .buffer = weights);
    assigned(W0, first);
    assigned(W0, second);
}
END_TEST

START_TEST(the_holder_of_most_input_is_preferred)
{
    uint64_t small = make_on(W0, MIB, MICROSECOND);
    uint64_t large = make_on(W1, 2 * MIB, MICROSECOND);
    assigned(W1, SUBMIT(.inputs = NUMBERS(small, large)));

    const struct msg_ready *ready = TAKE(&mail[W1], ready);
    ck_assert(ready->buffer == small && ready->size == MIB && ready->holder == W0);
    ck_assert_str_eq(ready->address, "w0");
    assert_mail(&mail[W1], ready, 0);
}
END_TEST

START_TEST(a_task_moves_once_waiting_has_cost_as_much_as_moving)
{
    uint64_t input = make_on(W0, GIB, 10 * MILLISECOND);
    assigned(W0, SUBMIT(.worker = "w0"));
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    assert_nothing_assigned();
    ck_assert_uint_lt(scheduler_deadline(scheduler), now + 10 * SECOND);
    now = scheduler_deadline(scheduler) - 1;
    assert_nothing_assigned();
    now++;
    assigned(W1, task);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
}
END_TEST

START_TEST(a_gpu_function_waits_for_a_gpu)
{
    uint64_t anywhere = SUBMIT(.function = gpu_function);
    uint64_t misplaced = SUBMIT(.function = gpu_function, .worker = "w0");
    assert_nothing_assigned();
    assert_failed(misplaced, TREADLE_UNSUPPORTED);
    assert_failed(SUBMIT(.worker = "w2"), TREADLE_NOT_FOUND);
    add_worker(W1 + 1, true);
    assigned(W1 + 1, anywhere);
}
END_TEST

static void assert_queues_hold(size_t length)
{
    for (int i = 0; i < 5000; i++)
        SUBMIT();
    end_turn();
    assert_mail(&mail[W0], assign, length);
    assert_mail(&mail[W1], assign, length);
}

START_TEST(a_function_that_has_never_run_is_not_queued_up)
{
    assert_queues_hold(1);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_time)
{
    make_on(W0, 0, MILLISECOND);
    assert_queues_hold(4);
    uint64_t attempt = TAKE(&mail[W1], assign)->attempt;
    finish(W1, attempt, 0, MILLISECOND);
    end_turn();
    assert_mail(&mail[W0], assign, 4);
    assert_mail(&mail[W1], assign, 4);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_length)
{
    make_on(W0, 0, 1);
    assert_queues_hold(2048);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_bytes_to_fetch)
{
    uint64_t inputs[8];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = make_on(W0, GIB, 1);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        SUBMIT(.inputs = NUMBERS(inputs[i]), .worker = "w1");
    end_turn();
    assert_mail(&mail[W1], assign, 4);
    SAY(W1, fetched, .buffer = inputs[0]);
    end_turn();
    assert_mail(&mail[W1], assign, 5);
}
END_TEST

/* ---- Attempts ---- */

START_TEST(a_revoked_attempts_late_result_is_dropped)
{
    uint64_t task = SUBMIT(.worker = "w0");
    uint64_t attempt = assigned(W0, task);
    SAY(CLIENT, cancel, task);
    ck_assert_uint_eq(TAKE(&mail[W0], revoke)->attempt, attempt);
    assert_failed(task, TREADLE_CANCELLED);

    finish(W0, attempt, MIB, 1);
    assert_dropped(W0, task);
    SAY(CLIENT, locate, task);
    uint64_t dependent = SUBMIT(.inputs = NUMBERS(task));
    ck_assert_uint_eq(assert_failed(dependent, TREADLE_CANCELLED)->task, task);
    assert_nothing_assigned();
    assert_mail(&mail[CLIENT], ready, 0);
    SAY(CLIENT, release, NUMBERS(task, dependent));
    assert_nothing_is_left();
}
END_TEST

START_TEST(a_failure_revokes_what_ran_ahead)
{
    uint64_t producer = SUBMIT(.worker = "w0");
    uint64_t consumer = SUBMIT(.inputs = NUMBERS(producer));
    uint64_t first = assigned(W0, producer);
    uint64_t second = assigned(W0, consumer);
    SAY(W0, ended, first, .status = TREADLE_DEVICE, .message = "boom");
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
    uint64_t first = assigned(W0, task);
    SAY(W0, output, first, .size = MIB);
    happen(PEER_LEFT, W0);
    uint64_t second = assigned(W1, task);
    ck_assert_uint_ne(first, second);
    ck_assert_uint_eq(first >> 48, EPOCH);
    ck_assert_uint_eq(second >> 48, EPOCH);

    ck_assert(!ACCEPTS(W0, ended, .attempt = first));
    ck_assert_int_eq(err.status, TREADLE_LOST);
    SAY(W1, ended, .attempt = second);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->size, 0);
}
END_TEST

/* ---- Peers that go ---- */

START_TEST(a_worker_keeps_its_work_for_its_grace_period)
{
    uint64_t data = make_on(W0, MIB, 1);
    uint64_t task = SUBMIT();
    assigned(W0, task);
    happen(PEER_DISCONNECTED, W0);
    happen(PEER_RECONNECTED, W0);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);

    now += 2 * WORKER_GRACE;
    happen(PEER_DISCONNECTED, W0);
    now += WORKER_GRACE - 1;
    happen(PEER_DISCONNECTED, W0);
    ck_assert_uint_eq(scheduler_deadline(scheduler), now + 1);
    assert_nothing_assigned();
    ck_assert(!has_ended[W0]);
    assert_mail(&mail[CLIENT], failed, 0);

    now++;
    assigned(W1, task);
    ck_assert(has_ended[W0]);
    ck_assert_ptr_null(scheduler_worker_address(scheduler, W0));
    assert_failed(data, TREADLE_LOST);
}
END_TEST

START_TEST(a_worker_that_is_away_gets_nothing_and_yields_to_its_restart)
{
    happen(PEER_DISCONNECTED, W0);
    assigned(W1, SUBMIT());
    uint64_t waiting = SUBMIT();
    assert_nothing_assigned();

    ck_assert(arrive(W1 + 1, PROGRAM_WORKER, "w0"));
    SAY(W1 + 1, join, .address = "again");
    ck_assert(has_ended[W0]);
    assigned(W1 + 1, waiting);
}
END_TEST

START_TEST(a_clients_work_is_freed_after_its_grace_period)
{
    uint64_t data = make_on(W0, MIB, 1);
    uint64_t attempt = assigned(W1, SUBMIT(.worker = "w1"));
    happen(PEER_DISCONNECTED, CLIENT);
    ck_assert_uint_eq(scheduler_deadline(scheduler), now + CLIENT_GRACE);
    now += CLIENT_GRACE - 1;
    end_turn();
    assert_mail(&mail[W0], drop, 0);
    assert_mail(&mail[W1], revoke, 0);

    now++;
    end_turn();
    ck_assert(has_ended[CLIENT]);
    assert_dropped(W0, data);
    ck_assert_uint_eq(TAKE(&mail[W1], revoke)->attempt, attempt);
    ck_assert_uint_eq(TAKE(&mail[W1], forget_function)->id, function);
    finish(W1, attempt, MIB, 1);
    assert_dropped(W1, data + 1);
}
END_TEST

START_TEST(a_fetched_copy_outlives_the_original)
{
    uint64_t data = make_on(W0, MIB, 1);
    assigned(W1, SUBMIT(.inputs = NUMBERS(data), .worker = "w1"));
    SAY(W1, fetched, .buffer = data);
    happen(PEER_LEFT, W0);
    assert_mail(&mail[CLIENT], failed, 0);
    SAY(CLIENT, locate, data);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->holder, W1);
}
END_TEST

/* ---- Invalid messages ---- */

#define assert_refused(why, ...)                          \
    do {                                                  \
        ck_assert_msg(!ACCEPTS(__VA_ARGS__), "accepted"); \
        assert_contains(err.message, why);                \
    } while (false)

static char zeros[ARGS_LIMIT + 1];

START_TEST(a_clients_invalid_messages_change_nothing)
{
    uint64_t released = make_on(W0, MIB, 1);
    SAY(CLIENT, release, NUMBERS(released));
    uint64_t id = last_id + 1;
    uint64_t foreign = (uint64_t)(CLIENT + 1) << LOCAL_ID_BITS;

    assert_refused("not the client's", CLIENT, submit, released, function, .output_count = 1);
    assert_refused("not the client's", CLIENT, submit, foreign, function, .output_count = 1);
    assert_refused("not the client's", CLIENT, submit, foreign - 1, function, .output_count = 2);
    assert_refused("not the client's", CLIENT, put, .buffer = released);
    assert_refused("not the client's", CLIENT, function, .id = function);
    assert_refused("limit", CLIENT, submit, id, function, .output_count = 0);
    assert_refused("limit", CLIENT, submit, id, function, .output_count = OUTPUT_LIMIT + 1);
    assert_refused("limit", CLIENT, submit, id, function, NO_NUMBERS, 1,
                   .args = {zeros, ARGS_LIMIT + 1});
    assert_refused("not been defined", CLIENT, submit, id, released, .output_count = 1);
    assert_refused("input is not", CLIENT, submit, id, function, NUMBERS(released),
                   .output_count = 1);
    assert_refused("input is not", CLIENT, submit, id, function, NUMBERS(id), .output_count = 1);
    assert_refused("wrong size", CLIENT, put, id, 2, .value = {zeros, 1});
    assert_refused("wrong size", CLIENT, put, id, INLINE_LIMIT + 1,
                   .value = {zeros, INLINE_LIMIT + 1});
    assert_refused("wrong size", CLIENT, put, id, .layout = {zeros, LAYOUT_LIMIT + 1});
    assert_refused("has not been sent", CLIENT, function, id, .hash = {zeros, 32});
    assert_refused("its hash", CLIENT, code, {zeros, 32}, 1, {zeros, 1});
    assert_refused("unexpected 'join'", CLIENT, join, );
    assert_refused("unexpected 'assign'", CLIENT, assign, );

    static uint64_t inputs[INPUT_LIMIT + 1];
    assert_refused("limit", CLIENT, submit, id + 1, function, {inputs, COUNT_OF(inputs)},
                   .output_count = 1);
    assert_nothing_is_left();
}
END_TEST

START_TEST(a_client_cannot_touch_anothers_work)
{
    const uint64_t other = W1 + 1;
    const uint64_t id = other << LOCAL_ID_BITS;
    ck_assert(arrive(other, PROGRAM_CLIENT, "other"));
    struct code_hash hash = code_hash_of((struct span){"plugin", 6});
    SAY(other, function, id + 1, .hash = code_hash_span(&hash));

    uint64_t task = SUBMIT();
    assert_refused("not been defined", other, submit, id + 2, function, .output_count = 1);
    assert_refused("input is not", other, submit, id + 2, id + 1, NUMBERS(task), .output_count = 1);
    SAY(other, cancel, task);
    SAY(other, release, NUMBERS(task));
    finish(W0, assigned(W0, task), MIB, 1);
    ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, task);
}
END_TEST

START_TEST(a_workers_invalid_messages_change_nothing)
{
    uint64_t producer = SUBMIT(.worker = "w0");
    uint64_t consumer = SUBMIT(.inputs = NUMBERS(producer));
    uint64_t first = assigned(W0, producer);
    uint64_t second = assigned(W0, consumer);

    assert_refused("not this worker's", W1, output, .attempt = first);
    assert_refused("not this worker's", W1, ended, .attempt = first);
    assert_refused("not this worker's", W0, ended, .attempt = first - ((uint64_t)1 << 48));
    assert_refused("no output 1", W0, output, first, .index = 1);
    assert_refused("wrong size", W0, output, first, .size = 2, .value = {zeros, 1});
    assert_refused("before its inputs", W0, ended, .attempt = second);
    assert_refused("unexpected 'submit'", W0, submit, );
    assert_refused("named 'w0' already", W0, join, );
    ck_assert(arrive(W1 + 1, PROGRAM_WORKER, "w1"));
    assert_refused("named 'w1' already", W1 + 1, join, );
    ck_assert(!arrive(W1 + 2, PROGRAM_SCHEDULER, "s"));
    ck_assert(bytes_append(&draft, "\x92", 1) && !send_draft(W0));

    finish(W0, first, MIB, 1);
    finish(W0, second, MIB, 1);
    assert_refused("not this worker's", W0, ended, .attempt = second);
    assert_mail(&mail[CLIENT], ready, 2);
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_core");
    add_tests(suite, "scheduler_core", start_with_two_workers, stop_scheduler,
              TESTS(a_chain_runs_ahead_on_one_worker, the_holder_of_most_input_is_preferred,
                    a_task_moves_once_waiting_has_cost_as_much_as_moving,
                    a_gpu_function_waits_for_a_gpu, a_function_that_has_never_run_is_not_queued_up,
                    a_workers_queue_is_bounded_in_time, a_workers_queue_is_bounded_in_length,
                    a_workers_queue_is_bounded_in_bytes_to_fetch,
                    a_revoked_attempts_late_result_is_dropped, a_failure_revokes_what_ran_ahead,
                    each_attempt_has_a_new_id_with_the_epoch,
                    a_worker_keeps_its_work_for_its_grace_period,
                    a_worker_that_is_away_gets_nothing_and_yields_to_its_restart,
                    a_clients_work_is_freed_after_its_grace_period,
                    a_fetched_copy_outlives_the_original, a_clients_invalid_messages_change_nothing,
                    a_client_cannot_touch_anothers_work, a_workers_invalid_messages_change_nothing,
                    a_chain_runs_ahead_once_its_put_has_arrived));
    return suite;
}
