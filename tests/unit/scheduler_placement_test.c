/* Where and when the scheduler's core sends a task. */
#include "tests/unit/scheduler_rig.h"

/*
 * Lets time pass from deadline to deadline until the worker has such a message. Returns how much.
 */
static uint64_t wait_for(uint64_t worker, enum message_type type)
{
    uint64_t start = now;
    for (end_turn(); mail_count(&mail[worker], type) == 0; end_turn()) {
        now = scheduler_deadline(scheduler);
        ck_assert_uint_lt(now, start + 60 * SECOND);
    }
    return now - start;
}

/* ---- Near its inputs ---- */

START_TEST(a_chain_runs_ahead_on_one_worker)
{
    uint64_t chain[20] = {make_on(W0, MIB, MICROSECOND)};
    for (size_t i = 1; i < COUNT_OF(chain); i++) {
        chain[i] = SUBMIT(.inputs = NUMBERS(chain[i - 1]));
        if (i > 1)
            SAY(CLIENT, release, .buffers = NUMBERS(chain[i - 1]));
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
    SAY(CLIENT, put, .buffer = weights, .size = MIB, .worker = "w0");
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
    const uint64_t move_time = GIB / 2; /* at the speed assumed before any is measured */
    uint64_t input = make_on(W0, GIB, 10 * MILLISECOND);
    assigned(W0, SUBMIT(.needs = only_on(W0)));
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    uint64_t attempt = assigned(W0, task);
    uint64_t waited = wait_for(W0, MSG_recall);
    ck_assert(waited > move_time && waited < 2 * move_time);
    assert_numbers(TAKE(&mail[W0], recall)->attempts, NUMBERS(attempt));
    assert_nothing_assigned();

    SAY(W0, recalled, .attempts = NUMBERS(attempt));
    assigned(W1, task);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
}
END_TEST

START_TEST(a_task_waits_for_a_worker_that_can_run_it)
{
    uint64_t anywhere = SUBMIT(.function = gpu_function);
    uint64_t named = SUBMIT(.needs = only_on(W2 + 1));
    SUBMIT(.function = gpu_function, .needs = only_on(W0));
    assert_nothing_assigned();
    add_worker(W2, true);
    assigned(W2, anywhere);
    add_worker(W2 + 1, false);
    assigned(W2 + 1, named);
    assert_nothing_assigned();
    assert_mail(&mail[CLIENT], failed, 0);
}
END_TEST

/* ---- Measured links ---- */

/* The first transfer over a link is not taken as a measure of it. */
static void measure_link(uint64_t from, uint64_t to, uint64_t time_per_gib)
{
    for (int i = 0; i < 2; i++) {
        uint64_t data = make_on(from, GIB, MICROSECOND);
        uint64_t reader = SUBMIT(.inputs = NUMBERS(data), .needs = only_on(to));
        uint64_t attempt = assigned(to, reader);
        SAY(to, fetched, .buffer = data, .duration = time_per_gib);
        finish(to, attempt, 0, MICROSECOND);
        ck_assert_uint_eq(TAKE(&mail[CLIENT], ready)->buffer, reader);
        SAY(CLIENT, release, .buffers = NUMBERS(data, reader));
    }
}

START_TEST(the_larger_input_moves_if_its_link_is_much_faster)
{
    measure_link(W0, W1, 10 * SECOND);
    measure_link(W1, W0, 10 * MILLISECOND);
    uint64_t small = make_on(W0, 100 * MIB, MICROSECOND);
    uint64_t large = make_on(W1, 200 * MIB, MICROSECOND);
    assigned(W0, SUBMIT(.inputs = NUMBERS(small, large)));
}
END_TEST

START_TEST(a_task_leaves_a_busy_holder_only_over_a_fast_link)
{
    add_worker(W2, false);
    measure_link(W0, W1, 100 * SECOND);
    measure_link(W0, W2, MILLISECOND);
    uint64_t input = make_on(W0, GIB, SECOND);
    assigned(W0, SUBMIT(.needs = only_on(W0)));
    assigned(W0, SUBMIT(.inputs = NUMBERS(input), .needs = only_on(W0)));
    uint64_t task = SUBMIT(.inputs = NUMBERS(input));
    assigned(W2, task);
    assert_nothing_assigned();
}
END_TEST

/* ---- Between clients ---- */

START_TEST(clients_get_equal_time_whatever_their_priorities)
{
    const uint64_t other = W2;
    const uint64_t id = other << LOCAL_ID_BITS;
    struct code_hash hash = code_hash_of((struct span){"plugin", 6});
    happen(PEER_LEFT, W1);
    ck_assert(arrive(other, PROGRAM_CLIENT, "other"));
    SAY(other, function, .id = id + 1, .hash = code_hash_span(&hash));
    for (uint64_t i = 0; i < 100; i++)
        SUBMIT(.priority = 9);
    for (uint64_t i = 0; i < 100; i++)
        SAY(other, submit, .task = id + 2 + i, .function = id + 1, .output_count = 1);

    for (int i = 0; i < 40; i++) {
        end_turn();
        const struct msg_assign *assign = TAKE(&mail[W0], assign);
        uint64_t duration = owner_of_id(assign->task) == other ? SECOND : 3 * SECOND;
        now += duration;
        finish(W0, assign->attempt, 0, duration);
    }
    assert_mail(&mail[CLIENT], ready, 10);
    assert_mail(&mail[other], ready, 30);
}
END_TEST

/* ---- Recalls ---- */

START_TEST(a_recall_moves_only_what_the_worker_gives_back)
{
    happen(PEER_LEFT, W1);
    make_on(W0, 0, MICROSECOND);
    uint64_t tasks[5], attempts[5];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        attempts[i] = assigned(W0, tasks[i] = SUBMIT());
    add_worker(W2, false);
    wait_for(W0, MSG_recall);
    assert_numbers(TAKE(&mail[W0], recall)->attempts, NUMBERS(attempts[4], attempts[3]));
    assert_mail(&mail[W2], assign, 0);

    SAY(W0, recalled, .attempts = NUMBERS(attempts[4]));
    finish(W2, assigned(W2, tasks[4]), 0, MICROSECOND);
    for (size_t i = 0; i < 4; i++)
        finish(W0, attempts[i], 0, MICROSECOND);
    assert_nothing_assigned();
    assert_mail(&mail[W2], assign, 0);
    assert_mail(&mail[CLIENT], ready, COUNT_OF(tasks));
}
END_TEST

/* ---- Memory ---- */

START_TEST(sources_are_held_back_while_a_consumer_drains)
{
    happen(PEER_LEFT, W1);
    uint64_t data = make_on(W0, MEMORY_LIMIT / 4 * 3, MICROSECOND);
    uint64_t reduce = define_function(false);
    finish(W0, assigned(W0, SUBMIT(.function = reduce)), 0, MICROSECOND);
    uint64_t consumer = SUBMIT(.function = reduce, .inputs = NUMBERS(data));
    SAY(CLIENT, release, .buffers = NUMBERS(data));
    uint64_t attempt = assigned(W0, consumer);

    uint64_t source = SUBMIT(.memory = MIB);
    assert_nothing_assigned();
    assigned(W0, SUBMIT(.function = reduce, .needs = only_on(W0))); /* it adds nothing */
    finish(W0, attempt, 0, MICROSECOND);
    assert_dropped(W0, data);
    assigned(W0, source);
}
END_TEST

START_TEST(a_full_worker_that_nothing_drains_gets_one_source_at_a_time)
{
    happen(PEER_LEFT, W1);
    make_on(W0, MEMORY_LIMIT, MICROSECOND);
    uint64_t first = SUBMIT(.memory = GIB);
    uint64_t second = SUBMIT(.memory = GIB);
    uint64_t attempt = assigned(W0, first);
    assert_nothing_assigned();
    finish(W0, attempt, GIB, MICROSECOND);
    assigned(W0, second);
}
END_TEST

/* ---- Workers' queues ---- */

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
    assert_queues_hold(512);
}
END_TEST

START_TEST(a_workers_queue_is_bounded_in_bytes_to_fetch)
{
    uint64_t inputs[8];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = make_on(W0, GIB, 1);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        SUBMIT(.inputs = NUMBERS(inputs[i]), .needs = only_on(W1));
    end_turn();
    assert_mail(&mail[W1], assign, 4);
    SAY(W1, fetched, .buffer = inputs[0]);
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
              sources_are_held_back_while_a_consumer_drains,
              a_full_worker_that_nothing_drains_gets_one_source_at_a_time,
              a_function_that_has_never_run_is_not_queued_up, a_workers_queue_is_bounded_in_time,
              a_workers_queue_is_bounded_in_length, a_workers_queue_is_bounded_in_bytes_to_fetch));
    return suite;
}
