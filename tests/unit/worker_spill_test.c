/* The worker's core: what it spills, where to, and when it reads it back. */
#include "tests/unit/worker_steps.h"

#define PART (16 * MIB)

static void end_move(enum medium from, enum medium to, const struct error *failure)
{
    ck_assert_uint_gt(move_count, 0);
    struct move *move = moves[0];
    ck_assert_int_eq(move->from.medium, from);
    ck_assert_int_eq(move->to.medium, to);
    move_count--;
    for (size_t i = 0; i < move_count; i++)
        moves[i] = moves[i + 1];
    HAPPEN(MOVE_ENDED, .move = move, .failure = failure);
    end_turn();
}

/* Plays the driver and the executor until memory has stopped moving. */
static void settle(void)
{
    for (int steps = 0; steps < 100; steps++) {
        const struct message *message;
        if (move_count > 0) {
            end_move(moves[0]->from.medium, moves[0]->to.medium, NULL);
        } else if (slab_to_destroy) {
            destroy_slab();
        } else if ((message = mail_take(&control, MSG_unmap_slab))) {
            EXECUTOR_SAYS(unmap_slab, .slab = message->unmap_slab.slab);
        } else {
            return;
        }
    }
    ck_abort_msg("memory never stops moving");
}

/* With the buffers from DATA to DATA + 3, in that order. */
static void start_full(uint64_t host_limit, uint64_t disk_limit)
{
    start_spilling_worker(host_limit, disk_limit);
    for (uint64_t i = 0; i < MEMORY_LIMIT / PART; i++)
        complete_fetch(announce(DATA + i, PART));
}

static enum medium medium_of(uint64_t buffer)
{
    return place_of(buffer).whole.medium;
}

static void push_in(uint64_t buffer)
{
    ck_assert_ptr_null(announce(buffer, PART));
    settle();
    complete_fetch(fetch.pin);
}

/* ---- What leaves ---- */

START_TEST(the_copy_needed_last_is_spilled_first)
{
    start_full(0, GIB);
    SCHEDULER_SAYS(forecast, .pairs = NUMBERS(DATA, 20, DATA + 1, 40, DATA + 3, 30));
    const uint64_t order[] = {2, 1, 3, 0}; /* first, the one that no known task reads */
    for (uint64_t i = 0; i < COUNT_OF(order); i++) {
        push_in(OTHER_DATA + i);
        SCHEDULER_SAYS(forecast, .pairs = NUMBERS(OTHER_DATA + i, 1));
        ck_assert_int_eq(medium_of(DATA + order[i]), ON_DISK);
        ck_assert_uint_eq(usage.disk_bytes, (i + 1) * PART);
    }
}
END_TEST

START_TEST(a_running_tasks_inputs_stay)
{
    start_full(0, GIB);
    assign(A, NUMBERS(DATA, DATA + 1, DATA + 3));
    assert_issued(A);
    push_in(OTHER_DATA);
    ck_assert_int_eq(medium_of(DATA + 2), ON_DISK);
    ck_assert_uint_eq(usage.disk_bytes, PART);
}
END_TEST

START_TEST(host_memory_is_used_first_and_passes_copies_on_to_the_disk)
{
    start_full(2 * PART, GIB);
    push_in(OTHER_DATA);
    ck_assert(usage.host_bytes == PART && usage.disk_bytes == 0);
    push_in(OTHER_DATA + 1);
    ck_assert(usage.host_bytes == PART && usage.disk_bytes == PART);
    ck_assert(medium_of(DATA) == ON_DISK && medium_of(DATA + 1) == IN_HOST);

    SCHEDULER_SAYS(drop, .buffers = NUMBERS(DATA, DATA + 1));
    end_move(ON_DISK, NOWHERE, NULL);
    ck_assert(usage.host_bytes == 0 && usage.disk_bytes == 0 && !has_released_host);
    pass_time(IDLE_TIMEOUT);
    ck_assert(has_released_host);
}
END_TEST

/* ---- What comes back ---- */

/* DATA is on its way back from the disk, for task A. */
static void start_loading(void)
{
    start_full(0, GIB);
    push_in(OTHER_DATA);
    SCHEDULER_SAYS(drop, .buffers = NUMBERS(OTHER_DATA));
    assign(A, NUMBERS(DATA));
    assert_mail(&work, run, 0);
}

START_TEST(a_copy_that_was_read_back_leaves_again_with_no_write)
{
    start_loading();
    end_move(ON_DISK, IN_POOL, NULL);
    assert_issued(A);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
    SCHEDULER_SAYS(forecast, .pairs = NUMBERS(DATA + 1, 1, DATA + 2, 1, DATA + 3, 1));
    complete_fetch(announce(OTHER_DATA, PART));
    ck_assert_uint_eq(move_count, 0);
    ck_assert_int_eq(medium_of(DATA), ON_DISK);
}
END_TEST

START_TEST(a_copy_that_cannot_be_read_back_is_fetched_again)
{
    start_loading();
    end_move(ON_DISK, IN_POOL, FAILURE(TREADLE_LOST, "wrong checksum"));
    const struct msg_replica_lost *spoiled = TAKE(&to_scheduler, replica_lost);
    ck_assert_uint_eq(spoiled->buffer, DATA);
    ck_assert_str_eq(spoiled->message, "wrong checksum");
    end_move(ON_DISK, NOWHERE, NULL);
    assert_mail(&work, run, 0);
    complete_fetch(announce(DATA, PART));
    assert_issued(A);
}
END_TEST

/* ---- When there is no room ---- */

START_TEST(a_failed_write_loses_nothing_and_is_tried_again)
{
    start_full(0, GIB);
    ck_assert_ptr_null(announce(OTHER_DATA, PART));
    end_move(IN_POOL, ON_DISK, FAILURE(TREADLE_SYSTEM, "no space"));
    end_move(ON_DISK, NOWHERE, NULL);
    ck_assert_str_eq(TAKE(&to_scheduler, problem)->message, "no space");
    ck_assert(usage.buffer_bytes == MEMORY_LIMIT && usage.disk_bytes == 0 && move_count == 0);

    ck_assert_uint_lt(worker_deadline(core), now + MEMORY_TIMEOUT);
    pass_time(worker_deadline(core) - now);
    end_move(IN_POOL, ON_DISK, NULL);
    ck_assert_str_eq(TAKE(&to_scheduler, problem)->message, "");
    complete_fetch(fetch.pin);
}
END_TEST

START_TEST(inputs_that_split_the_free_room_are_moved_out_of_the_way)
{
    start_full(0, GIB);
    SCHEDULER_SAYS(drop, .buffers = NUMBERS(DATA, DATA + 2));
    assign_with_memory(A, NUMBERS(DATA + 1, DATA + 3), 2 * PART);
    settle();
    ck_assert_uint_eq(TAKE(&work, run)->size, 2 * PART);
    assert_mail(&to_scheduler, ended, 0);
}
END_TEST

START_TEST(slabs_that_are_each_too_small_are_traded_for_one)
{
    start_spilling_worker(0, GIB);
    device_size = 2 * PART;
    for (uint64_t i = 0; i < 2; i++)
        complete_fetch(announce(DATA + i, PART + MIB));
    device_size = MEMORY_LIMIT;
    ck_assert_uint_ne(place_of(DATA).slab, place_of(DATA + 1).slab);

    uint64_t rest = MEMORY_LIMIT - (PART + MIB);
    assign_with_memory(A, NUMBERS(DATA), rest);
    settle();
    ck_assert_uint_eq(TAKE(&work, run)->size, rest);
    assert_mail(&to_scheduler, ended, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_spill");
    add_tests(suite, "worker_spill", NULL, stop_worker,
              TESTS(the_copy_needed_last_is_spilled_first, a_running_tasks_inputs_stay,
                    host_memory_is_used_first_and_passes_copies_on_to_the_disk,
                    a_copy_that_was_read_back_leaves_again_with_no_write,
                    a_copy_that_cannot_be_read_back_is_fetched_again,
                    a_failed_write_loses_nothing_and_is_tried_again,
                    inputs_that_split_the_free_room_are_moved_out_of_the_way,
                    slabs_that_are_each_too_small_are_traded_for_one));
    return suite;
}
