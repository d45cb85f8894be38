/* Tests where and when the scheduler's core assigns a task. */
#include "proto/messages/ids.h"
#include "tests/unit/scheduler_rig.h"

/*
 * Moves the clock from deadline to deadline, until the worker has a message of that type. Returns
 * how much time has passed.
 */
static uint64_t wait_for_message(uint64_t worker, enum message_type type)
{
    uint64_t start = now;
    end_turn();
    while (mail_count(&mail[worker], type) == 0) {
        now = scheduler_deadline(scheduler);
        ck_assert_uint_lt(now, start + 60 * SECOND);
        end_turn();
    }
    return now - start;
}

/* ---- Locality ---- */

START_TEST(a_chain_runs_ahead_on_one_worker)
{
    uint64_t chain[20] = {make_buffer_on(W0, MIB, MICROSECOND)};
    for (size_t i = 1; i < COUNT_OF(chain); i++) {
        chain[i] = SUBMIT(.inputs = NUMBERS(chain[i - 1]));
        if (i > 1)
            FROM(CLIENT, release, .buffers = NUMBERS(chain[i - 1]));
    }
    end_turn();
    for (size_t i = 1; i < COUNT_OF(chain); i++) {
        const struct msg_assign *assign = TAKE(&mail[W0], assign);
        ck_assert_uint_eq(assign->task, chain[i]);
        ck_assert_uint_eq(assign->last_uses.count, i > 1 ? 1 : 0);
    }
    assert_mail(&mail[W0], ready, 0);
    assert_mail(&mail[W0], code, 1);
    assert_mail(&mail[W0], function, 1);
    assert_mail(&mail[W1], assign, 0);
}
END_TEST

START_TEST(a_chain_runs_ahead_once_its_put_has_arrived)
{
    make_buffer_on(W0, 0, MICROSECOND);
    uint64_t weights = take_id();
    FROM(CLIENT, put, .buffer = weights, .size = MIB, .worker = "w0");
    uint64_t first = SUBMIT(.inputs = NUMBERS(weights));
    uint64_t second = SUBMIT(.inputs = NUMBERS(weights, first));
    assert_nothing_assigned();
    FROM(W0, fetched, .buffer = weights);
    expect_assignment(W0, first);
    expect_assignment(W0, second);
}
END_TEST

START_TEST(the_holder_of_most_input_is_preferred)
{
    uint64_t small = make_buffer_on(W0, MIB, MICROSECOND);
    uint64_t large = make_buffer_on(W1, 2 * MIB, MICROSECOND);
    expect_assignment(W1, SUBMIT(.inputs = NUMBERS(small, large)));

    const struct msg_ready *ready = TAKE(&mail[W1], ready);
    ck_assert(ready->buffer == small && ready->size == MIB && ready->holder == W0);
    ck_assert_str_eq(ready->address, "w0");
    assert_mail(&mail[W1], ready, 0);
}
END_TEST

START_TEST(a_task_moves_once_waiting_has_cost_as_much_as_moving)
{
    const uint64_t move_time = GIB / 2; /* in ns, at the speed assumed for an unmeasured link */
    uint64_t input = make_buffer_on(W0, GIB, 10 * MILLISECOND);
    expect_assignment(W0, SUBMIT(.needs = only_on(W0)));
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    uint64_t attempt = expect_assignment(W0, task);
    uint64_t waited = wait_for_message(W0, MSG_recall);
    ck_assert(waited > move_time && waited < 2 * move_time);
    assert_numbers(TAKE(&mail[W0], recall)->attempts, NUMBERS(attempt));
    assert_nothing_assigned();

    FROM(W0, recalled, .attempts = NUMBERS(attempt));
    expect_assignment(W1, task);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
}
END_TEST

START_TEST(a_task_waits_for_a_worker_that_can_run_it)
{
    uint64_t anywhere = SUBMIT(.function = gpu_function);
    uint64_t named = SUBMIT(.needs = only_on(W3));
    SUBMIT(.function = gpu_function, .needs = only_on(W0));
    assert_nothing_assigned();
    add_gpu_worker(W2);
    expect_assignment(W2, anywhere);
    add_cpu_worker(W3);
    expect_assignment(W3, named);
    assert_nothing_assigned();
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

/* ---- Measured links ---- */

/* Teaches the scheduler a link's speed. That takes two transfers, since it ignores the first. */
static void measure_link(uint64_t from, uint64_t to, uint64_t time_per_gib)
{
    for (int i = 0; i < 2; i++) {
        uint64_t data = make_buffer_on(from, GIB, MICROSECOND);
        uint64_t reader = SUBMIT(.inputs = NUMBERS(data), .needs = only_on(to));
        uint64_t attempt = expect_assignment(to, reader);
        FROM(to, fetched, .buffer = data, .duration = time_per_gib);
        finish_attempt(to, attempt, 0, MICROSECOND);
        ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, reader);
        FROM(CLIENT, release, .buffers = NUMBERS(data, reader));
    }
}

START_TEST(the_larger_input_moves_if_its_link_is_much_faster)
{
    measure_link(W0, W1, 10 * SECOND);
    measure_link(W1, W0, 10 * MILLISECOND);
    uint64_t small = make_buffer_on(W0, 100 * MIB, MICROSECOND);
    uint64_t large = make_buffer_on(W1, 200 * MIB, MICROSECOND);
    expect_assignment(W0, SUBMIT(.inputs = NUMBERS(small, large)));
}
END_TEST

START_TEST(a_task_leaves_a_busy_holder_only_over_a_fast_link)
{
    add_cpu_worker(W2);
    measure_link(W0, W1, 100 * SECOND);
    measure_link(W0, W2, MILLISECOND);
    uint64_t input = make_buffer_on(W0, GIB, SECOND);
    expect_assignment(W0, SUBMIT(.needs = only_on(W0)));
    expect_assignment(W0, SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W0)));
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    expect_assignment(W2, task);
    assert_nothing_assigned();
}
END_TEST

/* ---- Fairness between clients ---- */

START_TEST(clients_get_equal_time_whatever_their_priorities)
{
    const uint64_t other = W2;
    const uint64_t other_function = id_for(other, 1);
    struct code_hash hash = code_hash_of(PLUGIN_CODE);
    EVENT(PEER_LEFT, .peer = W1);
    ck_assert(deliver_arrival(other, PROGRAM_CLIENT, "other"));
    FROM(other, function, .id = other_function, .hash = code_hash_span(&hash));
    for (uint64_t i = 0; i < 100; i++)
        SUBMIT(.priority = 9);
    for (uint64_t i = 0; i < 100; i++)
        FROM(other, submit, .task = id_for(other, 2 + i), .function = other_function,
             .output_count = 1);

    /* The other client's tasks take a third as long, so three times as many of them should run. */
    for (int i = 0; i < 40; i++) {
        end_turn();
        const struct msg_assign *assign = TAKE(&mail[W0], assign);
        uint64_t duration = owner_of_id(assign->task) == other ? SECOND : 3 * SECOND;
        now += duration;
        finish_attempt(W0, assign->attempt, 0, duration);
    }
    assert_mail(&mail[CLIENT], ready, 10);
    assert_mail(&mail[other], ready, 30);
}
END_TEST

/* ---- Recalls ---- */

START_TEST(a_recall_moves_only_what_the_worker_gives_back)
{
    EVENT(PEER_LEFT, .peer = W1);
    make_buffer_on(W0, 0, MICROSECOND);
    uint64_t tasks[5], attempts[5];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i] = SUBMIT();
        attempts[i] = expect_assignment(W0, tasks[i]);
    }
    add_cpu_worker(W2);
    wait_for_message(W0, MSG_recall);
    assert_numbers(TAKE(&mail[W0], recall)->attempts, NUMBERS(attempts[4], attempts[3]));
    assert_mail(&mail[W2], assign, 0);

    FROM(W0, recalled, .attempts = NUMBERS(attempts[4]));
    finish_attempt(W2, expect_assignment(W2, tasks[4]), 0, MICROSECOND);
    for (size_t i = 0; i < 4; i++)
        finish_attempt(W0, attempts[i], 0, MICROSECOND);
    assert_nothing_assigned();
    assert_mail(&mail[W2], assign, 0);
    assert_mail(&mail[CLIENT], ready, COUNT_OF(tasks));
}
END_TEST

/* ---- Memory. A source is a task with no inputs, which can only add to the memory in use. ---- */

START_TEST(sources_are_held_back_while_a_consumer_frees_memory)
{
    EVENT(PEER_LEFT, .peer = W1);
    uint64_t data = make_buffer_on(W0, MEMORY_LIMIT / 4 * 3, MICROSECOND);
    uint64_t reduce = define_function((struct msg_function){.name = "f"});
    finish_attempt(W0, expect_assignment(W0, SUBMIT(.function = reduce)), 0, MICROSECOND);
    uint64_t consumer = SUBMIT(.function = reduce, .inputs = NUMBERS(data));
    FROM(CLIENT, release, .buffers = NUMBERS(data));
    uint64_t attempt = expect_assignment(W0, consumer);

    uint64_t source = SUBMIT(.memory = MIB);
    assert_nothing_assigned();
    /* A task whose output is known to be empty is not held back. */
    expect_assignment(W0, SUBMIT(.function = reduce, .needs = only_on(W0)));
    finish_attempt(W0, attempt, 0, MICROSECOND);
    assert_dropped(W0, data);
    expect_assignment(W0, source);
}
END_TEST

START_TEST(a_worker_that_will_stay_full_gets_one_source_at_a_time)
{
    EVENT(PEER_LEFT, .peer = W1);
    make_buffer_on(W0, MEMORY_LIMIT, MICROSECOND);
    uint64_t first = SUBMIT(.memory = GIB);
    uint64_t second = SUBMIT(.memory = GIB);
    uint64_t attempt = expect_assignment(W0, first);
    assert_nothing_assigned();
    finish_attempt(W0, attempt, GIB, MICROSECOND);
    expect_assignment(W0, second);
}
END_TEST

/* ---- Workers' queues ---- */

/* Submits far more tasks than can be assigned, and asserts how many each worker gets. */
static void assert_queues_fill_to(size_t length)
{
    for (int i = 0; i < 5000; i++)
        SUBMIT();
    end_turn();
    assert_mail(&mail[W0], assign, length);
    assert_mail(&mail[W1], assign, length);
}

START_TEST(a_function_that_has_never_run_is_not_queued_up)
{
    assert_queues_fill_to(1);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_time)
{
    make_buffer_on(W0, 0, MILLISECOND);
    assert_queues_fill_to(4);
    uint64_t attempt = TAKE(&mail[W1], assign)->attempt;
    finish_attempt(W1, attempt, 0, MILLISECOND);
    end_turn();
    assert_mail(&mail[W0], assign, 4);
    assert_mail(&mail[W1], assign, 4);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_length)
{
    make_buffer_on(W0, 0, 1);
    assert_queues_fill_to(512);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_bytes_to_fetch)
{
    uint64_t inputs[8];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = make_buffer_on(W0, GIB, 1);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        SUBMIT(.inputs = NUMBERS(inputs[i]), .needs = only_on(W1));
    end_turn();
    assert_mail(&mail[W1], assign, 4);
    FROM(W1, fetched, .buffer = inputs[0]);
    end_turn();
    assert_mail(&mail[W1], assign, 5);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_placement");
    add_tests(
        suite, "scheduler_placement", start_with_two_workers, stop_scheduler,
        TESTS(clients_get_equal_time_whatever_their_priorities, a_chain_runs_ahead_on_one_worker,
              a_chain_runs_ahead_once_its_put_has_arrived, the_holder_of_most_input_is_preferred,
              a_task_moves_once_waiting_has_cost_as_much_as_moving,
              a_task_waits_for_a_worker_that_can_run_it,
              the_larger_input_moves_if_its_link_is_much_faster,
              a_task_leaves_a_busy_holder_only_over_a_fast_link,
              a_recall_moves_only_what_the_worker_gives_back,
              sources_are_held_back_while_a_consumer_frees_memory,
              a_worker_that_will_stay_full_gets_one_source_at_a_time,
              a_function_that_has_never_run_is_not_queued_up, a_workers_queue_is_bounded_in_time,
              a_workers_queue_is_bounded_in_length, a_workers_queue_is_bounded_in_bytes_to_fetch));
    return suite;
}
