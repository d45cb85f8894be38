/* The worker's core. A task, its attempt and its first output share a number here. */
#include "tests/unit/worker_rig.h"

enum {
    A = 10,
    B = 20,
    C = 30,
    DATA = 100,
    OTHER_DATA = 200,
    PEER = 7
};

static void assign(uint64_t task, struct numbers inputs)
{
    SCHEDULER_SAYS(assign, task, task, FUNCTION, inputs, 1, .args = {&task, sizeof task});
}

/* The next ticket must be for `task`. */
static void assert_issued(uint64_t task)
{
    ck_assert(span_equal(TAKE(&work, run)->args, (struct span){&task, sizeof task}));
}

static void claim(uint64_t ticket)
{
    ck_assert(claim_ticket(&claims, ticket, BY_EXECUTOR));
}

static struct msg_lease need(uint64_t ticket, uint64_t size)
{
    EXECUTOR_SAYS(need, ticket, size);
    return *TAKE(&control, lease);
}

static void finish_with_block(uint64_t block, uint64_t size)
{
    EXECUTOR_SAYS(result, .size = size, .block = block);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
}

/* Returns the message. */
static const char *assert_ended(uint64_t task, treadle_status status)
{
    const struct msg_ended *ended = TAKE(&to_scheduler, ended);
    ck_assert_uint_eq(ended->attempt, task);
    ck_assert_uint_eq(ended->status, status);
    return ended->message;
}

/* NULL while there is no room for it. */
static struct pin *announce(uint64_t buffer, uint64_t size)
{
    fetch.pin = NULL;
    SCHEDULER_SAYS(ready, buffer, size, .holder = PEER, .address = "peer");
    return fetch.pin;
}

static void end_transfer(struct pin *pin, const struct error *failure)
{
    ck_assert_ptr_nonnull(pin);
    HAPPEN(TRANSFER_ENDED, .pin = pin, .failure = failure);
    end_turn();
}

static void release_pin(struct pin *pin)
{
    HAPPEN(TRANSFER_RELEASED, .pin = pin);
    end_turn();
}

static void complete_fetch(struct pin *pin)
{
    end_transfer(pin, NULL);
    release_pin(pin);
    ck_assert_uint_eq(TAKE(&to_scheduler, fetched)->status, TREADLE_OK);
}

static struct pin place_of(uint64_t buffer)
{
    struct pin *pin = worker_serve(core, &(struct msg_fetch){.buffer = buffer, .size = 1}, &err);
    ck_assert_msg(pin, "%s", err.message);
    struct pin place = *pin;
    end_transfer(pin, NULL);
    release_pin(pin);
    return place;
}

/* ---- Leases ---- */

START_TEST(one_lease_serves_several_tasks)
{
    assign(A, NO_NUMBERS);
    assign(B, NO_NUMBERS);
    claim(1);
    struct msg_lease lease = need(1, 1000);
    ck_assert_uint_eq(TAKE(&control, map_slab)->slab, lease.slab);
    ck_assert_uint_ge(lease.size, MIB);
    EXECUTOR_SAYS(allocated, 1, 1000);
    finish_with_block(1, 1000);
    claim(2);
    EXECUTOR_SAYS(allocated, 2, 1);
    EXECUTOR_SAYS(allocated, 2, 9000);
    finish_with_block(2, 5000);

    ck_assert_uint_eq(TAKE(&to_scheduler, output)->size, 1000);
    ck_assert_uint_eq(TAKE(&to_scheduler, output)->size, 5000);
    assert_ended(A, TREADLE_OK);
    assert_ended(B, TREADLE_OK);
    ck_assert_uint_eq(usage.buffer_bytes, 6000);
    ck_assert_uint_eq(place_of(A).offset, lease.offset);
    ck_assert_uint_eq(place_of(B).offset, lease.offset + 1024 + 256);
}
END_TEST

START_TEST(a_miss_gives_up_the_lease_for_a_larger_one)
{
    assign(A, NO_NUMBERS);
    claim(1);
    need(1, 1000);
    EXECUTOR_SAYS(allocated, 1, 1000);
    struct msg_lease lease = need(1, MEMORY_LIMIT - 1024);
    ck_assert_uint_eq(lease.offset, 1024);
    ck_assert_uint_eq(lease.size, MEMORY_LIMIT - 1024);
}
END_TEST

START_TEST(a_lease_is_called_in_when_room_is_short)
{
    complete_fetch(announce(DATA, MIB));
    assign(A, NO_NUMBERS);
    claim(1);
    need(1, 1000);
    ck_assert_ptr_null(announce(OTHER_DATA, MEMORY_LIMIT - MIB));
    end_turn();
    assert_mail(&control, end_lease, 1);
    EXECUTOR_SAYS(end_lease, );
    complete_fetch(fetch.pin);
}
END_TEST

/* Task A gets 16 MiB, and is refused 16 more. */
static void starve(void)
{
    complete_fetch(announce(DATA, 40 * MIB));
    assign(A, NO_NUMBERS);
    assign(B, NUMBERS(A));
    assert_issued(A);
    assert_issued(B);
    claim(1);
    ck_assert_uint_eq(need(1, 16 * MIB).size, 16 * MIB);
    EXECUTOR_SAYS(allocated, 1, 16 * MIB);
    ck_assert_uint_eq(need(1, 16 * MIB).size, 0);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_STARVED);
    claim(2);
}

START_TEST(a_starved_task_runs_again_once_all_that_it_asked_for_fits)
{
    starve();
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_SKIPPED);
    assert_mail(&work, run, 0);
    assert_mail(&to_scheduler, ended, 0);

    SCHEDULER_SAYS(drop, NUMBERS(DATA));
    assert_issued(A);
    assert_issued(B);
    ck_assert_ptr_null(announce(OTHER_DATA, 40 * MIB)); /* the room is kept for it */
    claim(3);
    ck_assert_uint_eq(need(3, 16 * MIB).size, 32 * MIB);
    EXECUTOR_SAYS(allocated, 3, 16 * MIB);
    EXECUTOR_SAYS(allocated, 3, 16 * MIB);
    finish_with_block(1, 16 * MIB);
    assert_ended(A, TREADLE_OK);
    complete_fetch(fetch.pin);
}
END_TEST

START_TEST(a_starved_task_fails_when_nothing_moves)
{
    starve();
    pass_time(2 * MEMORY_TIMEOUT); /* a running task may yet free something */
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_SKIPPED);
    ck_assert_uint_eq(worker_deadline(core), now + MEMORY_TIMEOUT);
    pass_time(MEMORY_TIMEOUT - 1);
    assert_mail(&to_scheduler, ended, 0);
    pass_time(1);
    const char *why = assert_ended(A, TREADLE_NO_MEMORY);
    assert_contains(why, "no room for 32 MiB");
}
END_TEST

START_TEST(a_device_that_refuses_a_slab_is_asked_for_less)
{
    device_size = 8 * MIB;
    complete_fetch(announce(DATA, 6 * MIB));
    ck_assert_uint_eq(usage.pool_bytes, 6 * MIB);
    ck_assert_ptr_null(announce(OTHER_DATA, 9 * MIB));
    pass_time(MEMORY_TIMEOUT);
    const struct msg_fetched *fetched = TAKE(&to_scheduler, fetched);
    ck_assert_uint_eq(fetched->status, TREADLE_NO_MEMORY);
    assert_contains(fetched->message, "it is full");
}
END_TEST

/* ---- Tickets ---- */

START_TEST(a_ticket_waits_for_inputs_from_elsewhere)
{
    assign(A, NUMBERS(DATA));
    struct pin *pin = announce(DATA, MIB);
    ck_assert(pin && fetch.id == PEER && fetch.buffer == DATA);
    uint64_t slab = pin->slab;
    assert_mail(&work, run, 0);
    complete_fetch(pin);
    const struct msg_operand *operand = TAKE(&work, operand);
    ck_assert(operand->slab == slab && operand->size == MIB && !operand->producer);
    assert_issued(A);
}
END_TEST

START_TEST(a_failed_producers_dependents_are_skipped)
{
    assign(A, NO_NUMBERS);
    assign(B, NUMBERS(A));
    assign(C, NUMBERS(B));
    ck_assert_uint_eq(TAKE(&work, operand)->producer, 1);
    ck_assert_uint_eq(TAKE(&work, operand)->producer, 2);
    assert_mail(&work, run, 3);

    EXECUTOR_SAYS(finished, OUTCOME_FAILED, .status = TREADLE_INVALID, .message = "boom");
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_SKIPPED);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_SKIPPED);
    ck_assert_str_eq(assert_ended(A, TREADLE_INVALID), "boom");
    assert_mail(&to_scheduler, ended, 0);
    assert_mail(&work, run, 3);

    SCHEDULER_SAYS(revoke, B);
    SCHEDULER_SAYS(revoke, C);
    assert_ended(B, TREADLE_CANCELLED);
    assert_ended(C, TREADLE_CANCELLED);
}
END_TEST

START_TEST(a_revoked_ticket_is_taken_back_unless_it_was_claimed)
{
    assign(A, NO_NUMBERS);
    assign(B, NO_NUMBERS);
    claim(1);
    need(1, MIB);
    SCHEDULER_SAYS(revoke, A);
    SCHEDULER_SAYS(revoke, B);
    assert_ended(B, TREADLE_CANCELLED);
    ck_assert(!claim_ticket(&claims, 2, BY_EXECUTOR));
    assert_mail(&to_scheduler, ended, 0);

    EXECUTOR_SAYS(allocated, 1, MIB);
    finish_with_block(1, MIB);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_SKIPPED);
    assert_ended(A, TREADLE_CANCELLED);
    assert_mail(&to_scheduler, ended, 0);
    assert_mail(&to_scheduler, output, 0);
    ck_assert_uint_eq(usage.buffer_bytes, 0);
    pass_time(10 * SECOND);
    ck_assert(!was_killed);
}
END_TEST

START_TEST(tickets_stay_within_their_window)
{
    for (uint64_t task = 1; task <= TICKET_WINDOW + 2; task++)
        assign(task, NO_NUMBERS);
    assert_mail(&work, run, TICKET_WINDOW);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    assert_ended(1, TREADLE_OK);
    assert_mail(&work, run, TICKET_WINDOW + 1);
}
END_TEST

START_TEST(an_input_that_a_peer_is_reading_is_not_given_away)
{
    complete_fetch(announce(DATA, MIB));
    struct pin *pin = worker_serve(core, &(struct msg_fetch){.buffer = DATA, .size = MIB}, &err);
    SCHEDULER_SAYS(assign, A, A, FUNCTION, NUMBERS(DATA), 1, .last_uses = NUMBERS(0));
    ck_assert(!TAKE(&work, operand)->is_last_use);
    SCHEDULER_SAYS(revoke, A);
    end_transfer(pin, NULL);
    release_pin(pin);
    SCHEDULER_SAYS(assign, B, B, FUNCTION, NUMBERS(DATA), 1, .last_uses = NUMBERS(0));
    ck_assert(TAKE(&work, operand)->is_last_use);
}
END_TEST

/* ---- Executors that die ---- */

static void assign_three_and_start(uint64_t started)
{
    for (uint64_t ticket = 1; ticket <= 3; ticket++) {
        assign(ticket * A, NO_NUMBERS);
        if (ticket <= started)
            claim(ticket);
    }
}

START_TEST(the_only_task_started_is_blamed_for_a_crash)
{
    assign_three_and_start(1);
    EXECUTOR_SAYS(dying, TREADLE_DEVICE, "illegal access");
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
    claim(1);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    assert_ended(A, TREADLE_OK);

    assert_issued(B);
    assert_mail(&work, run, 0);
    claim(2);
    reap_executor();
    ck_assert_str_eq(assert_ended(B, TREADLE_FAILED), "it died");
    assert_mail(&to_scheduler, ended, 0);
    assert_issued(C);
}
END_TEST

START_TEST(a_task_that_has_overwritten_an_input_does_not_run_again)
{
    assign_three_and_start(2);
    EXECUTOR_SAYS(overwriting, 1);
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
    need(1, 40 * MIB);
    EXECUTOR_SAYS(allocated, 1, 20 * MIB);
    SCHEDULER_SAYS(revoke, A);
    ck_assert(!was_killed);
    ck_assert_uint_le(worker_deadline(core), now + SECOND);
    pass_time(SECOND);
    ck_assert(was_killed);

    /* It fits only if the block or the rest of the lease is freed. */
    ck_assert_ptr_null(announce(DATA, 30 * MIB));
    pass_time(2 * IDLE_TIMEOUT);
    ck_assert(!fetch.pin && !slab_to_destroy);
    assert_mail(&to_scheduler, ended, 0);

    reap_executor();
    assert_ended(A, TREADLE_CANCELLED);
    ck_assert(fetch.pin && fetch.pin->offset == 0);
    complete_fetch(fetch.pin);
    assert_issued(B); /* neither blamed nor suspected */
    assert_issued(C);
}
END_TEST

/* ---- Transfers and slabs ---- */

START_TEST(an_aborted_fetch_stays_counted_until_it_is_released)
{
    struct pin *aborted = announce(DATA, 40 * MIB);
    end_transfer(aborted, FAILURE(TREADLE_UNREACHABLE, "reset"));
    ck_assert_uint_eq(usage.quarantined_bytes, 40 * MIB);
    pass_time(2 * IDLE_TIMEOUT);
    ck_assert_uint_eq(TAKE(&to_scheduler, locate)->buffer, DATA);
    ck_assert_ptr_null(announce(DATA, 40 * MIB));
    ck_assert(usage.quarantined_bytes == 40 * MIB && usage.buffer_bytes == 0 && !slab_to_destroy);

    release_pin(aborted);
    ck_assert_uint_eq(usage.quarantined_bytes, 0);
    complete_fetch(fetch.pin);
    ck_assert_uint_eq(usage.buffer_bytes, 40 * MIB);
}
END_TEST

START_TEST(an_aborted_send_keeps_a_dropped_buffers_block)
{
    complete_fetch(announce(DATA, 40 * MIB));
    struct msg_fetch request = {.buffer = DATA, .offset = 39 * MIB + 1, .size = MIB};
    ck_assert_ptr_null(worker_serve(core, &request, &err));
    request.offset--;
    struct pin *aborted = worker_serve(core, &request, &err);
    end_transfer(aborted, FAILURE(TREADLE_UNREACHABLE, "reset"));
    SCHEDULER_SAYS(drop, NUMBERS(DATA));
    ck_assert_ptr_null(announce(OTHER_DATA, 40 * MIB));
    ck_assert_uint_eq(usage.quarantined_bytes, MIB);

    release_pin(aborted);
    ck_assert_uint_eq(usage.quarantined_bytes, 0);
    complete_fetch(fetch.pin);
    ck_assert_ptr_null(worker_serve(core, &request, &err));
}
END_TEST

/* The slab is too small for what comes next, and there is no room for both. */
static uint64_t outgrow_a_mapped_slab(void)
{
    device_size = 40 * MIB;
    complete_fetch(announce(DATA, 40 * MIB));
    device_size = MEMORY_LIMIT;
    assign(A, NO_NUMBERS);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    ck_assert_ptr_null(announce(OTHER_DATA, 50 * MIB));
    assert_mail(&control, unmap_slab, 0);
    SCHEDULER_SAYS(drop, NUMBERS(DATA));
    return TAKE(&control, map_slab)->slab;
}

START_TEST(a_slab_is_unmapped_then_destroyed_then_uncounted)
{
    uint64_t slab = outgrow_a_mapped_slab();
    ck_assert_uint_eq(TAKE(&control, unmap_slab)->slab, slab);
    pass_time(SECOND);
    ck_assert_uint_eq(slab_to_destroy, 0);

    EXECUTOR_SAYS(unmap_slab, slab);
    ck_assert_uint_eq(slab_to_destroy, slab);
    ck_assert_uint_eq(usage.pool_bytes, 40 * MIB);
    ck_assert_ptr_null(fetch.pin);

    destroy_slab();
    ck_assert(fetch.pin && fetch.pin->slab != slab);
    complete_fetch(fetch.pin);
}
END_TEST

START_TEST(an_executors_death_unmaps_its_slabs)
{
    uint64_t slab = outgrow_a_mapped_slab();
    reap_executor();
    ck_assert_uint_eq(slab_to_destroy, slab);
}
END_TEST

/* ---- Nonsense ---- */

#define assert_refused(why, ...)                          \
    do {                                                  \
        ck_assert_msg(!ACCEPTS(__VA_ARGS__), "accepted"); \
        ck_assert_int_eq(err.status, TREADLE_PROTOCOL);   \
        assert_contains(err.message, why);                \
    } while (false)

static const char zeros[LAYOUT_LIMIT + 1];

START_TEST(senseless_assignments_are_errors)
{
    assign(A, NO_NUMBERS);
    assert_refused("no sense", SCHEDULER_SENT, assign, A, B, .function = FUNCTION);
    assert_refused("no sense", SCHEDULER_SENT, assign, B, A, FUNCTION, .output_count = 1);
    assert_refused("no sense", SCHEDULER_SENT, assign, B, B, .function = FUNCTION + 1);
    assert_refused("no sense", SCHEDULER_SENT, assign, B, B, FUNCTION, .last_uses = NUMBERS(0));
    assert_refused("defined twice", SCHEDULER_SENT, function, .id = FUNCTION);
    assert_mail(&work, run, 1);
}
END_TEST

START_TEST(senseless_reports_are_errors)
{
    assign(A, NO_NUMBERS);
    claim(1);
    assert_refused("no ticket 0", EXECUTOR_SENT, need, 0, 1);
    assert_refused("no ticket 2", EXECUTOR_SENT, overwriting, 2);
    assert_refused("no ticket", EXECUTOR_SENT, allocated, 1 + TICKET_WINDOW, 1);
    assert_refused("asks for 0", EXECUTOR_SENT, need, 1, 0);
    assert_refused("asks for", EXECUTOR_SENT, need, 1, UINT64_MAX);
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, 1, 1);
    uint64_t leased = need(1, 1).size;
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, 1, 0);
    assert_refused("beyond its lease", EXECUTOR_SENT, allocated, 1, leased + 1);
    assert_refused("limit", EXECUTOR_SENT, result, .value = {zeros, INLINE_LIMIT + 1});
    assert_refused("limit", EXECUTOR_SENT, result, .layout = {zeros, LAYOUT_LIMIT + 1});
    assert_refused("unexpected 'drop'", EXECUTOR_SENT, drop, );
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    assert_refused("more than it was given", EXECUTOR_SENT, finished, );
}
END_TEST

START_TEST(a_senseless_result_fails_its_task_and_takes_no_input)
{
    complete_fetch(announce(DATA, MIB));
    const struct msg_result results[] = {
        {.index = 1, .size = 1, .block = 1},
        {.size = 1},
        {.size = 1, .block = 2},
        {.size = 257, .block = 1},
        {.size = 2, .block = 1, .value = {zeros, 1}},
        {.size = 1, .input = 1}, /* which is not its last use */
        {.size = 1, .input = 2},
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assign(A + i, NUMBERS(DATA));
        claim(1);
        need(1, 256);
        EXECUTOR_SAYS(allocated, 1, 256);
        ck_assert(message_encode(&draft, MSG_result, &results[i]));
        assert_refused("makes no sense", EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE);
        reap_executor();
        assert_ended(A + i, TREADLE_FAILED);
        ck_assert_uint_eq(usage.buffer_bytes, MIB);
    }
    complete_fetch(announce(OTHER_DATA, MEMORY_LIMIT - MIB));
}
END_TEST

/* Passed on, it would make the scheduler send the worker away, with all its data. */
START_TEST(success_without_an_input_is_an_error)
{
    starve();
    ck_assert(!ACCEPTS(EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE));
    assert_mail(&to_scheduler, ended, 0);
}
END_TEST

START_TEST(a_refused_report_leaves_no_output_behind)
{
    assign_three_and_start(2);
    EXECUTOR_SAYS(result, .size = 1, .value = {zeros, 1});
    EXECUTOR_SAYS(result, .index = 9);
    assert_refused("makes no sense", EXECUTOR_SENT, finished, .outcome = OUTCOME_DONE);
    reap_executor();
    assert_issued(A);
    claim(1);
    EXECUTOR_SAYS(result, .size = 1, .value = {zeros, 1});
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    assert_ended(A, TREADLE_OK);
}
END_TEST

static bool report_at_random(uint64_t *seed, uint64_t ticket)
{
    const uint64_t sizes[] = {0, 1, 1, 300, 300, MIB, 40 * MIB, 2 * MEMORY_LIMIT};
    uint64_t size = sizes[random_below(seed, COUNT_OF(sizes))];
    uint64_t small = random_below(seed, 5);
    switch (random_below(seed, 12)) {
    case 0:
        return ACCEPTS(EXECUTOR_SENT, end_lease, );
    case 1:
        return ACCEPTS(EXECUTOR_SENT, overwriting, ticket + small / 4);
    case 2:
        return ACCEPTS(EXECUTOR_SENT, allocated, ticket, size);
    case 3:
    case 4:
        return ACCEPTS(EXECUTOR_SENT, result, small / 4, size, .block = small % 2,
                       .input = small / 2);
    case 5:
    case 6:
    case 7:
        return ACCEPTS(EXECUTOR_SENT, need, ticket, size) &&
               ACCEPTS(EXECUTOR_SENT, allocated, ticket, size);
    default:
        return ACCEPTS(EXECUTOR_SENT, finished, .outcome = random_below(seed, 2) * small);
    }
}

/* As the driver does, it kills the executor at the first error. */
static void run_corrupt_executors(uint64_t seed)
{
    const uint64_t task_count = 12;
    assign(1, NO_NUMBERS);
    for (uint64_t task = 2; task <= task_count; task++) {
        struct numbers inputs = {&(uint64_t){task - 1}, task % 3 > 0};
        SCHEDULER_SAYS(assign, task, task, FUNCTION, inputs, 1,
                       .last_uses = {&(uint64_t){0}, inputs.count});
    }
    for (int i = 0; i < 60 && executor; i++) {
        uint64_t ticket = 1 + random_below(&seed, 3);
        claim_ticket(&claims, ticket, BY_EXECUTOR);
        if (!report_at_random(&seed, ticket))
            reap_executor();
    }

    for (uint64_t task = 1; task <= task_count; task++)
        SCHEDULER_SAYS(revoke, task);
    if (executor)
        reap_executor();
    require(mail_count(&to_scheduler, MSG_ended) == task_count);
    for (uint64_t task = 1; task <= task_count; task++)
        SCHEDULER_SAYS(drop, NUMBERS(task));
    pass_time(IDLE_TIMEOUT);
    if (slab_to_destroy)
        destroy_slab();
    require(usage.pool_bytes == 0 && usage.buffer_bytes == 0);
}

START_TEST(random_reports_leave_the_books_right)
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
    Suite *suite = suite_create("worker_core");
    add_tests(
        suite, "worker_core", start_worker, stop_worker,
        TESTS(
            one_lease_serves_several_tasks, a_miss_gives_up_the_lease_for_a_larger_one,
            a_lease_is_called_in_when_room_is_short,
            a_starved_task_runs_again_once_all_that_it_asked_for_fits,
            a_starved_task_fails_when_nothing_moves, a_device_that_refuses_a_slab_is_asked_for_less,
            a_ticket_waits_for_inputs_from_elsewhere, a_failed_producers_dependents_are_skipped,
            a_revoked_ticket_is_taken_back_unless_it_was_claimed, tickets_stay_within_their_window,
            an_input_that_a_peer_is_reading_is_not_given_away,
            the_only_task_started_is_blamed_for_a_crash, several_tasks_started_each_run_again_alone,
            a_task_that_has_overwritten_an_input_does_not_run_again,
            an_executor_that_cannot_start_costs_one_task_each_time,
            a_killed_executors_blocks_wait_until_it_is_reaped,
            an_aborted_fetch_stays_counted_until_it_is_released,
            an_aborted_send_keeps_a_dropped_buffers_block,
            a_slab_is_unmapped_then_destroyed_then_uncounted, an_executors_death_unmaps_its_slabs,
            senseless_assignments_are_errors, senseless_reports_are_errors,
            a_senseless_result_fails_its_task_and_takes_no_input,
            random_reports_leave_the_books_right, success_without_an_input_is_an_error,
            a_refused_report_leaves_no_output_behind));
    return suite;
}
