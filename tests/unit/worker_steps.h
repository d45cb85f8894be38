/* Steps that scenarios of the worker's core share. A task, its attempt and its first output share a
 * number here. */
#pragma once

#include "tests/unit/worker_rig.h"

enum {
    A = 10,
    B = 20,
    C = 30,
    DATA = 100,
    OTHER_DATA = 200,
    PEER = 7
};

static inline void assign_with_memory(uint64_t task, struct numbers inputs, uint64_t memory)
{
    SCHEDULER_SAYS(assign, .attempt = task, .task = task, .function = FUNCTION, .inputs = inputs,
                   .output_count = 1, .args = {&task, sizeof task}, .memory = memory);
}

static inline void assign(uint64_t task, struct numbers inputs)
{
    assign_with_memory(task, inputs, 0);
}

/* The next launch must be for `task`. */
static inline void assert_issued(uint64_t task)
{
    ck_assert(span_equal(TAKE(&work, run)->args, (struct span){&task, sizeof task}));
}

static inline void claim(uint64_t launch)
{
    ck_assert(claim_launch(&claims, launch, BY_EXECUTOR));
}

static inline struct msg_lease need(uint64_t launch, uint64_t size)
{
    EXECUTOR_SAYS(need_lease, .launch = launch, .size = size);
    return *TAKE(&control, lease);
}

static inline void finish_with_block(uint64_t block, uint64_t size)
{
    EXECUTOR_SAYS(result, .size = size, .block = block);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_DONE);
}

/* Returns the message. */
static inline const char *assert_ended(uint64_t task, treadle_status status)
{
    const struct msg_ended *ended = TAKE(&to_scheduler, ended);
    ck_assert_uint_eq(ended->attempt, task);
    ck_assert_uint_eq(ended->status, status);
    return ended->message;
}

/* NULL while there is no room for it. */
static inline struct pin *announce(uint64_t buffer, uint64_t size)
{
    fetch.pin = NULL;
    SCHEDULER_SAYS(ready, .buffer = buffer, .size = size, .holder = PEER, .address = "peer");
    return fetch.pin;
}

static inline void end_transfer(struct pin *pin, const struct error *failure)
{
    ck_assert_ptr_nonnull(pin);
    HAPPEN(TRANSFER_ENDED, .pin = pin, .failure = failure);
    end_turn();
}

static inline void release_pin(struct pin *pin)
{
    HAPPEN(TRANSFER_RELEASED, .pin = pin);
    end_turn();
}

static inline void complete_fetch(struct pin *pin)
{
    end_transfer(pin, NULL);
    release_pin(pin);
    ck_assert_uint_eq(TAKE(&to_scheduler, fetched)->status, TREADLE_OK);
}

static inline struct pin place_of(uint64_t buffer)
{
    struct pin *pin = worker_serve(core, &(struct msg_fetch){.buffer = buffer, .size = 1}, &err);
    ck_assert_msg(pin, "%s", err.message);
    struct pin place = *pin;
    end_transfer(pin, NULL);
    release_pin(pin);
    return place;
}

/* Task A gets 16 MiB, and is refused 16 more. */
static inline void starve(void)
{
    complete_fetch(announce(DATA, 40 * MIB));
    assign(A, NO_NUMBERS);
    assign(B, NUMBERS(A));
    assert_issued(A);
    assert_issued(B);
    claim(1);
    ck_assert_uint_eq(need(1, 16 * MIB).size, 16 * MIB);
    EXECUTOR_SAYS(allocated, .launch = 1, .size = 16 * MIB);
    ck_assert_uint_eq(need(1, 16 * MIB).size, 0);
    EXECUTOR_SAYS(finished, .outcome = OUTCOME_STARVED);
    claim(2);
}

static inline void assign_three_and_start(uint64_t started)
{
    for (uint64_t launch = 1; launch <= 3; launch++) {
        assign(launch * A, NO_NUMBERS);
        if (launch <= started)
            claim(launch);
    }
}
